//! Bounded memories: small typed records that are cheap to recall for everyone. An episode, a
//! belief and a lasting memory differ only in their kind and their detail.

use std::sync::Arc;

use bevy_ecs::component::Component;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::AgentComponent;
use crate::catalog::{Catalog, HistoryWindow};
use crate::ids::{AgentId, MemoryKindId};
use crate::sections::Saved;

/// The memories that come to mind at one moment, oldest first.
pub type Recalled = SmallVec<[Memory; 3]>;

#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    pub tick: u32,
    /// The memory's number among all that its owner has formed, from 0. `Memories::add` sets it.
    pub number: u32,
    pub kind: MemoryKindId,
    pub about: Option<AgentId>,
    /// The rarely used parts, which are kept apart so that most memories stay small.
    detail: Option<Arc<MemoryDetail>>,
    /// A copy of the detail's certainty, which recall reads of every memory.
    certainty: f32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemoryDetail {
    /// What was said, if the model voiced it.
    pub quote: Option<Arc<str>>,
    /// For a belief, the agent who told it and its certainty, from 0 to 1.
    pub hearsay: Option<(AgentId, f32)>,
    /// For a lasting memory, the numbers of the memories that it replaces.
    pub cites: Vec<u32>,
}

impl Memory {
    pub fn new(
        tick: u32,
        kind: MemoryKindId,
        about: Option<AgentId>,
        detail: MemoryDetail,
    ) -> Self {
        let certainty = detail.hearsay.map_or(1.0, |(_, certainty)| certainty);
        let detail = (detail != MemoryDetail::default()).then(|| Arc::new(detail));
        Self { tick, number: 0, kind, about, detail, certainty }
    }

    /// Returns whether the memory is of this kind, and about this person if one is given.
    #[inline]
    pub fn is(&self, kind: MemoryKindId, about: Option<AgentId>) -> bool {
        self.kind == kind && (about.is_none() || self.about == about)
    }

    pub fn quote(&self) -> Option<&Arc<str>> {
        self.detail.as_ref()?.quote.as_ref()
    }

    /// Returns the agent who told it, if the memory is a belief.
    #[inline]
    pub fn source(&self) -> Option<AgentId> {
        let (teller, _) = self.detail.as_ref()?.hearsay?;
        Some(teller)
    }

    /// Returns a belief's certainty, or 1 for any other memory.
    #[inline]
    pub fn certainty(&self) -> f32 {
        self.certainty
    }

    pub fn cites(&self) -> &[u32] {
        self.detail.as_ref().map_or(&[], |detail| &detail.cites)
    }

    /// Returns the memory's importance times its certainty, decayed by its age.
    #[inline]
    pub fn strength(&self, catalog: &Catalog, now: u32) -> f32 {
        let kind = &catalog.memories[self.kind.index()];
        let age = (now - self.tick) as f32;
        self.certainty() * kind.importance / (1.0 + age / kind.half_life)
    }
}

/// An agent's memories, oldest first. There is at most one of a kind about a person, so routine
/// cannot crowd out the rest.
#[derive(Component, Clone, Debug, Default, PartialEq)]
pub struct Memories {
    held: Vec<Memory>,
    /// The number of memories that the agent has ever formed.
    pub formed: u32,
    /// The latest memories as they were formed, with repeats. It holds only those that some
    /// question's history shows, so in most worlds it is empty.
    pub history: Vec<Memory>,
    /// The [`kind_bit`]s of the memories that are held. Most searches are for a kind that is not
    /// there, and so end without reading them.
    kinds: u64,
}

fn kind_bit(kind: MemoryKindId) -> u64 {
    1 << (kind.0 % 64)
}

fn kind_bits(memories: &[Memory]) -> u64 {
    memories.iter().fold(0, |bits, memory| bits | kind_bit(memory.kind))
}

impl Memories {
    pub(crate) const NONE: Self =
        Self { held: Vec::new(), formed: 0, history: Vec::new(), kinds: 0 };

