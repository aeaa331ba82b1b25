//! Compiles `[memory]`: the kinds of memory, and how many memories an agent keeps.

use sim_core::{MemoryKind, MemoryKindId};

use crate::compile::Compiler;
use crate::config::MemoryConfig;
use crate::expr::ExprContext;

const HALF_LIVES: std::ops::RangeInclusive<f64> = 0.01..=1e6;
/// The reason why a memory's text shows no number.
const NO_NUMBERS: &str =
    "a memory would show today's value for a past event; write a kind for each level that matters";

pub(crate) fn declare(compiler: &mut Compiler<'_>, memory: &MemoryConfig) {
    let capacity = compiler.count_or(&memory.capacity, 24, 1..=1000);
    compiler.catalog.memory_capacity = capacity as usize;
    compiler.catalog.recent_memories = compiler.count_or(&memory.recent, 0, 0..=capacity) as usize;
    let half_life = compiler.bounded_or(&memory.half_life, 7.0, HALF_LIVES);
    let kinds = compiler.entries(&memory.kinds);
    compiler.names.memories = kinds.iter().map(|(name, _)| name.get_ref().clone()).collect();
    for (name, kind) in kinds {
        let kind = MemoryKind {
            name: name.get_ref().clone(),
            text: compiler.sentence_without_numbers(&kind.text, ExprContext::OTHER, NO_NUMBERS),
            importance: compiler.bounded(&kind.importance, 0.0..=1.0) as f32,
            half_life: compiler.bounded_or(&kind.half_life, half_life, HALF_LIVES) as f32,
            valence: compiler.bounded_or(&kind.valence, 0.0, -1.0..=1.0) as f32,
            told_as: kind.told_as.as_ref().and_then(|name| compiler.memory_kind(name)),
            is_gossip: false,
        };
        compiler.catalog.memories.push(kind);
    }
    let memories = &mut compiler.catalog.memories;
    for told in memories.iter().filter_map(|kind| kind.told_as).collect::<Vec<_>>() {
        memories[told.index()].is_gossip = memories[told.index()].text.mentions_other();
    }
}

/// Lets a kind of memory be told after its subject has gone, as the news of a death is.
pub(crate) fn allow_posthumous(compiler: &mut Compiler<'_>, kind: MemoryKindId) {
    let memories = &mut compiler.catalog.memories;
    let mut next = Some(kind);
    for _ in 0..=memories.len() {
        let Some(kind) = next else { return };
        memories[kind.index()].is_gossip = false;
        next = memories[kind.index()].told_as;
    }
}
