//! A memory's `folds`: now and then, old episodes become one lasting memory that cites them.

use sim_core::{
    AgentId, Change, Mechanism, Memory, MemoryDetail, MemoryKindId, RngDomain, Tick, TickError,
};
use smallvec::SmallVec;

use crate::compile::Compiler;
use crate::config::MemoryConfig;
use crate::runtime::EvalContext;

pub(crate) struct Reflection {
    every: u32,
    /// For each kind of memory, the lasting kind that it is a part of. A lasting one is part of itself.
    into: Vec<Option<ReflectionRule>>,
}

#[derive(Clone, Copy)]
struct ReflectionRule {
    lasting: MemoryKindId,
    needs: usize,
    /// Whether there is one for each person, rather than one in all.
    is_personal: bool,
}

impl Reflection {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, file: &MemoryConfig) -> Option<Self> {
        let mut into = vec![None; compiler.catalog.memories.len()];
        for (id, kind) in file.kinds.values().enumerate().take(into.len()) {
            let Some(first) = kind.folds.first() else {
                if let Some(needs) = &kind.folds_at {
                    compiler.diagnostics.error(needs.span(), "this needs `folds`");
                }
                continue;
            };
            let fold = ReflectionRule {
                lasting: id.into(),
                needs: compiler.count_or(&kind.folds_at, 2, 1..=1000) as usize,
                is_personal: compiler.catalog.memories[id].text.mentions_other(),
            };
            let parts: Vec<_> = kind
                .folds
                .iter()
                .filter_map(|name| Some((compiler.memory_kind(name)?, name)))
                .collect();
            for (part, name) in parts.into_iter().chain([(fold.lasting, first)]) {
                let is_belief =
                    compiler.catalog.memories.iter().any(|kind| kind.told_as == Some(part));
                compiler.diagnostics.require(
                    !is_belief,
                    name.span(),
                    "a belief has no part in a lasting memory, which would make it certain",
                );
                let is_free = into[part.index()].replace(fold).is_none();
                let message = "a kind of memory can be folded into only one other, and a lasting one into none";
                compiler.diagnostics.require(is_free, name.span(), message);
            }
        }
        let every = compiler.count_or(&file.reflect_every, 28, 1..=u32::MAX);
        let is_used = into.iter().any(Option::is_some);
        let is_idle = file.kinds.values().all(|kind| kind.folds.is_empty());
        compiler.refuse_idle(&file.reflect_every, is_idle, "a kind that `folds`");
        is_used.then_some(Self { every, into })
    }
}

impl Mechanism for Reflection {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let now = tick.now();
        if !now.is_multiple_of(self.every) {
            return Ok(());
        }
        let part = |memory: &Memory| {
            let fold =
                self.into[memory.kind.index()].filter(|_| now - memory.tick >= self.every)?;
            let about: Option<AgentId> = if fold.is_personal { Some(memory.about?) } else { None };
            Some(((fold.lasting, about), memory.number, fold.needs, memory.kind))
        };
        let changes =
            EvalContext::of(tick, RngDomain::new("reflection")).for_everyone(|scope, out| {
                let mut parts: SmallVec<[_; 32]> =
                    scope.society.memories(scope.me).iter().filter_map(part).collect();
                parts.sort_unstable();
                for parts in parts.chunk_by(|a, b| a.0 == b.0) {
                    let ((lasting, about), _, needs, _) = parts[0];
                    if parts.len() >= needs && parts.iter().any(|part| part.3 != lasting) {
                        let detail = MemoryDetail {
                            cites: parts.iter().map(|part| part.1).collect(),
                            ..MemoryDetail::default()
                        };
                        out.push(Change::Remember {
                            agent: scope.me,
                            memory: Memory::new(now, lasting, about, detail),
                        });
                    }
                }
                Ok(())
            })?;
        tick.apply(changes);
        Ok(())
    }
}