    pub fn count(&self) -> usize {
        self.held.len()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &Memory> {
        self.held.iter()
    }

    #[inline]
    pub fn of_kind(&self, kind: MemoryKindId) -> impl Iterator<Item = &Memory> {
        let held = if self.kinds & kind_bit(kind) == 0 { &[] } else { &self.held[..] };
        held.iter().filter(move |memory| memory.kind == kind)
    }

    #[inline]
    pub fn about(&self, person: AgentId) -> impl Iterator<Item = &Memory> {
        self.iter().filter(move |memory| memory.about == Some(person))
    }

    /// Starts to load the memories into the processor's cache. Doing this for a batch of agents
    /// first lets the loads overlap, where recalling for one after another would wait for each.
    #[inline]
    pub fn prefetch(&self) {
        std::hint::black_box(self.held.chunks(2).fold(0, |all, pair| all ^ pair[0].tick));
    }

    /// Returns whether any memory is of this kind, and about this person if one is given.
    #[inline]
    pub fn has(&self, kind: MemoryKindId, about: Option<AgentId>) -> bool {
        self.of_kind(kind).any(|memory| memory.is(kind, about))
    }

    /// Adds a memory and returns it with its number. Returns `None` for a belief that the agent
    /// already holds at least as firmly. Past the capacity, the weakest memory that is not recent
    /// is forgotten.
    pub(crate) fn add(&mut self, catalog: &Catalog, memory: Memory) -> Option<Memory> {
        let is_same = |old: &Memory| (old.kind == memory.kind) & (old.about == memory.about);
        if memory.source().is_some()
            && self.iter().any(|old| is_same(old) && old.certainty() >= memory.certainty())
        {
            return None;
        }
        if let Some(repeated) = self.held.iter().position(is_same) {
            self.held.remove(repeated);
        }
        if let cites @ [_, ..] = memory.cites() {
            self.held.retain(|old| !cites.contains(&old.number));
        }
        let memory = Memory { number: self.formed, ..memory };
        self.formed = self.formed.wrapping_add(1);
        super::make_room(&mut self.held);
        self.held.push(memory.clone());
        // A lasting memory sums up earlier events, and is not a new one.
        if catalog.histories.iter().any(|window| window.includes(memory.kind))
            && memory.cites().is_empty()
        {
            self.history.push(memory.clone());
            self.trim_history(catalog);
        }
        if self.held.len() > catalog.memory_capacity {
            let older = &self.held[..self.held.len() - catalog.recent_memories];
            let strengths = older.iter().map(|old| old.strength(catalog, memory.tick));
            // As signed numbers, the keys put a strength of -0 first.
            if let Some(weakest) = strengths.enumerate().map(|entry| rank_key(entry) as i64).min() {
                self.held.remove(weakest as u32 as usize);
            }
        }
        self.kinds = kind_bits(&self.held);
        Some(memory)
    }

    /// Drops the memories and the events of a kind, or only those about `about` if that is given.
    pub(crate) fn forget(&mut self, kind: MemoryKindId, about: Option<AgentId>) {
        self.held.retain(|memory| !memory.is(kind, about));
        self.history.retain(|memory| !memory.is(kind, about));
        self.kinds = kind_bits(&self.held);
    }

    /// Drops the events that no question's history shows.
    pub(crate) fn trim_history(&mut self, catalog: &Catalog) {
        let mut counts = SmallVec::<[usize; 4]>::from_elem(0, catalog.histories.len());
        for index in (0..self.history.len()).rev() {
            let mut is_shown = false;
            for (window, count) in catalog.histories.iter().zip(&mut counts) {
                if window.includes(self.history[index].kind) {
                    *count += 1;
                    is_shown |= *count <= window.last;
                }
            }
            if !is_shown {
                self.history.remove(index);
            }
        }
    }

    /// Returns the latest events of a window, oldest first.
    pub fn latest(&self, window: &HistoryWindow) -> Recalled {
        let events = self.history.iter().rev().filter(|event| window.includes(event.kind));
        let mut latest: Recalled = events.take(window.last).cloned().collect();
        latest.reverse();
        latest
    }

    /// Returns up to `count` of the memories that are candidates, oldest first: those with the
    /// highest `score` above zero.
    #[inline]
    pub fn strongest(
        &self,
        count: usize,
        is_candidate: impl Fn(&Memory) -> bool,
        score: impl Fn(&Memory) -> f32,
    ) -> Recalled {
        /// Sorts a key into `best`, with no branch that the processor could mispredict.
        #[inline(always)]
        fn keep_highest(best: &mut [u64], mut key: u64) {
            for kept in best {
                [*kept, key] = [key.max(*kept), key.min(*kept)];
            }
        }
        // The usual few stay in registers.
        let mut three = [0; 3];
        let mut many = vec![0; if count > three.len() { count } else { 0 }];
        for (start, part) in (0..).step_by(64).zip(self.held.chunks(64)) {
            let marks = part.iter().rev().map(|memory| u64::from(is_candidate(memory)));
            let mut candidates = marks.fold(0, |bits, mark| bits << 1 | mark);
            while candidates != 0 {
                let at = candidates.trailing_zeros() as usize;
                candidates &= candidates - 1;
                let key = rank_key((start + at, score(&part[at]).max(0.0) + 0.0));
                keep_highest(&mut three, key);
                keep_highest(&mut many, key);
            }
        }
        let best = three.get_mut(..count).unwrap_or(&mut many);
        let found = best.iter().filter(|&key| key >> 32 > 0).count();
        let best = &mut best[..found];
        best.sort_unstable_by_key(|&key| key as u32);
        let mut recalled = Recalled::new();
        best.iter().for_each(|&key| recalled.push(self.held[key as u32 as usize].clone()));
        recalled
    }
}

/// Returns a number that sorts as a strength, which is not negative, and then as its index does.
#[inline(always)]
fn rank_key((index, strength): (usize, f32)) -> u64 {
    u64::from(strength.to_bits()) << 32 | index as u64
}

impl AgentComponent for Memories {}

impl Saved for Memories {
    const SECTION: &str = "memories";
    /// The number formed, the memories that are held, and the history.
    type Stored = (u32, Vec<StoredMemory>, Vec<StoredMemory>);

