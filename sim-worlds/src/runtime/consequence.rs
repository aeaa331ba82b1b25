//! What follows from an option or an event: a row in the log, and effects.

use std::sync::Arc;

use sim_core::{Cause, Change, DecisionId, Event, EventKindId};

use crate::compile::compiler::Compiler;
use crate::config::values::{Code, Text};
use crate::expr::Expr;
use crate::expr::effect::{Effect, push};
use crate::expr::eval::{Fault, Scope};
use crate::expr::names::Context;

pub(super) struct Consequence {
    pub(super) event: EventKindId,
    amount: Option<Expr>,
    effects: Effects,
}

impl Consequence {
    pub(super) fn compile(
        compiler: &mut Compiler<'_>,
        name: &str,
        amount: &Option<Code>,
        effects: &[Text],
        context: Context,
    ) -> Self {
        let amount = amount.as_ref().map(|code| compiler.number(code, context | Context::DICE));
        let context = if amount.is_some() { context | Context::AMOUNT } else { context };
        let effects = Effects::compile(compiler, effects, context);
        let event = compiler.event_kind(name);
        if context.has(Context::OTHER) {
            compiler.events_with_targets.push(event);
        }
        Self { event, amount, effects }
    }

    pub(super) fn is_contested(&self) -> bool {
        self.effects.are_contested()
    }

    /// `quote` is what the model said, if it voiced the decision.
    pub(super) fn changes(
        &self,
        scope: &mut Scope<'_>,
        decision: Option<DecisionId>,
        quote: Option<&Arc<str>>,
        out: &mut Vec<Change>,
    ) -> Result<(), Fault> {
        let amount = self.amount.as_ref().map(|amount| amount.value(scope)).transpose()?;
        scope.amount = amount.unwrap_or(scope.amount);
        let (kind, actor, target) = (self.event, scope.me, scope.other);
        push(out, || Change::Event(Event { kind, actor, target, amount, decision }));
        self.effects.changes(scope, Cause { event: kind, decision }, quote, out)
    }
}

pub(super) struct Effects(pub(super) Vec<Effect>);

impl Effects {
    pub(super) fn are_contested(&self) -> bool {
        self.0.iter().any(Effect::is_contested)
    }

    pub(super) fn always_pay_amount(&self) -> bool {
        self.0.iter().any(Effect::always_pays_amount)
    }

    pub(super) fn compile(compiler: &mut Compiler<'_>, effects: &[Text], context: Context) -> Self {
        Self(compiler.effects(effects, context | Context::DICE))
    }

    #[inline(always)]
    pub(super) fn changes(
        &self,
        scope: &mut Scope<'_>,
        cause: Cause,
        quote: Option<&Arc<str>>,
        out: &mut Vec<Change>,
    ) -> Result<(), Fault> {
        for effect in &self.0 {
            effect.change(scope, cause, quote, out)?;
        }
        Ok(())
    }
}
