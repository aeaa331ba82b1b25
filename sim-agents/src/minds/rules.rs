//! The `rules` mind, which needs no model.

use rayon::prelude::*;
use sim_core::{Answer, Mind, MindError, Question, Round};

/// A mind that answers in proportion to the weights that the world gives.
pub struct RulesMind;

impl Mind for RulesMind {
    fn choose(&mut self, _: Round<'_>, questions: &[Question]) -> Result<Vec<Answer>, MindError> {
        Ok(questions.par_iter().with_min_len(256).map(Answer::by_rules).collect())
    }
}
