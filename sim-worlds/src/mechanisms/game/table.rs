//! The state of the game at one table.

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
    /// The player in each seat.
    pub(super) players: Speakers,
    /// The role of each seat.
    pub(super) roles: SmallVec<[RoleId; 8]>,
    pub(super) is_over: bool,
    pub(super) talk: TableTalk,
    pub(super) evidence: Evidence,
}

/// The conversation at a table.
#[derive(Default)]
pub(super) struct TableTalk {
    /// The conversation's id, which is assigned at the first turn.
    pub(super) conversation: Option<ConversationId>,
    pub(super) turns: u32,
    /// The player who last took a turn, and the index of their move among all the world's moves.
    pub(super) last: Option<(AgentId, Option<u16>)>,
    pub(super) lines: Vec<(AgentId, Arc<str>)>,
    /// Whether a move that could have been spoken had no words.
    pub(super) has_gap: bool,
}

impl TableTalk {
    /// Returns the last `count` lines, or `None` if that leaves none.
    pub(super) fn latest(&self, count: usize) -> Option<Words> {
        let lines = &self.lines[self.lines.len().saturating_sub(count)..];
        (!lines.is_empty()).then(|| lines.into())
    }
}

impl GameTable {
    pub(super) fn seat(&self, seat: usize) -> Option<Seat> {
        Some(Seat { episode: self.episode, role: self.roles[seat] })
    }

    /// Returns the player in the seat after this one.
    pub(super) fn next(&self, seat: usize) -> AgentId {
        self.players[(seat + 1) % self.players.len()]
    }

    /// Returns each seat's number and scope, with the next player as the other.
    pub(super) fn scopes<'a>(
        &self,
        context: &'a EvalContext<'_>,
    ) -> impl Iterator<Item = (usize, Scope<'a>)> {
        let seats = self.players.iter().enumerate();
        seats.map(|(seat, &agent)| (seat, context.scope(agent).with(self.next(seat))))
    }
}
