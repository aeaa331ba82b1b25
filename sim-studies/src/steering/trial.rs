//! Scores steered answers, and chooses a coefficient for each role or says why none works.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;
use sim_report::{confidence_interval, mean};

/// Steered answers must keep this share of the unsteered answers' diversity.
const KEPT_DIVERSITY: f64 = 0.8;

/// The answers under one direction at one coefficient, with their scores.
#[derive(Clone, Debug, Serialize)]
pub struct SteeringTrial {
    pub coefficient: f64,
    /// The mean of `fits`.
    pub fit: f64,
    /// The share of the answers' word pairs that are distinct.
    pub diversity: f64,
    /// The judge's rating on each dimension, which is empty if there is no judge.
    pub ratings: IndexMap<String, f64>,
    /// The mean of `ratings`.
    pub rating: Option<f64>,
    pub answers: Vec<String>,
    /// How much likelier each answer is in the role, in nats for each word.
    pub fits: Vec<f64>,
}

impl SteeringTrial {
    pub(super) fn new(
        coefficient: f64,
        answers: Vec<String>,
        fits: Vec<f64>,
        ratings: IndexMap<String, f64>,
    ) -> Self {
        let fit = mean(&fits).unwrap_or(0.0);
        let rating = mean(&ratings.values().copied().collect::<Vec<_>>());
        Self { coefficient, fit, diversity: diversity(&answers), ratings, rating, answers, fits }
    }

    /// Returns whether this trial is better than `other`. The 95% interval of its gain in fit over
    /// the questions must be above zero, and any judge must rate it higher too.
    fn beats(&self, other: &Self) -> bool {
        let gains: Vec<f64> =
            self.fits.iter().zip(&other.fits).map(|(fit, other)| fit - other).collect();
        let is_ahead = confidence_interval(&gains).is_some_and(|[low, _]| low > 0.0);
        is_ahead && self.rating.zip(other.rating).is_none_or(|(rating, other)| rating > other)
    }
}

/// Returns the coefficient to use, or the reason that there is none. `trials` and `controls` have
/// the same coefficients, in rising order.
pub(super) fn choose(
    unsteered: &SteeringTrial,
    trials: &[SteeringTrial],
    controls: &[SteeringTrial],
) -> Result<f64, &'static str> {
    let falls = |name: &String| {
        let centre =
            trials.iter().map(|trial| trial.coefficient).sum::<f64>() / trials.len() as f64;
        trials.iter().map(|trial| (trial.coefficient - centre) * trial.ratings[name]).sum::<f64>()
            < -1e-9
    };
    if !unsteered.ratings.is_empty() && unsteered.ratings.keys().all(falls) {
        return Err("every dimension falls as the coefficient rises");
    }
    let better = trials
        .iter()
        .zip(controls)
        .filter(|(trial, control)| trial.beats(control) && trial.beats(unsteered));
    let better: Vec<&SteeringTrial> = better.map(|(trial, _)| trial).collect();
    let varied =
        better.iter().filter(|trial| trial.diversity >= KEPT_DIVERSITY * unsteered.diversity);
    match varied.max_by(|a, b| a.rating.unwrap_or(a.fit).total_cmp(&b.rating.unwrap_or(b.fit))) {
        Some(best) => Ok(best.coefficient),
        None if better.is_empty() => Err("no better than the control, or than no steering"),
        None => Err("it fits only where the wording repeats itself"),
    }
}

/// Returns the share of all pairs of neighbouring words that are distinct.
fn diversity(answers: &[String]) -> f64 {
    let mut pairs = Vec::new();
    for answer in answers.iter().map(|answer| answer.to_lowercase()) {
        let words: Vec<&str> = answer
            .split(|c: char| !c.is_alphanumeric() && c != '\'')
            .filter(|word| !word.is_empty())
            .collect();
        pairs.extend(words.windows(2).map(|pair| pair.join(" ")));
    }
    BTreeSet::from_iter(&pairs).len() as f64 / pairs.len().max(1) as f64
}

/// Returns the expected rating from 0 to 100, given the log-probabilities of the ratings from the
/// lowest up.
pub(super) fn expected_rating(logprobs: &[f32]) -> f64 {
    let top = logprobs.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let weights = || logprobs.iter().map(|logprob| libm::exp(f64::from(logprob - top)));
    let position = weights().zip(0..).map(|(weight, index)| weight * f64::from(index)).sum::<f64>()
        / weights().sum::<f64>();
    100.0 * position / (logprobs.len() - 1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trial(coefficient: f64, answer: &str, fits: [f64; 3], ratings: &[f64]) -> SteeringTrial {
        let ratings = ratings
            .iter()
            .enumerate()
            .map(|(index, &rating)| (index.to_string(), rating))
            .collect();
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
        let varied = "a b c d e";
        let stuck = "a a a a a";
        let plain = trial(0.0, varied, [0.0; 3], &[]);
        let trials = [
            trial(1.0, varied, [1.0, 1.1, 0.9], &[]),
            trial(2.0, varied, [2.0, 2.1, 1.9], &[]),
            trial(3.0, stuck, [3.0; 3], &[]),
        ];
        let controls = |fits: [[f64; 3]; 3]| fits.map(|fits| trial(0.0, varied, fits, &[]));
        assert_eq!(choose(&plain, &trials, &controls([[0.0; 3]; 3])), Ok(2.0));
        // Gains of 2, 2.1 and -0.1 have a mean of 1.33, and an interval of ±3.09.
        assert_eq!(
            choose(&plain, &trials, &controls([[0.0; 3], [0.0, 0.0, 2.0], [0.0; 3]])),
            Ok(1.0)
        );
        assert!(
            choose(&plain, &trials, &controls([[5.0; 3], [5.0; 3], [0.0; 3]]))
                .unwrap_err()
                .contains("repeats")
        );
        assert!(choose(&plain, &trials, &trials).unwrap_err().contains("no better"));
    }

    #[test]
    fn a_role_is_flagged_only_if_all_the_dimensions_fall() {
        let rated =
            |coefficient, ratings: [f64; 2]| trial(coefficient, "a b", [ratings[0]; 3], &ratings);
        let plain = rated(0.0, [10.0; 2]);
        let controls = [rated(1.0, [20.0; 2]), rated(2.0, [20.0; 2])];
        assert_eq!(
            choose(&plain, &[rated(1.0, [60.0, 60.0]), rated(2.0, [40.0, 61.0])], &controls),
            Ok(1.0)
        );
        assert!(
            choose(&plain, &[rated(1.0, [60.0, 60.0]), rated(2.0, [40.0, 59.0])], &controls)
                .unwrap_err()
                .contains("falls")
        );
        let rated_only =
            [1.0, 2.0].map(|coefficient| trial(coefficient, "a b", [0.0; 3], &[90.0; 2]));
        assert!(choose(&plain, &rated_only, &controls).unwrap_err().contains("no better"));
    }
}
