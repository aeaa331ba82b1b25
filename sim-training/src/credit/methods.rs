//! The credit methods: returns, baselines, advantages and selection. `docs/exports.md` names the
//! source of each. `backward_pass.rs` applies the one that the export's `Baseline` selects.

use std::collections::BTreeMap;

/// The weight of each new payoff in a role's baseline.
const ROLE_STEP: f64 = 0.05;
/// The factor by which the weight of a group's earlier rewards shrinks with each new one.
const GROUP_DECAY: f64 = 0.99;
/// The most situations that the critic tracks. Any others are valued at their role's mean.
const MAX_SITUATIONS: usize = 1 << 20;

/// A discounted return. It is divided by the sum of its discount factors, so that it does not
/// shrink near the end of a run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DiscountedReturn {
    sum: f64,
    weight: f64,
}

impl DiscountedReturn {
    /// Returns the return of earning the same `reward` in each of a number of periods.
    pub(crate) fn steady(reward: f64, periods: usize, discount: f64) -> Self {
        let count = periods as f64;
        let weight =
            if discount < 1.0 { (1.0 - discount.powf(count)) / (1.0 - discount) } else { count };
        Self { sum: reward * weight, weight }
    }

    /// Returns the discounted sum of the rewards.
    pub(crate) fn sum(self) -> f64 {
        self.sum
    }

    /// Returns the return from one period earlier, given that period's `reward`.
    pub(crate) fn preceded_by(self, reward: f64, discount: f64) -> Self {
        Self { sum: reward + discount * self.sum, weight: 1.0 + discount * self.weight }
    }

    /// Returns the sum of the discount factors.
    pub(crate) fn horizon(self) -> f64 {
        self.weight
    }

    /// Returns the discounted mean of the rewards, or `None` if there has been no reward.
    pub(crate) fn value(self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }
}

/// An exponential moving average of a role's payoffs, which starts at zero.
#[derive(Default)]
pub(super) struct RoleBaseline {
    mean: f64,
}

impl RoleBaseline {
    /// Returns the advantage of a payoff, then moves the baseline towards that payoff.
    pub(super) fn advantage(&mut self, payoff: f64) -> f64 {
        let advantage = payoff - self.mean;
        self.mean += ROLE_STEP * advantage;
        advantage
    }
}

/// A running mean and variance, in which older values count for less.
#[derive(Default)]
pub(super) struct RunningMoments {
    weight: f64,
    mean: f64,
    /// The weighted sum of squared deviations from the mean.
    squares: f64,
}

impl RunningMoments {
    pub(super) fn add(&mut self, value: f64) {
        let deviation = value - self.mean;
        self.weight = GROUP_DECAY * self.weight + 1.0;
        self.mean += deviation / self.weight;
        self.squares = GROUP_DECAY * self.squares + deviation * (value - self.mean);
    }

    /// Standardises a value. Returns zero if all the values so far have been equal.
    pub(super) fn z_score(&self, value: f64) -> f64 {
        let std_dev = (self.squares / self.weight).sqrt();
        if std_dev > 1e-9 { (value - self.mean) / std_dev } else { 0.0 }
    }
}

/// The sums of the rewards of a run's periods.
#[derive(Default)]
pub(super) struct PeriodRewards {
    count: f64,
    sum: f64,
    squares: f64,
}

impl PeriodRewards {
    pub(super) fn add(&mut self, reward: f64) {
        self.count += 1.0;
        self.sum += reward;
        self.squares += reward * reward;
    }

    pub(super) fn mean(&self) -> f64 {
        self.sum / self.count.max(1.0)
    }

    /// Returns the default reward for each period after dying or leaving. It is three standard
    /// deviations below the mean, and never more than nothing.
    pub(super) fn exit_reward(&self) -> f64 {
        let mean = self.mean();
        let std_dev = (self.squares / self.count.max(1.0) - mean * mean).max(0.0).sqrt();
        (mean - 3.0 * if std_dev > 1e-6 * mean.abs() { std_dev } else { 1.0 }).min(0.0)
    }
}

/// Estimates the value of each situation in a game, as the mean payoff of the players who met it.
#[derive(Default)]
pub(super) struct Critic {
    /// The sum and the count of the payoffs for each role's hash.
    roles: BTreeMap<u64, (f64, f64)>,
    /// The sum and the count of the payoffs for each situation's hash.
    situations: BTreeMap<u64, (f64, f64)>,
}

impl Critic {
    /// Learns from one player's episode.
    pub(super) fn learn(&mut self, role: u64, situations: impl Iterator<Item = u64>, payoff: f64) {
        let add = |(sum, count): &mut (f64, f64)| {
            *sum += payoff;
            *count += 1.0;
        };
        add(self.roles.entry(role).or_default());
        for situation in situations {
            if self.situations.len() < MAX_SITUATIONS || self.situations.contains_key(&situation) {
                add(self.situations.entry(situation).or_default());
            }
        }
    }

