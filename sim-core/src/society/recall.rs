//! Memory retrieval. A memory's score is its strength (importance, recency and certainty), times
//! its relevance to the moment, times its closeness to the person concerned.

use super::SocietyView;
use crate::components::memory::{Memory, Recalled};
use crate::ids::AgentId;

/// The context in which an agent recalls memories.
pub struct RecallQuery<'a> {
    pub now: u32,
    /// The person concerned. If there is one, only memories about them or linked to them are
    /// recalled.
    pub about: Option<AgentId>,
    /// The weight of a memory that the person concerned told, or that is about someone they have a
    /// tie to.
    pub linked: f32,
    /// The current topics, each with a relevance factor for every kind of memory. The largest
    /// factor counts.
    pub topics: &'a [&'a [f32]],
}

impl SocietyView<'_> {
    /// Returns up to `count` of an agent's memories, those with the highest scores, oldest first.
    pub fn recall(&self, agent: AgentId, query: &RecallQuery<'_>, count: usize) -> Recalled {
        let RecallQuery { now, about, linked, topics } = *query;
        let catalog = &**self.catalog;
        let memories = self.memories(agent);
        let relevance = |memory: &Memory| {
            let factors = topics.iter().map(|topic| topic[memory.kind.index()]);
            factors.fold(1.0, |most, factor| if factor > most { factor } else { most })
        };
        let score = |memory: &Memory| memory.strength(catalog, now) * relevance(memory);
        let Some(other) = about else { return memories.strongest(count, |_| true, score) };
        if linked == 0.0 {
            return memories.strongest(count, |memory| memory.about == about, score);
        }
        let known = self.network.known_to(other);
        let is_recalled = |memory: &Memory| {
            let third = memory.about.unwrap_or(other);
            memory.about.is_some() & ((third == other) | known.contains(third))
                | (memory.source() == about)
        };
        memories.strongest(count, is_recalled, |memory| {
            score(memory) * if memory.about == about { 1.0 } else { linked }
        })
    }
}