    fn store(&self) -> Self::Stored {
        let stored = |memories: &[Memory]| memories.iter().map(StoredMemory::of).collect();
        (self.formed, stored(&self.held), stored(&self.history))
    }

    fn load((formed, held, history): Self::Stored) -> Self {
        let live = |stored: Vec<StoredMemory>| stored.iter().map(StoredMemory::live).collect();
        let held: Vec<_> = live(held);
        Self { kinds: kind_bits(&held), held, formed, history: live(history) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredMemory {
    tick: u32,
    kind: u16,
    about: Option<u32>,
    number: u32,
    detail: Option<Box<StoredMemoryDetail>>,
}

#[derive(Serialize, Deserialize)]
struct StoredMemoryDetail {
    quote: Option<Arc<str>>,
    /// The teller of a belief, and its certainty.
    hearsay: Option<(u32, f32)>,
    cites: Vec<u32>,
}

impl StoredMemory {
    fn of(memory: &Memory) -> Self {
        let detail = memory.detail.as_ref().map(|detail| StoredMemoryDetail {
            quote: detail.quote.clone(),
            hearsay: detail.hearsay.map(|(teller, certainty)| (teller.0, certainty)),
            cites: detail.cites.clone(),
        });
        Self {
            tick: memory.tick,
            kind: memory.kind.0,
            about: memory.about.map(|agent| agent.0),
            number: memory.number,
            detail: detail.map(Box::new),
        }
    }

    fn live(&self) -> Memory {
        let detail = self.detail.as_ref().map(|detail| MemoryDetail {
            quote: detail.quote.clone(),
            hearsay: detail.hearsay.map(|(teller, certainty)| (AgentId(teller), certainty)),
            cites: detail.cites.clone(),
        });
        let about = self.about.map(AgentId);
        Memory {
            number: self.number,
            ..Memory::new(self.tick, MemoryKindId(self.kind), about, detail.unwrap_or_default())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MemoryKind, Template};

    const TRIVIAL: u16 = 0;
    const GRAVE: u16 = 1;

    fn memories_after(
        recent_memories: usize,
        history: impl IntoIterator<Item = (u32, u16, u32)>,
    ) -> (Catalog, Memories) {
        let kind = |importance| MemoryKind {
            name: String::new(),
            text: Template::default(),
            importance,
            half_life: 10.0,
            valence: 0.0,
            told_as: None,
            is_gossip: false,
        };
        let memories = vec![kind(0.1), kind(1.0)];
        let catalog =
            Catalog { memories, memory_capacity: 4, recent_memories, ..Catalog::default() };
        let mut memories = Memories::default();
        for (tick, kind, about) in history {
            let kind = MemoryKindId(kind);
            let about = Some(AgentId(about));
            memories.add(&catalog, Memory::new(tick, kind, about, MemoryDetail::default()));
        }
        (catalog, memories)
    }

    fn ticks<'a>(memories: impl Iterator<Item = &'a Memory>) -> Vec<u32> {
        memories.map(|memory| memory.tick).collect()
    }

    #[test]
    fn an_important_memory_outlasts_newer_trivia() {
        let trivia = (1..=20).map(|tick| (tick, TRIVIAL, tick));
        let (catalog, memories) = memories_after(0, [(0, GRAVE, 0)].into_iter().chain(trivia));
        assert_eq!(ticks(memories.iter()), [0, 18, 19, 20]);
        let strength = |memory: &Memory| memory.strength(&catalog, 20);
        assert_eq!(ticks(memories.strongest(2, |_| true, strength).iter()), [0, 20]);
        assert_eq!(
            ticks(memories.strongest(2, |_| true, |memory| f32::from(memory.tick == 19)).iter()),
            [19]
        );
        assert!(memories.strongest(0, |_| true, strength).is_empty());
    }

    #[test]
    fn the_latest_are_kept_however_faint() {
        let history = || (1..=6).map(|tick| (tick, if tick < 5 { GRAVE } else { TRIVIAL }, tick));
        for (recent, expected) in [(0, [1, 2, 3, 4]), (2, [3, 4, 5, 6])] {
            let (_, memories) = memories_after(recent, history());
            assert_eq!(ticks(memories.iter()), expected);
        }
    }

    #[test]
    fn a_history_keeps_repeats_and_only_what_its_windows_show() {
        let (mut catalog, mut memories) = memories_after(0, [(0, GRAVE, 7)]);
        assert!(memories.history.is_empty());
        catalog.histories = vec![
            HistoryWindow { last: 3, of: None },
            HistoryWindow { last: 2, of: Some(vec![MemoryKindId(GRAVE)]) },
        ];
        for tick in 1..=20 {
            let kind = MemoryKindId(if tick < 5 { GRAVE } else { TRIVIAL });
            memories.add(&catalog, Memory::new(tick, kind, None, MemoryDetail::default()));
        }
        assert_eq!(ticks(memories.history.iter()), [3, 4, 18, 19, 20]);
        assert_eq!(ticks(memories.latest(&catalog.histories[0]).iter()), [18, 19, 20]);
        assert_eq!(ticks(memories.latest(&catalog.histories[1]).iter()), [3, 4]);
        assert!(memories.has(MemoryKindId(TRIVIAL), None));
        memories.forget(MemoryKindId(TRIVIAL), None);
        assert!(!memories.has(MemoryKindId(TRIVIAL), None));
        assert!(Memories::load(memories.store()).has(MemoryKindId(GRAVE), Some(AgentId(7))));
        assert_eq!(ticks(memories.history.iter()), [3, 4]);
    }

    #[test]
    fn a_repeat_replaces_the_earlier_memory() {
        let (_, memories) = memories_after(0, [(1, TRIVIAL, 7), (2, GRAVE, 7), (3, TRIVIAL, 7)]);
        assert_eq!(ticks(memories.iter()), [2, 3]);
    }
}
