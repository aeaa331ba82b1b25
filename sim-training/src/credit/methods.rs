//! The arithmetic of credit. `docs/training.md` names the source of each method.

use std::collections::BTreeMap;

/// The weight of each new payoff in a role's baseline.
const ROLE_STEP: f64 = 0.05;
/// What is left of a group's earlier rewards after each new one.
const GROUP_DECAY: f64 = 0.99;
/// Situations past this many are valued at their role's mean.
const MAX_SITUATIONS: usize = 1 << 20;

/// A discounted return, divided by the sum of its discounts so that a run's end does not shrink it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Discounted {
    sum: f64,
    weight: f64,
}

impl Discounted {
    /// The return of the period before this one's, which had this `reward`.
    pub(crate) fn after(self, reward: f64, discount: f64) -> Self {
        Self { sum: reward + discount * self.sum, weight: 1.0 + discount * self.weight }
    }

    /// None without a reward.
    pub(crate) fn value(self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }
}

#[derive(Default)]
pub(super) struct RoleBaseline(f64);

impl RoleBaseline {
    /// The advantage of a payoff, which then moves the baseline.
    pub(super) fn advantage(&mut self, payoff: f64) -> f64 {
        let advantage = payoff - self.0;
        self.0 += ROLE_STEP * advantage;
        advantage
    }
}

/// A running mean and variance, in which older values count for less.
#[derive(Default)]
pub(super) struct Running {
    weight: f64,
    mean: f64,
    squares: f64,
}

impl Running {
    pub(super) fn add(&mut self, value: f64) {
        let before = value - self.mean;
        self.weight = GROUP_DECAY * self.weight + 1.0;
        self.mean += before / self.weight;
        self.squares = GROUP_DECAY * self.squares + before * (value - self.mean);
    }

    /// Zero where all have been alike.
    pub(super) fn standard(&self, value: f64) -> f64 {
        let spread = (self.squares / self.weight).sqrt();
        if spread > 1e-9 { (value - self.mean) / spread } else { 0.0 }
    }
}

/// What each situation of a game is worth: the mean payoff of those who were in it.
#[derive(Default)]
pub(super) struct Critic {
    /// A sum and a count, by hash.
    roles: BTreeMap<u64, (f64, f64)>,
    situations: BTreeMap<u64, (f64, f64)>,
}

impl Critic {
    /// One player's game.
    pub(super) fn learn(&mut self, role: u64, situations: impl Iterator<Item = u64>, payoff: f64) {
        let add = |total: &mut (f64, f64)| *total = (total.0 + payoff, total.1 + 1.0);
        add(self.roles.entry(role).or_default());
        for situation in situations {
            if self.situations.len() < MAX_SITUATIONS || self.situations.contains_key(&situation) {
                add(self.situations.entry(situation).or_default());
            }
        }
    }

    /// To a player whose game it has learned. The role's mean stands in for their own `payoff`, or
    /// else a rare situation would explain it all away.
    pub(super) fn value(&self, role: u64, situation: u64, payoff: f64) -> f64 {
        let mean = self.roles.get(&role).map_or(0.0, |(sum, count)| sum / count);
        self.situations.get(&situation).map_or(mean, |(sum, count)| (sum - payoff + mean) / count)
    }
}

/// Generalised advantage estimation, for turns with these `values` and one payoff at the end.
pub(super) fn by_turn(values: &[f64], payoff: f64, decay: f64) -> Vec<f64> {
    let (mut advantages, mut next, mut later) = (values.to_vec(), payoff, 0.0);
    for slot in advantages.iter_mut().rev() {
        later = next - *slot + decay * later;
        next = std::mem::replace(slot, later);
    }
    advantages
}

/// The least of the top `share`, which has at least one.
pub(super) fn bar(mut advantages: Vec<f64>, share: f64) -> Option<f64> {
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
        let all = [3.0, 2.0, 1.0].iter().fold(Discounted::default(), |it, &r| it.after(r, 0.9));
        assert_near(all.value(), &[(1.0 + 1.8 + 2.43) / 2.71]);
        assert_eq!(Discounted::default().value(), None);
    }

    #[test]
    fn a_roles_baseline_starts_at_zero_and_moves_a_twentieth_of_the_way() {
        // The baseline is 0, then 0.1, then 0.95 · 0.1 − 0.05 = 0.045.
        let mut baseline = RoleBaseline::default();
        assert_near([2.0, -1.0, 1.0].map(|payoff| baseline.advantage(payoff)), &[2.0, -1.1, 0.955]);
    }

    #[test]
    fn a_groups_spread_is_that_of_its_weighted_values() {
        let mut running = Running::default();
        running.add(1.0);
        assert_eq!(running.standard(1.0), 0.0);
        // With weights 0.99 and 1, each of two values is the root of the weights' ratio from the mean.
        running.add(3.0);
        assert_near(
            [3.0, 1.0].map(|it| running.standard(it)),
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
        // The surprises are −1.5, 1 and 2.
        assert_near(by_turn(&[0.5, -1.0, 0.0], 2.0, 0.5), &[-1.5 + 0.5 + 0.5, 2.0, 2.0]);
        assert_near(by_turn(&[0.5, -1.0, 0.0], 2.0, 1.0), &[1.5, 3.0, 2.0]);
    }

    #[test]
    fn the_top_share_is_rounded_up() {
        let bars =
            [0.01, 0.2, 0.25, 0.6, 1.0].map(|share| bar(vec![1.0, 5.0, 2.0, 4.0, 3.0], share));
        assert_eq!(bars, [5.0, 5.0, 4.0, 3.0, 1.0].map(Some));
        assert_eq!(bar(Vec::new(), 0.5), None);
    }
}
