//! The mind that needs no model.

use rayon::prelude::*;
use sim_core::{Answer, Mind, MindError, PerOption, Question, Round, Source};

/// Answers in proportion to the weights that the world gives.
pub struct RulesMind;

impl RulesMind {
    pub(crate) fn answer(question: &Question) -> Answer {
        Answer { probs: normalised(question.weights.clone()), source: Source::Rules, call: None }
    }
}

impl Mind for RulesMind {
    fn choose(&mut self, _: Round<'_>, questions: &[Question]) -> Result<Vec<Answer>, MindError> {
        Ok(questions.par_iter().with_min_len(256).map(Self::answer).collect())
    }
}

pub(crate) fn normalised(mut weights: PerOption) -> PerOption {
    let total: f32 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    weights
}
