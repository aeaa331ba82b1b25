//! Which memories come to mind: by importance, recency and certainty, times their relevance to the
//! moment, times how close they are to the person concerned.

use smallvec::SmallVec;

use super::SocietyView;
use crate::components::memory::{Memories, Memory};
use crate::ids::AgentId;

pub type Recalled = SmallVec<[Memory; 3]>;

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

impl Memories {
    /// The `count` with the highest `score` above zero, oldest first.
    pub fn strongest(&self, count: usize, score: impl Fn(&Memory) -> f32) -> Recalled {
        if count == 0 {
            return Recalled::new();
        }
        let mut best = SmallVec::<[(f32, usize); 8]>::new();
        // Once `best` is full, what is weaker than all of it needs no place found.
        let mut weakest = 0.0;
        // The newest first, since they are likely to be the strongest.
        for (index, memory) in self.held.iter().enumerate().rev() {
            let score = score(memory);
            if score > weakest {
                best.truncate(count - 1);
                best.insert(best.partition_point(|&(other, _)| other >= score), (score, index));
                weakest = best.get(count - 1).map_or(weakest, |last| last.0);
            }
        }
        best.sort_unstable_by_key(|&(_, index)| index);
        best.iter().map(|&(_, index)| self.held[index].clone()).collect()
    }
}
