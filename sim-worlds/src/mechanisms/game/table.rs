//! One table's game, as far as it has gone.

use std::sync::Arc;

use sim_core::{AgentId, ConversationId, EpisodeId, RoleId, Seat, Words};
use smallvec::SmallVec;

use super::evidence::Evidence;
use crate::expr::Scope;
use crate::mechanisms::conversation::Speakers;
use crate::runtime::EvalContext;

#[derive(Default)]
pub(super) struct GameTable {
    pub(super) episode: EpisodeId,
    /// These two are by seat.
    pub(super) players: Speakers,
    pub(super) roles: SmallVec<[RoleId; 8]>,
    pub(super) is_over: bool,
    pub(super) talk: TableTalk,
    pub(super) evidence: Evidence,
}

#[derive(Default)]
pub(super) struct TableTalk {
    /// Once there has been a turn.
    pub(super) conversation: Option<ConversationId>,
    pub(super) turns: u32,
    /// Who last took a turn, and their move among all the world's.
    pub(super) last: Option<(AgentId, Option<usize>)>,
    pub(super) lines: Vec<(AgentId, Arc<str>)>,
    /// Whether a move that could have had words had none.
    pub(super) has_gap: bool,
}

impl TableTalk {
    pub(super) fn latest(&self, count: usize) -> Option<Words> {
        let lines = &self.lines[self.lines.len().saturating_sub(count)..];
        (!lines.is_empty()).then(|| lines.into())
    }
}

impl GameTable {
    pub(super) fn seat(&self, seat: usize) -> Option<Seat> {
        Some(Seat { episode: self.episode, role: self.roles[seat] })
    }

    pub(super) fn next(&self, seat: usize) -> AgentId {
        self.players[(seat + 1) % self.players.len()]
    }

    /// Each seat's number and scope, with the next player as the other.
    pub(super) fn scopes<'a>(
        &self,
        moment: &'a EvalContext<'_>,
    ) -> impl Iterator<Item = (usize, Scope<'a>)> {
        let seats = self.players.iter().enumerate();
        seats.map(|(seat, &agent)| (seat, moment.scope(agent).with(self.next(seat))))
    }
}
