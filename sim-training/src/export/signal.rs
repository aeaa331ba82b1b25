//! Measures how much there is to learn from a dataset, beyond chance and the options' names.

use std::collections::BTreeMap;

use serde::Serialize;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::credit::steps::CreditedStep;
use crate::dataset::example::OptionPayoffs;

/// The figures that say how much signal a dataset holds.
#[derive(Debug, Default, Serialize)]
pub struct Signal {
    /// The number of decisions in which two options were compared.
    pub compared: u64,
    /// The number of those in which one was clearly better.
    pub pairs: u64,
    /// The number of clear pairs that would be expected if no option were better than another.
    pub pairs_by_chance: f64,
    /// The accuracy, on the test split, of the best rule that sees only the options' names. It tells
    /// the better of a pair or, in a format without payoffs, whether an advantage is above zero.
    pub name_only_accuracy: Option<f64>,
    /// The share of the variance of the returns that the value model explains, as a mean over runs.
    pub explained_by_state: Option<f64>,
}

impl Signal {
    /// Describes the signal in whole sentences.
    pub fn describe(&self) -> Vec<String> {
        let Self { compared, pairs, pairs_by_chance, .. } = *self;
        let task = if compared > 0 { "the better of a pair" } else { "the sign of the advantage" };
        let sentences = [
            (compared > 0).then(|| format!(
                "{pairs} of {compared} comparisons have a clear gap, where chance would give {pairs_by_chance:.0} on average."
            )),
            self.explained_by_state.map(|share| {
                format!("An agent's state explains {:.0}% of the variance of its returns.", 100.0 * share)
            }),
            self.name_only_accuracy.map(|share| format!(
                "A rule that sees only the options' names tells {task} in {:.1}% of test cases.",
                100.0 * share
            )),
        ];
        sentences.into_iter().flatten().collect()
    }
}

/// The counts that a [`Signal`] comes from.
#[derive(Default)]
pub(super) struct SignalCounts {
    /// The counts of each question's comparisons.
    questions: BTreeMap<String, Signal>,
    /// For a hash of some names, how often each of two answers was right, in each split.
    answers: BTreeMap<u64, [[u64; 2]; 2]>,
    /// The chance of a clear gap where there is none, by the number of options that it was the
    /// widest among.
    false_alarms: BTreeMap<usize, f64>,
    pub(super) explained_by_state: Vec<f64>,
}

impl SignalCounts {
    pub(super) fn add_advantage(&mut self, step: &CreditedStep, advantage: f64) {
        self.add_answer(step.choice, step, advantage > 0.0);
    }

    /// Counts the comparison of a decision's options, whose texts are `texts`.
    pub(super) fn add_comparison(
        &mut self,
        step: &CreditedStep,
        question: &str,
        texts: &[String],
        payoffs: &OptionPayoffs,
        min_gap: f64,
    ) {
        let among = if payoffs.rollouts > 0 { texts.len() } else { 2 };
        let counts = self.questions.entry(question.into()).or_default();
        counts.compared += 1;
        counts.pairs_by_chance +=
            *self.false_alarms.entry(among).or_insert_with(|| chance_of_gap(among, min_gap));
        if payoffs.is_clear(min_gap) {
            counts.pairs += 1;
            let chosen = &texts[payoffs.chosen];
            let rejected = &texts[payoffs.rejected];
            let first = xxh3_64(chosen.min(rejected).as_bytes());
            let names = xxh3_64_with_seed(chosen.max(rejected).as_bytes(), first);
            self.add_answer(names, step, chosen < rejected);
        }
    }

    fn add_answer(&mut self, names: u64, step: &CreditedStep, answer: bool) {
        self.answers.entry(names).or_default()[usize::from(step.is_test)][usize::from(answer)] += 1;
    }

    /// Returns whether no question has more clear pairs than chance would give it.
    pub(super) fn is_within_chance(&self) -> bool {
        self.questions.values().all(|counts| counts.pairs as f64 <= counts.pairs_by_chance)
    }

    pub(super) fn signal(&self) -> Signal {
        let right = |&[[no, yes], [test_no, test_yes]]: &[[u64; 2]; 2]| match yes.cmp(&no) {
            std::cmp::Ordering::Greater => test_yes as f64,
            std::cmp::Ordering::Less => test_no as f64,
            std::cmp::Ordering::Equal => (test_no + test_yes) as f64 / 2.0,
        };
        let cases: u64 = self.answers.values().flat_map(|[_, test]| test).sum();
        let explained = &self.explained_by_state;
        Signal {
            name_only_accuracy: (cases > 0)
                .then(|| self.answers.values().map(right).sum::<f64>() / cases as f64),
            explained_by_state: (!explained.is_empty())
                .then(|| explained.iter().sum::<f64>() / explained.len() as f64),
            compared: self.questions.values().map(|counts| counts.compared).sum(),
            pairs: self.questions.values().map(|counts| counts.pairs).sum(),
            pairs_by_chance: self
                .questions
                .values()
                .fold(0.0, |sum, counts| sum + counts.pairs_by_chance),
        }
    }
}

/// Returns the chance that the best and the worst of some equal options are over `errors` standard
/// errors apart. This is the tail of the range of that many normal values.
fn chance_of_gap(options: usize, errors: f64) -> f64 {
    const STEP: f64 = 0.02;
    let normal = Normal::standard();
    let width = errors * std::f64::consts::SQRT_2;
    let all_near_lowest = |lowest: f64| {
        normal.pdf(lowest)
            * (normal.cdf(lowest + width) - normal.cdf(lowest)).powi(options as i32 - 1)
    };
    let integral: f64 =
        (-400..=400).map(|step| STEP * all_near_lowest(STEP * f64::from(step))).sum();
    (1.0 - options as f64 * integral).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::chance_of_gap;

    #[test]
    fn the_chance_of_a_gap_is_that_of_the_studentised_range() {
        // These are the range's 5% points for two and for six values.
        for (options, range) in [(2, 2.772), (6, 4.030)] {
            assert!((chance_of_gap(options, range / 2f64.sqrt()) - 0.05).abs() < 1e-4);
        }
    }
}
