//! The selection of the cases that are most worth the model's time.

use super::features::SparseFeatures;
use super::student::{Student, dot};

/// Picks `count` cases whose mean features are close to those of all the cases, so that a small
/// panel stands for the whole population. Each pick is the one that brings the mean closest.
pub(crate) fn representative(
    cases: &[SparseFeatures],
    features: usize,
    count: usize,
) -> Vec<usize> {
    let add = |to: &mut [f64], case: &SparseFeatures, times: f64| {
        case.iter().for_each(|&(at, value)| to[at as usize] += times * f64::from(value));
    };
    let mut mean = vec![0.0; features];
    cases.iter().for_each(|case| add(&mut mean, case, 1.0 / cases.len() as f64));
    let mut deficit = vec![0.0; features];
    let mut left: Vec<usize> = (0..cases.len()).collect();
    let picks = (0..count).map_while(|_| {
        deficit.iter_mut().zip(&mean).for_each(|(deficit, mean)| *deficit += mean);
        let gain = |case: &SparseFeatures| {
            case.iter()
                .map(|&(at, value)| {
                    f64::from(value) * (2.0 * deficit[at as usize] - f64::from(value))
                })
                .sum()
        };
        let pick = take_best(&mut left, |case| gain(&cases[case]))?;
        add(&mut deficit, &cases[pick], -1.0);
        Some(pick)
    });
    picks.collect()
}

/// Picks up to `count` cases, each the one that the student would be least sure of after it learned
/// the earlier picks. This finds the rare cues that a random sample misses.
pub(crate) fn most_informative(
    cases: &[SparseFeatures],
    student: &Student,
    count: usize,
) -> Vec<usize> {
    let mut left: Vec<usize> = (0..cases.len()).collect();
    let mut variances: Vec<f64> = cases.iter().map(|case| student.variance(case)).collect();
    // Learning a case subtracts the outer product of one of these from the student's covariance.
    let mut learned: Vec<Vec<f64>> = Vec::new();
    let picks = (0..count).map_while(|_| {
        let pick = take_best(&mut left, |case| variances[case])?;
        let mut direction = student.direction(&cases[pick]);
        for earlier in &learned {
            let overlap = dot(&cases[pick], earlier);
            direction.iter_mut().zip(earlier).for_each(|(own, earlier)| *own -= overlap * earlier);
        }
        let scale = (1.0 + variances[pick]).sqrt();
        direction.iter_mut().for_each(|own| *own /= scale);
        for (variance, case) in variances.iter_mut().zip(cases) {
            let overlap = dot(case, &direction);
            *variance -= overlap * overlap;
        }
        learned.push(direction);
        Some(pick)
    });
    picks.collect()
}

fn take_best(left: &mut Vec<usize>, score: impl Fn(usize) -> f64) -> Option<usize> {
    let scores = left.iter().map(|&case| score(case)).enumerate();
    let (best, _) = scores.max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    Some(left.remove(best))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns cases with one feature each: 0 in three quarters of them, 2 in one, and 1 in the
    /// rest.
    fn cases() -> Vec<SparseFeatures> {
        let feature = |case| if case < 75 { 0 } else { 1 + u32::from(case == 80) };
        (0..100).map(|case| SparseFeatures::from_slice(&[(feature(case), 1.0)])).collect()
    }

    fn counts(picks: &[usize]) -> [usize; 3] {
        let has = |pick: usize, feature| cases()[pick].iter().any(|&(index, _)| index == feature);
        [0, 1, 2].map(|feature| picks.iter().filter(|&&pick| has(pick, feature)).count())
    }

    #[test]
    fn a_panel_has_the_populations_shares() {
        assert_eq!(counts(&representative(&cases(), 3, 8)), [6, 2, 0]);
        assert_eq!(representative(&cases(), 3, 500).len(), 100);
    }

    #[test]
    fn lessons_reach_the_rare_case() {
        assert_eq!(counts(&most_informative(&cases(), &Student::new(3, 2), 3)), [1, 1, 1]);
    }
}
