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
        let is_linked = |memory: &Memory, other| {
            memory.source() == Some(other)
                || memory.about.is_some_and(|third| self.network.tie(other, third).is_some())
        };
        self.memories(agent).strongest(count, |memory| {
            let closeness = match about {
                Some(_) if memory.about == about => 1.0,
                Some(other) if linked > 0.0 && is_linked(memory, other) => linked,
                Some(_) => return 0.0,
                None => 1.0,
            };
            let relevance =
                topics.iter().map(|topic| topic[memory.kind.index()]).fold(1.0, f32::max);
            memory.strength(self.catalog, now) * relevance * closeness
        })
    }
}
