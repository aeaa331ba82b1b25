//! From steered answers to a coefficient for each role, or a flag.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;
use sim_report::{confidence_interval, mean};

/// The share of the unsteered answers' diversity that steered ones must keep.
const KEPT_DIVERSITY: f64 = 0.8;

/// The answers under one direction, at one coefficient.
#[derive(Clone, Debug, Serialize)]
pub struct SteeringTrial {
    pub coefficient: f64,
    /// The mean of `fits`.
    pub fit: f64,
    pub diversity: f64,
    /// The judge's on each dimension, and their mean, if there is a judge.
    pub ratings: IndexMap<String, f64>,
    pub rating: Option<f64>,
    pub answers: Vec<String>,
    pub fits: Vec<f64>,
}

impl SteeringTrial {
    pub(super) fn new(
        coefficient: f64,
        answers: Vec<String>,
        fits: Vec<f64>,
        ratings: IndexMap<String, f64>,
    ) -> Self {
        let (fit, rating) =
            (mean(&fits).unwrap_or(0.0), mean(&ratings.values().copied().collect::<Vec<_>>()));
        Self { coefficient, fit, diversity: diversity(&answers), ratings, rating, answers, fits }
    }

    /// Beyond the 95% interval of the lead in fit over the questions, and by any judge's rating too.
    fn beats(&self, other: &Self) -> bool {
        let leads: Vec<f64> =
            self.fits.iter().zip(&other.fits).map(|(own, its)| own - its).collect();
        let is_ahead = confidence_interval(&leads).is_some_and(|[low, _]| low > 0.0);
        is_ahead && self.rating.zip(other.rating).is_none_or(|(own, its)| own > its)
    }
}

/// The coefficient to use, or why there is none. The `own` trials and the `controls` rise in step.
pub(super) fn choose(
    unsteered: &SteeringTrial,
    own: &[SteeringTrial],
    controls: &[SteeringTrial],
) -> Result<f64, &'static str> {
    let falls = |name: &String| {
        let centre = own.iter().map(|it| it.coefficient).sum::<f64>() / own.len() as f64;
        own.iter().map(|it| (it.coefficient - centre) * it.ratings[name]).sum::<f64>() < -1e-9
    };
    if !unsteered.ratings.is_empty() && unsteered.ratings.keys().all(falls) {
        return Err("every dimension falls as the coefficient rises");
    }
    let better = own
        .iter()
        .zip(controls)
        .filter(|(own, control)| own.beats(control) && own.beats(unsteered));
    let better: Vec<&SteeringTrial> = better.map(|it| it.0).collect();
    let varied = better.iter().filter(|it| it.diversity >= KEPT_DIVERSITY * unsteered.diversity);
    match varied.max_by(|a, b| a.rating.unwrap_or(a.fit).total_cmp(&b.rating.unwrap_or(b.fit))) {
        Some(best) => Ok(best.coefficient),
        None if better.is_empty() => Err("no better than the control, or than no steering"),
        None => Err("it fits only where the wording repeats itself"),
    }
}

/// The share of all pairs of neighbouring words that are distinct.
fn diversity(answers: &[String]) -> f64 {
    let mut pairs = Vec::new();
    for answer in answers.iter().map(|it| it.to_lowercase()) {
        let words: Vec<&str> = answer
            .split(|c: char| !c.is_alphanumeric() && c != '\'')
            .filter(|it| !it.is_empty())
            .collect();
        pairs.extend(words.windows(2).map(|pair| pair.join(" ")));
    }
    BTreeSet::from_iter(&pairs).len() as f64 / pairs.len().max(1) as f64
}

/// From 0 to 100, given the log-probabilities of ratings from the lowest up.
pub(super) fn expected_rating(logprobs: &[f32]) -> f64 {
    let top = logprobs.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let weights = || logprobs.iter().map(|it| libm::exp(f64::from(it - top)));
    let place =
        weights().zip(0..).map(|(it, at)| it * f64::from(at)).sum::<f64>() / weights().sum::<f64>();
    100.0 * place / (logprobs.len() - 1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trial(coefficient: f64, answer: &str, fits: [f64; 3], ratings: &[f64]) -> SteeringTrial {
        let ratings = ratings.iter().enumerate().map(|(at, &it)| (at.to_string(), it)).collect();
        SteeringTrial::new(coefficient, vec![answer.into()], fits.into(), ratings)
    }

    #[test]
    fn diversity_and_ratings_are_the_ones_worked_out() {
        // "the cat" and "cat the" come twice each, and "the dog" once: 3 of 5.
        assert_eq!(diversity(&["The cat, the cat the dog".into(), "Alone".into()]), 0.6);
        // A quarter on the lowest rating and three quarters on the middle one.
        assert!((expected_rating(&[0.1f32.ln(), 0.3f32.ln(), -99.0]) - 37.5).abs() < 1e-5);
    }

    #[test]
    fn the_best_fit_is_chosen_among_those_that_beat_the_control_and_do_not_repeat() {
        let (varied, stuck) = ("a b c d e", "a a a a a");
        let plain = trial(0.0, varied, [0.0; 3], &[]);
        let own = [
            trial(1.0, varied, [1.0, 1.1, 0.9], &[]),
            trial(2.0, varied, [2.0, 2.1, 1.9], &[]),
            trial(3.0, stuck, [3.0; 3], &[]),
        ];
        let controls = |fits: [[f64; 3]; 3]| fits.map(|fits| trial(0.0, varied, fits, &[]));
        assert_eq!(choose(&plain, &own, &controls([[0.0; 3]; 3])), Ok(2.0));
        // Leads of 2, 2.1 and -0.1 have a mean of 1.33, and an interval of ±3.09.
        assert_eq!(choose(&plain, &own, &controls([[0.0; 3], [0.0, 0.0, 2.0], [0.0; 3]])), Ok(1.0));
        assert!(
            choose(&plain, &own, &controls([[5.0; 3], [5.0; 3], [0.0; 3]]))
                .unwrap_err()
                .contains("repeats")
        );
        assert!(choose(&plain, &own, &own).unwrap_err().contains("no better"));
    }

    #[test]
    fn a_role_is_flagged_only_if_all_the_dimensions_fall() {
        let rated =
            |coefficient, ratings: [f64; 2]| trial(coefficient, "a b", [ratings[0]; 3], &ratings);
        let (plain, controls) =
            (rated(0.0, [10.0; 2]), [rated(1.0, [20.0; 2]), rated(2.0, [20.0; 2])]);
        assert_eq!(
            choose(&plain, &[rated(1.0, [60.0, 60.0]), rated(2.0, [40.0, 61.0])], &controls),
            Ok(1.0)
        );
        assert!(
            choose(&plain, &[rated(1.0, [60.0, 60.0]), rated(2.0, [40.0, 59.0])], &controls)
                .unwrap_err()
                .contains("falls")
        );
        let lucky = [1.0, 2.0].map(|it| trial(it, "a b", [0.0; 3], &[90.0; 2]));
        assert!(choose(&plain, &lucky, &controls).unwrap_err().contains("no better"));
    }
}
