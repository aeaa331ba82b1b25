//! The results of an option or an event: a row in the log, and effects.

use std::sync::Arc;

use sim_core::{AgentId, Cause, Change, DecisionId, Edit, Event, EventKindId, StatId};

use crate::compile::Compiler;
use crate::config::{Code, Text};
use crate::expr::{Effect, EvalError, Expr, ExprContext, Scope, push};

/// An event to log, with its optional amount and its effects.
pub(crate) struct Consequence {
    pub(crate) event: EventKindId,
    amount: Option<Expr>,
    effects: Effects,
}

impl Consequence {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        name: &str,
        amount: &Option<Code>,
        effects: &[Text],
        context: ExprContext,
    ) -> Self {
        let amount =
            amount.as_ref().map(|code| compiler.number(code, context | ExprContext::RANDOM));
        let context = if amount.is_some() { context | ExprContext::AMOUNT } else { context };
        let effects = Effects::compile(compiler, effects, context);
        let event = compiler.event_kind(name);
        if context.has(ExprContext::OTHER) {
            compiler.events_with_targets.push(event);
        }
        Self { event, amount, effects }
    }

    pub(crate) fn is_contested(&self) -> bool {
        self.effects.are_contested()
    }

    /// Pushes the event and then its effects' changes. `quote` is what the model said, if it put
    /// the decision into words.
    pub(crate) fn changes(
        &self,
        scope: &mut Scope<'_>,
        decision: Option<DecisionId>,
        quote: Option<&Arc<str>>,
        out: &mut Vec<Change>,
    ) -> Result<(), EvalError> {
        let amount = self.amount.as_ref().map(|amount| amount.value(scope)).transpose()?;
        scope.amount = amount.unwrap_or(scope.amount);
        let kind = self.event;
        let actor = scope.me;
        let target = scope.other;
        push(out, || Change::Event(Event { kind, actor, target, amount, decision }));
        self.effects.changes(scope, Cause { event: kind, decision }, quote, out)
    }
}

/// A list of compiled effects, which apply in order.
pub(crate) struct Effects(pub(crate) Vec<Effect>);

impl Effects {
    /// Returns whether the result can depend on which agent's effects are applied first.
    pub(crate) fn are_contested(&self) -> bool {
        self.0.iter().any(Effect::is_contested)
    }

    /// Returns whether any effect unconditionally moves `amount` as money.
    pub(crate) fn always_pay_amount(&self) -> bool {
        self.0.iter().any(Effect::always_pays_amount)
    }

    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        effects: &[Text],
        context: ExprContext,
    ) -> Self {
        Self(compiler.effects(effects, context | ExprContext::RANDOM))
    }

    #[inline(always)]
    pub(crate) fn changes(
        &self,
        scope: &mut Scope<'_>,
        cause: Cause,
        quote: Option<&Arc<str>>,
        out: &mut Vec<Change>,
    ) -> Result<(), EvalError> {
        for effect in &self.0 {
            effect.change(scope, cause, quote, out)?;
        }
        Ok(())
    }
}

/// Returns the change that sets one of an agent's stats or notes.
pub(crate) fn set_stat(agent: AgentId, stat: StatId, value: f64) -> Change {
    Change::Stat { agent, stat, edit: Edit::Set(value) }
}
