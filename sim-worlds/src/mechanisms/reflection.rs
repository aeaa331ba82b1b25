//! A memory's `folds`: at regular intervals, old memories become one lasting memory that cites
//! them.

use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{
    AgentId, Change, Changes, EngineBuilder, Memory, MemoryDetail, MemoryKindId, Plugin, Tick,
    TickError, tick_system,
};
use smallvec::SmallVec;

use crate::compile::Compiler;
use crate::config::MemoryConfig;
use crate::runtime::{Phase, Recurrence, parallel_parts};

pub(crate) struct Reflection {
    every: u32,
    /// The rule that folds each kind of memory, indexed by kind. A lasting kind folds into itself.
    rules: Vec<Option<ReflectionRule>>,
}

#[derive(Clone, Copy)]
struct ReflectionRule {
    lasting: MemoryKindId,
    /// The number of memories that are needed to make a lasting one.
    min_parts: usize,
    /// Whether there is one lasting memory for each other person, rather than one in all.
    is_personal: bool,
}

impl Reflection {
    /// Returns `None` if no kind of memory has `folds`.
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &MemoryConfig) -> Option<Self> {
        let mut rules = vec![None; compiler.catalog.memories.len()];
        for (id, kind) in config.kinds.values().enumerate().take(rules.len()) {
            let Some(first) = kind.folds.first() else {
                if let Some(min_parts) = &kind.folds_at {
                    compiler.diagnostics.error(min_parts.span(), "this needs `folds`");
                }
                continue;
            };
            let rule = ReflectionRule {
                lasting: id.into(),
                min_parts: compiler.count_or(&kind.folds_at, 2, 1..=1000) as usize,
                is_personal: compiler.catalog.memories[id].text.mentions_other(),
            };
            let parts: Vec<_> = kind
                .folds
                .iter()
                .filter_map(|name| Some((compiler.memory_kind(name)?, name)))
                .collect();
            for (part, name) in parts.into_iter().chain([(rule.lasting, first)]) {
                let is_belief =
                    compiler.catalog.memories.iter().any(|kind| kind.told_as == Some(part));
                compiler.diagnostics.require(
                    !is_belief,
                    name.span(),
                    "a belief cannot be folded into a lasting memory, since that would make it certain",
                );
                let is_free = rules[part.index()].replace(rule).is_none();
                let message = "a kind of memory can be folded into only one other, and a lasting one into none";
                compiler.diagnostics.require(is_free, name.span(), message);
            }
        }
        let every = compiler.count_or(&config.reflect_every, 28, 1..=u32::MAX);
        let is_used = rules.iter().any(Option::is_some);
        let has_no_folds = config.kinds.values().all(|kind| kind.folds.is_empty());
        compiler.refuse_unused(&config.reflect_every, has_no_folds, "a kind that `folds`");
        is_used.then_some(Self { every, rules })
    }
}

impl Plugin for Reflection {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        let system = tick_system("memory", &self, Self::run);
        engine.add_system(
            Phase::Upkeep,
            system.run_if(Recurrence::multiples_of(self.every).is_due()),
        );
    }
}

impl Reflection {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let now = tick.now();
        let part = |memory: &Memory| {
            let rule =
                self.rules[memory.kind.index()].filter(|_| now - memory.tick >= self.every)?;
            let about: Option<AgentId> = if rule.is_personal { Some(memory.about?) } else { None };
            Some(((rule.lasting, about), memory.number, rule.min_parts, memory.kind))
        };
        let society = tick.society();
        let living = society.living();
        let changes = parallel_parts(living.len(), |index, out: &mut Changes| {
            let agent = living[index];
            let mut parts: SmallVec<[_; 32]> =
                society.memories(agent).iter().filter_map(part).collect();
            parts.sort_unstable();
            for parts in parts.chunk_by(|(a, ..), (b, ..)| a == b) {
                let ((lasting, about), _, min_parts, _) = parts[0];
                if parts.len() >= min_parts && parts.iter().any(|&(.., kind)| kind != lasting) {
                    let detail = MemoryDetail {
                        cites: parts.iter().map(|&(_, number, ..)| number).collect(),
                        ..MemoryDetail::default()
                    };
                    out.push(Change::Remember {
                        agent,
                        memory: Memory::new(now, lasting, about, detail),
                    });
                }
            }
            Ok(())
        })?;
        tick.apply_lists(&changes);
        Ok(())
    }
}
