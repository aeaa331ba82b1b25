//! The seam between the world and whoever answers it.

use crate::{Answer, Call, DecisionId, Line, LineRequest, People, Question, QuestionId};

/// Why a mind could not answer. It stops the tick: a failure is never a decision.
pub type MindError = Box<dyn std::error::Error + Send + Sync>;

/// Questions of one kind that are asked at the same moment.
pub struct Round<'a> {
    pub kind: QuestionId,
    pub tick: u32,
    /// Counts the rounds of this kind within the tick, such as the turns of a conversation.
    pub number: u32,
    /// The decision that a round of choices starts at. The others follow in order.
    pub first_decision: DecisionId,
    pub people: &'a dyn People,
    /// Where a mind records what it asks of a model.
    pub calls: &'a mut Vec<Call>,
}

pub trait Mind: Send {
    /// One answer for each question, in order.
    fn choose(
        &mut self,
        round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError>;

    /// One entry for each request, in order. `None` leaves the move unvoiced.
    fn speak(
        &mut self,
        _round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        Ok(vec![None; requests.len()])
    }
}
