//! Scores held-out predictions against what people chose.

use std::collections::{BTreeMap, BTreeSet};

use super::held_out::{Folds, Predictions, Predictor};
use super::logit::{ObservedChoice, dot};
use super::questions::FittedQuestion;
use super::report::{
    FoldLoss, IntervalEstimate, PredictorGap, PredictorScore, ReliabilityBin, SubgroupGaps,
};
use super::subgroups::Subgroup;

/// A probability counts as at least this, so that one miss cannot make a loss infinite.
const MIN_PROBABILITY: f64 = 1e-12;
/// Probabilities are put into this many bins of equal width.
const BINS: usize = 10;
/// A subgroup or a bin is reported only if it has this many people.
const MIN_PEOPLE: usize = 10;
/// A subgroup's interval is over the held-out units if it has this many, and otherwise over people.
const MIN_UNITS: usize = 10;

/// The held-out predictions of one question's choices.
pub(super) struct HeldOutScorer<'a> {
    pub(super) question: &'a FittedQuestion,
    pub(super) choices: &'a [ObservedChoice],
    pub(super) folds: &'a Folds,
    pub(super) predictions: &'a [Predictions],
}

impl HeldOutScorer<'_> {
    /// Returns the weighted mean of a value over the choices at these `indices`.
    fn mean(&self, indices: &[usize], value: impl Fn(usize) -> f64) -> IntervalEstimate {
        let units: BTreeSet<_> = indices.iter().map(|&at| self.folds.units[at]).collect();
        let is_by_unit = units.len() >= MIN_UNITS || indices.len() == self.choices.len();
        let item = |&at: &usize| {
            let ObservedChoice { person, weight, .. } = self.choices[at];
            (if is_by_unit { self.folds.units[at] } else { person as u64 }, weight, value(at))
        };
        IntervalEstimate::of_mean(indices.iter().map(item))
    }

    /// Returns the margin that a mean of picks would have if the predictions were right, from each choice's
    /// index and variance. A small group may all pick alike, and then has no variance of its own.
    fn chance_margin(&self, variances: impl Iterator<Item = (usize, f64)>) -> f64 {
        let (total, variance) = variances.fold((0.0, 0.0), |(total, sum), (at, variance)| {
            let weight = self.choices[at].weight;
            (total + weight, sum + weight * weight * variance.max(0.0))
        });
        1.96 * f64::sqrt(variance) / total
    }

    fn overall_mean(&self, value: impl Fn(usize) -> f64) -> IntervalEstimate {
        self.mean(&Vec::from_iter(0..self.choices.len()), value)
    }

    fn people(&self, indices: &[usize]) -> usize {
        indices.iter().map(|&at| self.choices[at].person).collect::<BTreeSet<_>>().len()
    }

    fn loss(&self, probs: &[Vec<f64>], at: usize) -> f64 {
        -libm::log(probs[at][self.choices[at].pick].max(MIN_PROBABILITY))
    }

    /// Returns how much lower the log loss of one predictor is than that of a `baseline`, if both are
    /// there.
    pub(super) fn gain(
        &self,
        predictor: Predictor,
        baseline: Predictor,
    ) -> Option<IntervalEstimate> {
        let find = |wanted| {
            self.predictions.iter().find(|(own, _)| *own == wanted).map(|(_, probs)| probs)
        };
        let [probs, baseline] = [find(predictor)?, find(baseline)?];
        Some(self.overall_mean(|at| self.loss(baseline, at) - self.loss(probs, at)))
    }

    /// Scores each predictor, and compares its log loss with that of the `reference`.
    pub(super) fn scores(&self, reference: Predictor) -> Vec<PredictorScore> {
        let score = |(predictor, probs): &Predictions| PredictorScore {
            predictor: *predictor,
            log_loss: self.overall_mean(|at| self.loss(probs, at)),
            difference: self.gain(reference, *predictor).filter(|_| *predictor != reference),
            calibration_error: self.calibration_error(probs),
        };
        self.predictions.iter().map(score).collect()
    }

    /// Returns the expected calibration error: the share of picks that would have to move for each bin
    /// of each option's probabilities to be right. Given each bin's sign, that is a mean over the choices.
    fn calibration_error(&self, probs: &[Vec<f64>]) -> IntervalEstimate {
        let residuals = |at: usize| {
            let pick = self.choices[at].pick;
            probs[at].iter().enumerate().map(move |(option, &prob)| {
                (option * BINS + bin(prob), f64::from(option == pick) - prob)
            })
        };
        let mut sums = vec![0.0; probs[0].len() * BINS];
        for (at, choice) in self.choices.iter().enumerate() {
            residuals(at).for_each(|(bin, residual)| sums[bin] += choice.weight * residual);
        }
        let error = self.overall_mean(|at| {
            residuals(at).map(|(bin, residual)| sums[bin].signum() * residual / 2.0).sum()
        });
        IntervalEstimate { low: error.low.map(|low| low.max(0.0)), ..error }
    }

    /// Returns how often options were picked, by the probability that they were given. Of two options,
    /// only the first counts.
    pub(super) fn reliability(&self) -> Vec<ReliabilityBin> {
        let mut rows = Vec::new();
        for (predictor, probs) in self.predictions {
            let mut bins = BTreeMap::<usize, [Vec<usize>; 2]>::new();
            for (at, choice) in self.choices.iter().enumerate() {
                for option in
                    choice.legal.iter().filter(|&option| option == 0 || probs[at].len() > 2)
                {
                    let [indices, options] = bins.entry(bin(probs[at][option])).or_default();
                    indices.push(at);
                    options.push(option);
                }
            }
            for [indices, options] in
                bins.values().filter(|[indices, _]| self.people(indices) >= MIN_PEOPLE)
            {
                let mean = |value: &dyn Fn(usize, usize) -> f64| {
                    let item = |(&at, &option): (&usize, &usize)| {
                        (self.choices[at].person as u64, self.choices[at].weight, value(at, option))
                    };
                    IntervalEstimate::of_mean(indices.iter().zip(options).map(item))
                };
                let variance = |(&at, &option): (&usize, &usize)| {
                    (at, probs[at][option] * (1.0 - probs[at][option]))
                };
                let margin = self.chance_margin(indices.iter().zip(options).map(variance));
                rows.push(ReliabilityBin {
                    predictor: *predictor,
                    count: indices.len(),
                    predicted: mean(&|at, option| probs[at][option]).value,
                    observed: mean(&|at, option| f64::from(self.choices[at].pick == option))
                        .widened_to(margin),
                });
            }
        }
        rows
    }

    /// Returns each predictor's log loss in each fold. `label` names a fold by one of its rows.
    pub(super) fn fold_losses(&self, label: impl Fn(usize) -> Option<String>) -> Vec<FoldLoss> {
        let mut losses = Vec::new();
        for fold in 0..self.folds.count {
            let indices: Vec<_> =
                (0..self.choices.len()).filter(|&at| self.folds.of_choice[at] == fold).collect();
            let is_one_unit =
                indices.iter().all(|&at| self.folds.units[at] == self.folds.units[indices[0]]);
            losses.extend(self.predictions.iter().map(|(predictor, probs)| FoldLoss {
                fold,
                held_out: label(self.choices[indices[0]].row).filter(|_| is_one_unit),
                predictor: *predictor,
                log_loss: self.mean(&indices, |at| self.loss(probs, at)).value,
            }));
        }
        losses
    }

    /// Returns how far each predictor is from a subgroup's first picks, in each measure.
    pub(super) fn gaps(&self, Subgroup { column, value, has_row }: &Subgroup) -> Vec<SubgroupGaps> {
        let is_in = |&at: &usize| self.choices[at].is_first && has_row[self.choices[at].row];
        let indices: Vec<_> = (0..self.choices.len()).filter(is_in).collect();
        let people = self.people(&indices);
        let gaps = |(option, values): (Option<String>, Vec<f64>)| {
            let squares: Vec<_> = values.iter().map(|value| value * value).collect();
            let observed = |at: usize| values[self.choices[at].pick];
            let gap = |(predictor, probs): &Predictions| PredictorGap {
                predictor: *predictor,
                gap: self.mean(&indices, |at| dot(&probs[at], &values) - observed(at)).widened_to(
                    self.chance_margin(indices.iter().map(|&at| {
                        (at, dot(&probs[at], &squares) - dot(&probs[at], &values).powi(2))
                    })),
                ),
            };
            SubgroupGaps {
                column: column.clone(),
                value: value.clone(),
                people,
                option,
                observed: self.mean(&indices, observed).value,
                gaps: self.predictions.iter().map(gap).collect(),
            }
        };
        self.measures().into_iter().filter(|_| people >= MIN_PEOPLE).map(gaps).collect()
    }

    /// Returns what subgroups are compared in, as the number that each option counts for: the first of two
    /// options, the amount of ordered options, or else each option.
    fn measures(&self) -> Vec<(Option<String>, Vec<f64>)> {
        let options = &self.question.kind.options;
        let share = |index: usize| {
            (
                Some(options[index].name.clone()),
                (0..options.len()).map(|option| f64::from(option == index)).collect(),
            )
        };
        match &self.question.amounts {
            _ if options.len() == 2 => vec![share(0)],
            Some(amounts) => vec![(None, amounts.clone())],
            None => (0..options.len()).map(share).collect(),
        }
    }
}

fn bin(prob: f64) -> usize {
    ((prob * BINS as f64) as usize).min(BINS - 1)
}
