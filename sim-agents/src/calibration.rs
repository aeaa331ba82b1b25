//! Calibration, which turns a model's scores into an agent's probabilities:
//!
//! `p(option) ∝ base(option) · exp((logp(option) − offset(option)) / temperature)`
//!
//! The offsets are solved so that each option's mean probability over a fixed panel is its base
//! rate. Solving them on the live batch would erase whatever moves everyone at once.

use sim_core::{OptionSet, PerOption, Question, QuestionKind, softmax};

/// The weight of a copy of each reference case that has every option legal. The copies decide the
/// offset of an option that no case allows, and hardly move the others.
const ALL_LEGAL_WEIGHT: f64 = 0.001;
const MAX_ITERATIONS: usize = 2000;
/// The solver stops when no option's mean probability is further from its target, as a ratio.
const TOLERANCE: f64 = 1e-6;

/// One case that a question is calibrated on.
#[derive(Clone, Debug, PartialEq)]
pub struct ReferenceCase {
    /// The model's log-probability of each option, legal or not.
    pub scores: Vec<f32>,
    pub legal: OptionSet,
}

impl ReferenceCase {
    pub fn with_all_legal(scores: &[f32]) -> Self {
        Self { scores: scores.into(), legal: (0..scores.len()).collect() }
    }
}

/// A distribution over some options, and the distribution that it should match on average.
pub(crate) struct ShiftTarget {
    pub(crate) weight: f64,
    /// Each of the options, with its logit and its target probability.
    pub(crate) options: Vec<(usize, f64, f64)>,
}

/// Adjusts each option's shift until its mean probability over the `cases` is its mean target, by
/// iterative proportional fitting.
pub(crate) fn solve_shifts(cases: &[ShiftTarget], shifts: &mut [f64]) {
    for _ in 0..MAX_ITERATIONS {
        let mut totals = vec![[f64::MIN_POSITIVE; 2]; shifts.len()];
        for ShiftTarget { weight, options } in cases {
            let logits = options.iter().map(|&(option, logit, _)| logit + shifts[option]);
            let top = logits.clone().fold(f64::NEG_INFINITY, f64::max);
            let odds: Vec<f64> = logits.map(|logit| libm::exp(logit - top)).collect();
            let sum: f64 = odds.iter().sum();
            for (&(option, _, target), odds) in options.iter().zip(odds) {
                totals[option][0] += weight * target;
                totals[option][1] += weight * odds / sum;
            }
        }
        let steps = totals.iter().map(|[wanted, found]| libm::log(*wanted) - libm::log(*found));
        shifts.iter_mut().zip(steps.clone()).for_each(|(shift, step)| *shift += step);
        if steps.map(f64::abs).all(|step| step < TOLERANCE) {
            return;
        }
    }
}

/// Returns the shifts that turn the mean scores of these cases into the base rates.
fn centring_shifts(kind: &QuestionKind, reference: &[ReferenceCase]) -> Vec<f64> {
    let means = column_means(&reference.iter().map(|case| &case.scores).collect::<Vec<_>>());
    let options = kind.options.iter().zip(means);
    options.map(|(option, mean)| libm::log(option.base) - mean / kind.temperature).collect()
}

/// The calibration of one kind of question.
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    /// The amount that is added to each option's score, after the division by the temperature.
    pub shifts: Vec<f32>,
    pub temperature: f32,
}

impl Calibration {
    /// Returns a calibration that keeps the model's own distribution, with no offsets or base
    /// rates.
    pub(crate) fn off(kind: &QuestionKind) -> Self {
        Self { shifts: vec![0.0; kind.options.len()], temperature: kind.temperature as f32 }
    }

