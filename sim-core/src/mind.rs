//! The seam between the world and whoever answers it.

use crate::components::persona::Personas;
use crate::ids::{DecisionId, MindId, QuestionId};
use crate::log::Call;
use crate::question::{Answer, Line, LineRequest, Question};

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
    /// Where each question stands in the whole round, if a mind is given only some of them.
    pub places: Option<&'a [usize]>,
    /// Whose each question of the whole round is. It is empty in a world with no groups.
    pub minds: &'a [MindId],
    pub people: &'a dyn Personas,
    /// Where a mind records what it asks of a model.
    pub calls: &'a mut Vec<Call>,
}

impl Round<'_> {
    /// The decision that the question at this index will be.
    pub fn decision(&self, index: usize) -> DecisionId {
        DecisionId(self.first_decision.0 + self.place(index) as u64)
    }

    /// The mind that the question at this index is for.
    pub fn mind(&self, index: usize) -> MindId {
        self.minds.get(self.place(index)).copied().unwrap_or_default()
    }

    fn place(&self, index: usize) -> usize {
        self.places.map_or(index, |places| places[index])
    }

    /// The same round, for another mind to answer the questions at these `places`.
    pub fn part<'b>(&'b mut self, places: Option<&'b [usize]>) -> Round<'b> {
        let Self { kind, tick, number, first_decision, minds, people, .. } = *self;
        Round { kind, tick, number, first_decision, places, minds, people, calls: self.calls }
    }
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
