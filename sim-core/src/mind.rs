//! The interface between the world and whatever answers its questions.

use crate::components::persona::Personas;
use crate::ids::{DecisionId, MindId, QuestionId};
use crate::log::Call;
use crate::question::{Answer, Line, LineRequest, Question};
use crate::society::SocietyView;

/// Why a mind could not answer. It stops the tick: a failure is never a decision.
pub type MindError = Box<dyn std::error::Error + Send + Sync>;

/// Questions of one kind that are asked at the same moment.
pub struct Round<'a> {
    pub kind: QuestionId,
    pub tick: u32,
    /// The round's number among those of this kind within the tick, such as a conversation's turn.
    pub number: u32,
    /// The decision that a round of choices starts at. The others follow in order.
    pub first_decision: DecisionId,
    /// Each question's index in the whole round, if the mind is given only some of the questions.
    pub places: Option<&'a [usize]>,
    /// The mind that each question of the whole round is for. The list is empty in a world with no
    /// groups.
    pub minds: &'a [MindId],
    pub people: &'a dyn Personas,
    /// The society, which is only for showing an external program its own agents' stats.
    pub society: &'a SocietyView<'a>,
    /// The log in which a mind records its calls to a model.
    pub calls: &'a mut Vec<Call>,
}

impl Round<'_> {
    /// Returns the id of the decision that the question at this index will become.
    pub fn decision(&self, index: usize) -> DecisionId {
        DecisionId(self.first_decision.0 + self.place(index) as u64)
    }

    /// Returns the mind that the question at this index is for.
    pub fn mind(&self, index: usize) -> MindId {
        self.minds.get(self.place(index)).copied().unwrap_or_default()
    }

    fn place(&self, index: usize) -> usize {
        self.places.map_or(index, |places| places[index])
    }

    /// Returns the same round, for another mind to answer the questions at these `places`. `None`
    /// stands for all of the questions.
    pub fn part<'b>(&'b mut self, places: Option<&'b [usize]>) -> Round<'b> {
        let Self { kind, tick, number, first_decision, minds, people, society, .. } = *self;
        Round {
            kind,
            tick,
            number,
            first_decision,
            places,
            minds,
            people,
            society,
            calls: self.calls,
        }
    }
}

/// Anything that answers questions, a whole round at a time.
pub trait Mind: Send {
    /// Returns one answer for each question, in order.
    fn choose(
        &mut self,
        round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError>;

    /// Returns false if [`speak`](Self::speak) never gives any words, which saves making requests.
    fn may_speak(&self) -> bool {
        true
    }

    /// Returns true in a pilot run, where the world's examples stand in for a model's words.
    fn is_pilot(&self) -> bool {
        false
    }

    /// Returns one entry for each request, in order. `None` leaves the move unvoiced.
    fn speak(
        &mut self,
        _round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        Ok(vec![None; requests.len()])
    }
}