    /// Solves the calibration on these cases. Without any, it keeps the model's own distribution.
    pub fn new(kind: &QuestionKind, reference: &[ReferenceCase]) -> Self {
        if reference.is_empty() {
            return Self::off(kind);
        }
        let all: OptionSet = (0..kind.options.len()).collect();
        let target = |case: &ReferenceCase, legal: OptionSet, weight| {
            let total: f64 = legal.iter().map(|option| kind.options[option].base).sum();
            let options = legal.iter().map(|option| {
                let logit = f64::from(case.scores[option]) / kind.temperature;
                (option, logit, kind.options[option].base / total)
            });
            ShiftTarget { weight, options: options.collect() }
        };
        let choices = reference.iter().filter(|case| case.legal.iter().count() > 1);
        let copies = reference.iter().map(|case| target(case, all, ALL_LEGAL_WEIGHT));
        let cases: Vec<_> =
            choices.map(|case| target(case, case.legal, 1.0)).chain(copies).collect();
        let mut shifts = centring_shifts(kind, reference);
        solve_shifts(&cases, &mut shifts);
        Self::with_shifts(kind, shifts)
    }

    /// Returns a calibration that gives the base rates to a case with the mean scores of these. The
    /// mean probabilities may then be far from the base rates.
    pub(crate) fn centred(kind: &QuestionKind, reference: &[ReferenceCase]) -> Self {
        Self::with_shifts(kind, centring_shifts(kind, reference))
    }

    fn with_shifts(kind: &QuestionKind, shifts: Vec<f64>) -> Self {
        let shifts = shifts.into_iter().map(|shift| shift as f32).collect();
        Self { shifts, temperature: kind.temperature as f32 }
    }

    /// Returns the mean total variation distance between the calibrated answers to these cases and
    /// the model's own, if there are any cases.
    pub(crate) fn distance_from_raw(&self, reference: &[ReferenceCase]) -> Option<f64> {
        let distance = |ReferenceCase { scores, legal }: &ReferenceCase| {
            let raw = softmax(legal.iter().map(|option| scores[option]).collect());
            f64::from(total_variation(&raw, &self.probs_among(*legal, scores)))
        };
        let count = reference.len() as f64;
        (count > 0.0).then(|| reference.iter().map(distance).sum::<f64>() / count)
    }

    /// Returns the expected probability of each alternative. `scores` has one entry for each of the
    /// question's situations, and each score is an estimate whose error has this `variance`.
    pub(crate) fn expected_probs(
        &self,
        kind: &QuestionKind,
        question: &Question,
        scores: &[PerOption],
        variance: f32,
    ) -> PerOption {
        // `terms` is the number of scores that enter the difference between two alternatives.
        let (logits, terms): (PerOption, f32) = if kind.has_shortlist {
            (scores.iter().map(|scores| self.log_odds(scores, 0)).collect(), 4.0)
        } else {
            (question.legal.iter().map(|option| self.logit(&scores[0], option)).collect(), 2.0)
        };
        expected_softmax(logits, terms * variance / (self.temperature * self.temperature))
    }

    /// Returns the probabilities with every option legal.
    pub fn probs_of_all_options(&self, scores: &[f32]) -> PerOption {
        self.probs_among((0..scores.len()).collect(), scores)
    }

    /// Returns the probability of each of the `legal` options.
    pub(crate) fn probs_among(&self, legal: OptionSet, scores: &[f32]) -> PerOption {
        softmax(legal.iter().map(|option| self.logit(scores, option)).collect())
    }

    /// Returns the mean total variation distance of a panel's answers from their mean, with every
    /// option legal.
    pub(crate) fn spread(&self, panel: &[PerOption]) -> f32 {
        let answers: Vec<PerOption> =
            panel.iter().map(|scores| self.probs_of_all_options(scores)).collect();
        let mean: PerOption = column_means(&answers).into_iter().map(|mean| mean as f32).collect();
        answers.iter().map(|answer| total_variation(answer, &mean)).sum::<f32>()
            / panel.len() as f32
    }

    /// Returns the log-odds of one option against all the others.
    pub(crate) fn log_odds(&self, scores: &[f32], option: usize) -> f32 {
        let others = (0..scores.len())
            .filter(|&other| other != option)
            .map(|other| self.logit(scores, other));
        let top = others.clone().fold(f32::NEG_INFINITY, f32::max);
        self.logit(scores, option)
            - top
            - libm::logf(others.map(|logit| libm::expf(logit - top)).sum())
    }

    pub(crate) fn logit(&self, scores: &[f32], option: usize) -> f32 {
        scores[option] / self.temperature + self.shifts[option]
    }
}

