//! A memory's `folds`: at regular intervals, old memories become one lasting memory that cites
//! them.

use sim_core::{
    AgentId, Change, Mechanism, Memory, MemoryDetail, MemoryKindId, RngDomain, Tick, TickError,
};
use smallvec::SmallVec;

use crate::compile::Compiler;
use crate::config::MemoryConfig;
use crate::runtime::EvalContext;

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

impl Mechanism for Reflection {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let now = tick.now();
        if !now.is_multiple_of(self.every) {
            return Ok(());
        }
        let part = |memory: &Memory| {
            let rule =
                self.rules[memory.kind.index()].filter(|_| now - memory.tick >= self.every)?;
            let about: Option<AgentId> = if rule.is_personal { Some(memory.about?) } else { None };
            Some(((rule.lasting, about), memory.number, rule.min_parts, memory.kind))
        };
        let changes =
            EvalContext::new(tick, RngDomain::new("reflection")).for_everyone(|scope, out| {
                let mut parts: SmallVec<[_; 32]> =
                    scope.society.memories(scope.me).iter().filter_map(part).collect();
                parts.sort_unstable();
                for parts in parts.chunk_by(|(a, ..), (b, ..)| a == b) {
                    let ((lasting, about), _, min_parts, _) = parts[0];
                    if parts.len() >= min_parts && parts.iter().any(|&(.., kind)| kind != lasting) {
                        let detail = MemoryDetail {
                            cites: parts.iter().map(|&(_, number, ..)| number).collect(),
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
