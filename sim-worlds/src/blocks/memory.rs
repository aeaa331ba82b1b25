//! `[memory]`: the kinds of memory, and how many are kept.

use sim_core::MemoryKind;

use crate::compile::Compiler;
use crate::expr::Context;
use crate::file;

pub(crate) fn declare(compiler: &mut Compiler<'_>, memory: &file::Memory) {
    compiler.catalog.memory_capacity = compiler.count_or(&memory.capacity, 24, 1..=1000) as usize;
    compiler.catalog.memory_half_life =
        compiler.bounded_or(&memory.half_life, 7.0, 0.01..=1e6) as f32;
    for (name, kind) in compiler.entries(&memory.kinds) {
        let name = name.get_ref().clone();
        let text = compiler.sentence(&kind.text, Context::OTHER);
        let importance = compiler.bounded(&kind.importance, 0.0..=1.0) as f32;
        compiler.names.memories.push(name.clone());
        compiler.catalog.memories.push(MemoryKind { name, text, importance });
    }
}
