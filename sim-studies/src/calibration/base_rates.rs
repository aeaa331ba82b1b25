//! Fits base rates by iterative proportional fitting. A factor's direct effect on a decision is
//! known, so it needs no new run. Its effect on which situations arise does need one, and is left
//! to the next round.

use sim_worlds::MAX_RATE_FACTOR;

use super::shares::{GroupDecision, ObservedShares, ProbabilitySums, shares};
use super::targets::CalibrationTarget;

const PASSES: usize = 60;

/// Improves `factors[target][class]`, which were in force when the shares were `observed`.
pub(super) fn refit(
    targets: &[CalibrationTarget],
    observed: &ObservedShares,
    factors: &mut [Vec<f64>],
) {
    let mut decisions = observed.sample.clone();
    // A group that the sample has missed is represented by its mean decision.
    for (target, group) in observed.groups.iter().enumerate() {
        if !observed.sample.iter().any(|decision| decision.counts_for(target)) {
            decisions.push(GroupDecision { probs: group.total.means(), target_bits: 1 << target });
        }
    }
    let sample_shares = |decisions: &[GroupDecision], target: usize| {
        let mut sums = ProbabilitySums::default();
        for decision in decisions.iter().filter(|decision| decision.counts_for(target)) {
            sums.add(&decision.probs);
        }
        shares(&targets[target].classes, &sums.means())
    };
    // The sample's shares differ a little from those of all the decisions, so only their relative
    // changes are used.
    let initial: Vec<_> =
        (0..targets.len()).map(|target| sample_shares(&decisions, target)).collect();
    for target in (0..PASSES).flat_map(|_| 0..targets.len()) {
        let classes = &targets[target].classes;
        let current = sample_shares(&decisions, target);
        let overall = shares(classes, &observed.groups[target].total.means());
        let mut group_probs: Vec<_> = decisions
            .iter_mut()
            .filter(|decision| decision.counts_for(target))
            .map(|decision| &mut decision.probs)
            .collect();
        for (index, class) in classes.iter().enumerate().filter(|&(index, _)| current[index] > 0.0)
        {
            let share = current[index] * overall[index] / initial[target][index];
            let factor = &mut factors[target][index];
            let new_factor =
                (*factor * class.share / share).clamp(1.0 / MAX_RATE_FACTOR, MAX_RATE_FACTOR);
            for probs in &mut group_probs {
                class.options.iter().for_each(|&option| probs[option] *= new_factor / *factor);
            }
            *factor = new_factor;
        }
        for probs in group_probs {
            let total: f64 = probs.iter().sum();
            probs.iter_mut().for_each(|prob| *prob /= total);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calibration::shares::tests::target;

    #[test]
    fn the_factors_are_the_ones_worked_out() {
        let mut observed = ObservedShares::new(1, 0);
        let mut factors = [vec![1.0; 2]];
        for probs in [vec![0.5, 0.5], vec![0.25, 0.75]] {
            observed.groups[0].total.add(&probs);
            observed.sample.push(GroupDecision { probs, target_bits: 1 });
        }
        refit(&[target(0.625)], &observed, &mut factors);
        // Tripling the odds takes the two to 3/4 and 1/2, whose mean is 5/8.
        assert!((factors[0][0] / factors[0][1] - 3.0).abs() < 1e-6);
    }
}
