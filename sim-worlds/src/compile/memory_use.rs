//! Records which memories a world forms and which questions look for them, for the lints.

use sim_core::{Catalog, HistoryWindow, MemoryKindId, QuestionId};

use crate::config::Span;
use crate::expr::{Effect, ExprContext};

#[derive(Default)]
pub(crate) struct MemoryUse {
    /// An entry for each place that forms a memory, in the order of compiling.
    pub(crate) sources: Vec<MemorySource>,
    pub(crate) recalls: Vec<RecallUse>,
    pub(crate) histories: Vec<(Span, HistoryWindow)>,
    /// The questions whose other person has just been drawn at random from everyone.
    pub(crate) about_strangers: Vec<QuestionId>,
}

/// A place in the world that forms memories of one kind.
pub(crate) struct MemorySource {
    pub(crate) kind: MemoryKindId,
    pub(crate) is_about_person: bool,
}

/// A question's `recall`, if it is above 0.
pub(crate) struct RecallUse {
    pub(crate) question: QuestionId,
    pub(crate) span: Span,
    pub(crate) is_about_person: bool,
}

impl MemoryUse {
    /// Records any memory that an effect forms in this `context`.
    pub(super) fn add_effect(&mut self, catalog: &Catalog, effect: &Effect, context: ExprContext) {
        let told = effect.told().and_then(|kind| catalog.memories[kind.index()].told_as);
        let kind = effect.remembered().or(effect.persuaded()).or(told);
        let is_about_person = context.has(ExprContext::OTHER);
        self.sources.extend(kind.map(|kind| MemorySource { kind, is_about_person }));
    }
}
