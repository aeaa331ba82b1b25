//! Calibration, which turns a model's scores into an agent's probabilities:
//!
//! `p(option) ∝ base(option) · exp((logp(option) − offset(option)) / temperature)`
//!
//! The offset is the mean over a fixed panel. A mean over the live batch would erase whatever moves
//! everyone at once.

use sim_core::{PerOption, Question, QuestionKind, normalised};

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

    pub(crate) fn new(kind: &QuestionKind, offsets: &[f64]) -> Self {
        let shifts = (kind.options.iter().zip(offsets))
            .map(|(option, offset)| (libm::log(option.base) - offset / kind.temperature) as f32);
        Self { shifts: shifts.collect(), temperature: kind.temperature as f32 }
    }

    /// Returns the probability of each alternative. `scores` has one entry for each of the
    /// question's situations.
    pub(crate) fn probs(
        &self,
        kind: &QuestionKind,
        question: &Question,
        scores: &[PerOption],
    ) -> PerOption {
        self.expected_probs(kind, question, scores, 0.0)
    }

    /// Returns the expected probabilities when each score is an estimate whose error has this
    /// `variance`. Estimates that were taken as exact would give the likeliest option too much. The
    /// correction is MacKay's (1992).
    pub(crate) fn expected_probs(
        &self,
        kind: &QuestionKind,
        question: &Question,
        scores: &[PerOption],
        variance: f32,
    ) -> PerOption {
        // `terms` is the number of scores that enter the difference between two alternatives.
        let (mut logits, terms): (PerOption, f32) = if kind.among_people {
            (scores.iter().map(|scores| self.log_odds(scores, 0)).collect(), 4.0)
        } else {
            (question.legal.iter().map(|option| self.logit(&scores[0], option)).collect(), 2.0)
        };
        let spread = terms * variance / (self.temperature * self.temperature);
        let factor = (1.0 + std::f32::consts::FRAC_PI_8 * spread).sqrt();
        logits.iter_mut().for_each(|logit| *logit /= factor);
        softmax(logits)
    }

    /// Returns the probabilities with every option legal.
    pub(crate) fn probs_of_all_options(&self, scores: &[f32]) -> PerOption {
        softmax((0..scores.len()).map(|option| self.logit(scores, option)).collect())
    }

    /// Returns the mean total variation distance of a panel's answers from their mean, with every
    /// option legal.
    pub(crate) fn spread(&self, panel: &[PerOption]) -> f32 {
        let answers: Vec<PerOption> =
            panel.iter().map(|scores| self.probs_of_all_options(scores)).collect();
        let mean: PerOption = offsets(&answers).into_iter().map(|mean| mean as f32).collect();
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

    fn logit(&self, scores: &[f32], option: usize) -> f32 {
        scores[option] / self.temperature + self.shifts[option]
    }
}

/// Returns each option's mean score over a panel, which must not be empty.
pub(crate) fn offsets(panel: &[impl AsRef<[f32]>]) -> Vec<f64> {
    let total = |option| panel.iter().map(|scores| f64::from(scores.as_ref()[option])).sum::<f64>();
    (0..panel[0].as_ref().len()).map(|option| total(option) / panel.len() as f64).collect()
}

fn softmax(mut logits: PerOption) -> PerOption {
    let top = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    logits.iter_mut().for_each(|logit| *logit = libm::expf(*logit - top));
    normalised(logits)
}

pub(crate) fn total_variation(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f32>() / 2.0
}

#[cfg(test)]
mod tests {
    use sim_core::{AgentId, OptionKind, Template};

    use super::*;

    #[test]
    fn uncertain_scores_give_the_mean_over_their_errors() {
        let option = OptionKind { name: String::new(), text: String::new(), base: 1.0 };
        let kind = QuestionKind {
            name: String::new(),
            persona: Template::default(),
            ask: Template::default(),
            lead: Template::default(),
            cues: Vec::new(),
            recall: 0,
            history: 0,
            linked: 0.0,
            options: vec![option; 2],
            among_people: false,
            temperature: 2.0,
            voice: None,
        };
        let question = Question {
            agent: AgentId(0),
            situations: Default::default(),
            legal: (0..2).collect(),
            weights: PerOption::new(),
            seat: None,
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
