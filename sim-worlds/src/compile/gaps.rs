//! Refuses arithmetic on a gap (a missing value), unless a condition around it rules the gap out.

use sim_core::{Attribute, AttributeId, SlotField, SlotOwner, Template, TemplatePiece};

use super::compiler::{Compiler, GapScope};
use crate::config::{Span, Text};
use crate::expr::{Expr, ExprContext, GapFinder, PersonAttribute};

impl Compiler<'_> {
    /// Compiles keys that apply only where the condition `when` holds.
    pub(crate) fn guarded<T>(&mut self, when: &Expr, compile: impl FnOnce(&mut Self) -> T) -> T {
        let count = self.gaps.known.len();
        self.gaps.known.extend(when.guarded_attributes());
        let compiled = compile(self);
        self.gaps.known.truncate(count);
        compiled
    }

    /// Compiles keys that, if `applies`, are used before anyone is born or arrives.
    pub(crate) fn for_founders<T>(
        &mut self,
        applies: bool,
        compile: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let before = std::mem::replace(&mut self.gaps.is_for_founders, applies);
        let compiled = compile(self);
        self.gaps.is_for_founders = before;
        compiled
    }

    /// Reports the use of a gap that `find` finds, if there is one.
    pub(super) fn refuse_gap(
        &mut self,
        span: Span,
        find: impl FnOnce(&GapFinder<'_>) -> Option<PersonAttribute>,
    ) {
        let GapScope { founders_lack, is_for_founders, known } = &self.gaps;
        let has_gaps = &|id: AttributeId| match is_for_founders {
            true => founders_lack[id.index()],
            false => self.catalog.attributes[id.index()].has_gaps,
        };
        let Some((who, id)) = find(&GapFinder { has_gaps, known: known.clone() }) else { return };
        let name = &self.catalog.attributes[id.index()].name;
        let owner = if who == SlotOwner::Other { "other." } else { "" };
        let message = format!(
            "{}, and a gap is no number; test `known({owner}{name})` first, or {}",
            self.describe_gaps(id),
            fill_hint(name)
        );
        self.diagnostics.error(span, message);
    }

    /// Compiles a question or the start of its answer, whose last sentence no prompt can do without.
    pub(crate) fn needed_sentence(&mut self, text: &Text, context: ExprContext) -> Template {
        let mut template = self.request_sentence(text, context);
        for piece in template.last_sentence_mut() {
            if let TemplatePiece::Slot(who, SlotField::Attribute(id)) = *piece
                && let Attribute { name, has_gaps: true, .. } = &self.catalog.attributes[id.index()]
                && name != Attribute::PERSONA
                && !self.gaps.known.contains(&(who, id))
            {
                let message = format!(
                    "{}, and a prompt cannot do without this sentence; give `{name}` a sentence of its \
                     own before it, or {}",
                    self.describe_gaps(id),
                    fill_hint(name)
                );
                self.diagnostics.error(text.span(), message);
            }
        }
        template
    }

    /// Says who lacks an attribute that has gaps.
    pub(crate) fn describe_gaps(&self, id: AttributeId) -> String {
        let name = &self.catalog.attributes[id.index()].name;
        match self.gaps.founders_lack[id.index()] {
            true => format!("`{name}` has gaps"),
            false => format!("`{name}` is a gap for those who are born or arrive later"),
        }
    }
}

pub(crate) fn fill_hint(name: &str) -> String {
    format!("set `population.fill.{name}` to a constant, or to \"draw\" for another person's value")
}
