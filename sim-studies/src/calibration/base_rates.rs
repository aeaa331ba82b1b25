//! Fits base rates by iterative proportional fitting. A factor's direct effect on a decision is known,
//! so that needs no new run. Its effect on which situations arise does, and is left to the next round.

use sim_worlds::MOST_FACTOR;

use super::shares::{ObservedShares, ProbabilitySums, shares};
use super::targets::CalibrationTarget;

const PASSES: usize = 60;

/// Improves the `factors`, which each target has for each of its classes, and which were in force.
pub(super) fn refit(
    targets: &[CalibrationTarget],
    observed: &ObservedShares,
    factors: &mut [Vec<f64>],
) {
    let mut decisions = observed.kept.clone();
    // A group that the sample has missed stands in as one mean decision.
    let is_missed = |at: &usize| observed.kept.iter().all(|it| it.1 >> at & 1 == 0);
    let missed = (0..targets.len()).filter(is_missed);
    decisions.extend(missed.map(|at| (observed.groups[at].0.means(), 1 << at)));
    let sampled = |decisions: &[(Vec<f64>, u64)], at: usize| {
        let mut sums = ProbabilitySums::default();
        decisions.iter().filter(|it| it.1 >> at & 1 == 1).for_each(|it| sums.add(&it.0));
        shares(&targets[at].classes, &sums.means())
    };
    // These are a little off the shares of all the decisions, so only their changes count.
    let first: Vec<_> = (0..targets.len()).map(|at| sampled(&decisions, at)).collect();
    for at in (0..PASSES).flat_map(|_| 0..targets.len()) {
        let (classes, now) = (&targets[at].classes, sampled(&decisions, at));
        let all = shares(classes, &observed.groups[at].0.means());
        let mut own: Vec<_> =
            decisions.iter_mut().filter(|it| it.1 >> at & 1 == 1).map(|it| &mut it.0).collect();
        for (place, class) in classes.iter().enumerate().filter(|it| now[it.0] > 0.0) {
            let (share, factor) =
                (now[place] * all[place] / first[at][place], &mut factors[at][place]);
            let new = (*factor * class.share / share).clamp(1.0 / MOST_FACTOR, MOST_FACTOR);
            for probs in &mut own {
                class.options.iter().for_each(|&option| probs[option] *= new / *factor);
            }
            *factor = new;
        }
        for probs in own {
            let total: f64 = probs.iter().sum();
            probs.iter_mut().for_each(|it| *it /= total);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calibration::shares::tests::target;

    #[test]
    fn the_factors_are_the_ones_worked_out() {
        let (mut observed, mut factors) = (ObservedShares::new(1, 0), [vec![1.0; 2]]);
        for probs in [vec![0.5, 0.5], vec![0.25, 0.75]] {
            observed.groups[0].0.add(&probs);
            observed.kept.push((probs, 1));
        }
        refit(&[target(0.625)], &observed, &mut factors);
        // Tripling the odds takes the two to 3/4 and 1/2, whose mean is 5/8.
        assert!((factors[0][0] / factors[0][1] - 3.0).abs() < 1e-6);
    }
}