    /// Returns a situation's value to a player whose episode the critic has learned from. The
    /// role's mean replaces the player's own `payoff`. Otherwise a rare situation's value would
    /// equal that payoff, and leave no advantage.
    pub(super) fn value(&self, role: u64, situation: u64, payoff: f64) -> f64 {
        let mean = self.roles.get(&role).map_or(0.0, |(sum, count)| sum / count);
        self.situations.get(&situation).map_or(mean, |(sum, count)| (sum - payoff + mean) / count)
    }
}

/// Applies generalised advantage estimation to turns with these `values` and one payoff at the end.
pub(super) fn generalised_advantages(values: &[f64], payoff: f64, decay: f64) -> Vec<f64> {
    let mut advantages = values.to_vec();
    let mut next_value = payoff;
    let mut advantage = 0.0;
    for slot in advantages.iter_mut().rev() {
        advantage = next_value - *slot + decay * advantage;
        next_value = std::mem::replace(slot, advantage);
    }
    advantages
}

/// Returns the lowest advantage in the top `share`. The share is rounded up, to at least one item.
pub(super) fn top_threshold(mut advantages: Vec<f64>, share: f64) -> Option<f64> {
    advantages.sort_by(|a, b| b.total_cmp(a));
    let count = (share * advantages.len() as f64 - 1e-9).ceil().max(1.0);
    advantages.get(count as usize - 1).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(found: impl IntoIterator<Item = f64>, expected: &[f64]) {
        let found: Vec<f64> = found.into_iter().collect();
        let are_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9);
        assert!(are_near && found.len() == expected.len(), "{found:?}");
    }

    #[test]
    fn a_return_is_the_discounted_mean_of_what_follows() {
        let all = [3.0, 2.0, 1.0]
            .iter()
            .fold(DiscountedReturn::default(), |total, &reward| total.preceded_by(reward, 0.9));
        assert_near(all.value(), &[(1.0 + 1.8 + 2.43) / 2.71]);
        assert_eq!(DiscountedReturn::default().value(), None);
    }

    #[test]
    fn an_exit_earns_less_than_a_bad_period_and_no_more_than_nothing() {
        let exit_reward = |rewards: &[f64]| {
            let mut sums = PeriodRewards::default();
            rewards.iter().for_each(|&reward| sums.add(reward));
            sums.exit_reward()
        };
        let runs = [&[10.0, 12.0][..], &[-9.0, -5.0], &[-1.0, -1.0], &[]];
        assert_near(runs.map(exit_reward), &[0.0, -13.0, -4.0, -3.0]);
    }

    #[test]
    fn a_roles_baseline_starts_at_zero_and_moves_a_twentieth_of_the_way() {
        // The baseline is 0, then 0.1, then 0.95 · 0.1 − 0.05 = 0.045.
        let mut baseline = RoleBaseline::default();
        assert_near([2.0, -1.0, 1.0].map(|payoff| baseline.advantage(payoff)), &[2.0, -1.1, 0.955]);
    }

    #[test]
    fn a_groups_spread_is_that_of_its_weighted_values() {
        let mut moments = RunningMoments::default();
        moments.add(1.0);
        assert_eq!(moments.z_score(1.0), 0.0);
        // With weights 0.99 and 1, each z-score is the square root of a ratio of the weights.
        moments.add(3.0);
        assert_near(
            [3.0, 1.0].map(|value| moments.z_score(value)),
            &[0.99f64.sqrt(), -1.0 / 0.99f64.sqrt()],
        );
    }

    #[test]
    fn a_situation_is_worth_what_others_made_of_it() {
        let mut critic = Critic::default();
        for (situation, payoff) in [(1, 2.0), (1, 1.0), (2, -6.0)] {
            critic.learn(0, [situation].into_iter(), payoff);
        }
        // The role's mean is −1.
        assert_near(
            [critic.value(0, 1, 2.0), critic.value(0, 2, -6.0)],
            &[(1.0 - 1.0) / 2.0, -1.0],
        );
    }

    #[test]
    fn a_payoff_is_spread_over_the_turns() {
        // The temporal-difference errors are −1.5, 1 and 2.
        assert_near(
            generalised_advantages(&[0.5, -1.0, 0.0], 2.0, 0.5),
            &[-1.5 + 0.5 + 0.5, 2.0, 2.0],
        );
        assert_near(generalised_advantages(&[0.5, -1.0, 0.0], 2.0, 1.0), &[1.5, 3.0, 2.0]);
    }

    #[test]
    fn the_top_share_is_rounded_up() {
        let thresholds = [0.01, 0.2, 0.25, 0.6, 1.0]
            .map(|share| top_threshold(vec![1.0, 5.0, 2.0, 4.0, 3.0], share));
        assert_eq!(thresholds, [5.0, 5.0, 4.0, 3.0, 1.0].map(Some));
        assert_eq!(top_threshold(Vec::new(), 0.5), None);
    }
}
