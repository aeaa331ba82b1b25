//! The `rules` mind, which needs no model.

use sim_core::{Answer, Mind, MindError, Question, Round, parallel};

/// A mind that answers in proportion to the weights that the world gives.
pub struct RulesMind;

impl Mind for RulesMind {
    fn choose(&mut self, _: Round<'_>, questions: &[Question]) -> Result<Vec<Answer>, MindError> {
        Ok(parallel::collect(questions.len(), 256, |index| Answer::by_rules(&questions[index])))
    }

    fn may_speak(&self) -> bool {
        false
    }
}