/// Returns the expected probabilities when the difference between two logits has an error with this
/// `variance`. Estimates that were taken as exact would give the likeliest option too much. The
/// correction is MacKay's (1992).
pub(crate) fn expected_softmax(mut logits: PerOption, variance: f32) -> PerOption {
    let factor = (1.0 + std::f32::consts::FRAC_PI_8 * variance).sqrt();
    logits.iter_mut().for_each(|logit| *logit /= factor);
    softmax(logits)
}

/// Returns each option's mean value over a panel, which must not be empty.
pub(crate) fn column_means(panel: &[impl AsRef<[f32]>]) -> Vec<f64> {
    let total = |option| panel.iter().map(|scores| f64::from(scores.as_ref()[option])).sum::<f64>();
    (0..panel[0].as_ref().len()).map(|option| total(option) / panel.len() as f64).collect()
}

pub(crate) fn total_variation(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f32>() / 2.0
}

#[cfg(test)]
pub(crate) mod tests {
    use rand::RngExt;
    use sim_core::{AgentId, OptionKind, RngDomain, RngKey, Template};

    use super::*;

    pub(crate) fn question_kind(bases: &[f64], temperature: f64) -> QuestionKind {
        let option = |&base| OptionKind { name: String::new(), text: String::new(), base };
        QuestionKind {
            name: String::new(),
            persona: Template::default(),
            ask: Template::default(),
            lead: Template::default(),
            cues: Vec::new(),
            recall: 0,
            history: 0,
            linked: 0.0,
            options: bases.iter().map(option).collect(),
            has_shortlist: false,
            temperature,
            voice: None,
            open_options: Vec::new(),
            is_about_words: false,
            fit: None,
        }
    }

    #[test]
    fn the_mean_probability_on_the_reference_cases_is_the_base_rate() {
        let stream = &mut RngKey::new(1, RngDomain::new("test"), 0).stream();
        for trial in 0..200 {
            let count = stream.random_range(2..12);
            let bases: Vec<f64> =
                (0..count).map(|_| libm::exp(stream.random_range(-4.0..2.0))).collect();
            let kind = question_kind(&bases, [0.2, 1.0, 3.0][trial % 3]);
            let case = |_| ReferenceCase {
                scores: (0..count).map(|_| stream.random_range(-12.0..-4.0)).collect(),
                legal: (0..count).filter(|&at| at == 0 || stream.random_bool(0.7)).collect(),
            };
            let reference: Vec<_> = (0..16).map(case).collect();
            let calibration = Calibration::new(&kind, &reference);
            let mut gaps = vec![0.0; count];
            for ReferenceCase { scores, legal } in &reference {
                let total: f64 = legal.iter().map(|option| bases[option]).sum();
                for (option, prob) in legal.iter().zip(calibration.probs_among(*legal, scores)) {
                    gaps[option] += (f64::from(prob) - bases[option] / total) / 16.0;
                }
            }
            assert!(gaps.iter().all(|gap| gap.abs() < 0.002), "{trial}: {gaps:?}");
        }
    }

    #[test]
    fn uncertain_scores_give_the_mean_over_their_errors() {
        let kind = question_kind(&[1.0; 2], 2.0);
        let question = Question {
            agent: AgentId(0),
            situations: Default::default(),
            legal: (0..2).collect(),
            weights: PerOption::new(),
            seat: None,
            fit: None,
        };
        let calibration = Calibration::off(&kind);
        let first = |a: f32, b: f32, variance| {
            calibration.expected_probs(
                &kind,
                &question,
                &[PerOption::from_slice(&[a, b])],
                variance,
            )[0]
        };
        let errors = [(1.5, 1.5), (1.5, -1.5), (-1.5, 1.5), (-1.5, -1.5)];
        let mean = errors.map(|(a, b)| first(3.0 + a, b, 0.0)).iter().sum::<f32>() / 4.0;
        assert!((first(3.0, 0.0, 2.25) - mean).abs() < 0.01 && first(3.0, 0.0, 0.0) - mean > 0.04);
    }
}
