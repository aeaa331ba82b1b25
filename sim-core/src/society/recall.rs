//! Which memories come to mind: by importance, recency and certainty, times their relevance to the
//! moment, times how close they are to the person concerned.

use super::SocietyView;
use crate::components::memory::Memory;
use crate::components::memory::Recalled;
use crate::ids::AgentId;

/// What brings memories to mind.
pub struct RecallQuery<'a> {
    pub now: u32,
    /// With someone here, only memories about them or those linked to them come up.
    pub about: Option<AgentId>,
    /// The weight of a memory about someone that they have a tie to, or that they told.
    pub linked: f32,
    /// Each has a factor for every kind of memory. The largest counts.
    pub topics: &'a [&'a [f32]],
}

impl SocietyView<'_> {
    /// Up to `count` of an agent's memories, oldest first.
    pub fn recall(&self, agent: AgentId, reminder: &RecallQuery<'_>, count: usize) -> Recalled {
        let RecallQuery { now, about, linked, topics } = *reminder;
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
