//! Puts the picks of a round into words, in a choice, a game, a claim or a feed.

use std::sync::Arc;

use sim_core::{ConversationId, LineRequest, Outcome, Tick, TickError, Utterance};

use super::question::QuestionBuilder;

/// The position of a pick in a conversation.
#[derive(Clone, Copy)]
pub(crate) struct ConversationTurn {
    pub(crate) conversation: ConversationId,
    pub(crate) number: u32,
    /// The largest number of turns that may follow this one.
    pub(crate) turns_left: u32,
    /// Whether the other person is a listener. Nobody hears a diary.
    pub(crate) is_heard: bool,
}

impl QuestionBuilder {
    /// Logs an utterance for each of the latest round's `outcomes` that has a turn in `turns`.
    /// Returns the model's words for each outcome, where there are any.
    pub(crate) fn speak(
        &self,
        tick: &mut Tick<'_>,
        round: u32,
        outcomes: &[Outcome],
        turns: &[Option<ConversationTurn>],
    ) -> Result<Vec<Option<Arc<str>>>, TickError> {
        let request = |(outcome, turn): (&Outcome, &Option<ConversationTurn>)| {
            let ConversationTurn { conversation, turns_left, .. } =
                turn.filter(|_| self.is_spoken(outcome))?;
            Some(LineRequest {
                decision: Some(outcome.decision),
                option: outcome.option,
                turns_left: if self.ends(outcome) { 0 } else { turns_left },
                ..LineRequest::new(outcome.agent, tick.situation(outcome)?.clone(), conversation)
            })
        };
        let spoken = if tick.may_speak() { outcomes } else { &[] };
        let requests: Vec<_> = spoken.iter().zip(turns).filter_map(request).collect();
        let mut lines = tick.speak(self.observation.id, round, &requests)?.into_iter();
        let log = |(outcome, turn): (&Outcome, &Option<ConversationTurn>)| {
            let ConversationTurn { conversation, number, is_heard, .. } = (*turn)?;
            let line = if self.is_spoken(outcome) { lines.next().flatten() } else { None };
            let text = line.as_ref().map(|line| line.text.clone());
            tick.log_utterance(Utterance {
                conversation,
                turn: number,
                speaker: Some(outcome.agent),
                listener: outcome.other.filter(|_| is_heard),
                question: self.observation.id,
                option: outcome.option,
                decision: Some(outcome.decision),
                line,
            });
            text
        };
        Ok(outcomes.iter().zip(turns).map(log).collect())
    }
}
