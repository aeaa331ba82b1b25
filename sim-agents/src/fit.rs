//! How a mind with a model answers a question that has been fitted to people's choices:
//!
//! `p(option) ∝ exp(logit(option) + scale · logp(option))`
//!
//! The fit has its own levels, so it takes the model's raw scores, and not the calibrated ones.

use sim_core::{PerOption, Question, QuestionKind};

use crate::calibration::expected_softmax;
use crate::settings::ModelMindSettings;

/// What one mind does with the fit of one kind of question.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FitUse {
    /// There is no fit, or the mind gives its model's own probabilities.
    Unused,
    /// The fit answers without the model.
    Alone,
    /// The model's scores count with this scale.
    WithModel(f32),
}

impl FitUse {
    pub(crate) fn new(kind: &QuestionKind, settings: &ModelMindSettings) -> Self {
        let Some(fit) = kind.fit.as_ref().filter(|_| settings.calibrate) else {
            return Self::Unused;
        };
        let scale = fit.scale_for(&settings.model, settings.chat);
        scale.map_or(Self::Alone, |scale| Self::WithModel(scale as f32))
    }

    /// Returns whether the fit answers this question, with the model or without.
    pub(crate) fn applies_to(self, question: &Question) -> bool {
        self != Self::Unused && question.fit.is_some()
    }

    /// Returns whether the fit answers this question with no need of a model.
    pub(crate) fn answers_alone(self, question: &Question) -> bool {
        self == Self::Alone && question.fit.is_some()
    }

    /// Returns the fit's answer, if it uses these `scores`, whose errors have this `variance`.
    pub(crate) fn probs(
        self,
        question: &Question,
        scores: &[f32],
        variance: f32,
    ) -> Option<PerOption> {
        let Self::WithModel(scale) = self else { return None };
        let logits = question.fit.as_deref()?.iter().zip(question.legal.iter());
        let logits = logits.map(|(logit, option)| logit + scale * scores[option]).collect();
        Some(expected_softmax(logits, 2.0 * scale * scale * variance))
    }
}
