//! The results of an option or an event: a row in the log, and effects.

use std::sync::Arc;

use sim_core::{
    AgentId, Cause, Change, Changes, DecisionId, Edit, Event, EventKindId, MemoryKindId, StatId,
};

use super::eval_context::BATCHES_PER_TASK;
use crate::compile::Compiler;
use crate::config::{Code, Text};
use crate::expr::{BATCH, Effect, EffectValues, EvalError, Expr, ExprContext, Lanes, Scope};

/// An event to log, with its optional amount and its effects.
pub(crate) struct Consequence {
    pub(crate) event: EventKindId,
    amount: Option<Expr>,
    /// Whether there is an amount to log: that one, or one that the scope comes with.
    has_amount: bool,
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
        let has_amount = amount.is_some() || context.has(ExprContext::AMOUNT);
        let context = if amount.is_some() { context | ExprContext::AMOUNT } else { context };
        let effects = Effects::compile(compiler, effects, context);
        let event = compiler.event_kind(name);
        if context.has(ExprContext::OTHER) {
            compiler.events_with_targets.push(event);
        }
        Self { event, amount, has_amount, effects }
    }

    pub(crate) fn constant_amount(&self) -> Option<f64> {
        self.amount.as_ref()?.as_constant()
    }

    pub(crate) fn is_contested(&self) -> bool {
        self.effects.are_contested()
    }

    /// Returns the kinds of memory that the effects form.
    pub(crate) fn remembered(&self) -> impl Iterator<Item = MemoryKindId> {
        self.effects.0.iter().filter_map(Effect::remembered)
    }

    /// Evaluates the amount and the effects in these `lanes`.
    #[inline]
    pub(crate) fn evaluate<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        lanes: Lanes,
        values: &mut EffectValues<N>,
    ) -> Result<(), EvalError> {
        if let Some(amount) = &self.amount {
            let amounts = amount.values_in(scope, lanes)?;
            if lanes == scope.lanes {
                scope.amounts = amounts;
            } else {
                lanes.iter().for_each(|lane| scope.amounts[lane] = amounts[lane]);
            }
        }
        values.evaluate(&self.effects.0, scope, lanes)
    }

    #[inline(always)]
    fn event_in<const N: usize>(
        &self,
        scope: &Scope<'_, N>,
        lane: usize,
        decision: Option<DecisionId>,
    ) -> Event {
        Event {
            kind: self.event,
            actor: scope.agents[lane],
            target: scope.other_in(lane),
            amount: self.has_amount.then(|| scope.amounts[lane]),
            decision,
        }
    }

    /// Pushes the event of a lane that has been evaluated, and then its effects' changes. `quote`
    /// is what the model said, if it put the decision into words.
    #[inline(always)]
    pub(crate) fn push<const N: usize>(
        &self,
        scope: &Scope<'_, N>,
        lane: usize,
        values: &EffectValues<N>,
        decision: Option<DecisionId>,
        quote: Option<&Arc<str>>,
        out: &mut Changes,
    ) {
        out.log(self.event_in(scope, lane, decision));
        values.push(
            &self.effects.0,
            scope,
            lane,
            Cause { event: self.event, decision },
            quote,
            out,
        );
    }

    /// Pushes the event and the changes of each of these `lanes`.
    pub(crate) fn changes_in<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        lanes: Lanes,
        decision: Option<DecisionId>,
        quote: Option<&Arc<str>>,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        if !lanes.is_empty() {
            let values = &mut EffectValues::new();
            self.evaluate(scope, lanes, values)?;
            let count = lanes.len();
            // If a task's first batch is full, the rest are likely to be full too.
            let batches = if count == BATCH && !out.has_events() { BATCHES_PER_TASK } else { 1 };
            out.reserve(batches * count, batches * values.stat_count);
            if lanes == Lanes::up_to(count)
                && values.push_by_effect(&self.effects.0, scope, count, out)
            {
                out.log_all((0..count).map(|lane| self.event_in(scope, lane, decision)));
            } else {
                lanes.iter().for_each(|lane| self.push(scope, lane, values, decision, quote, out));
            }
        }
        Ok(())
    }

    /// Pushes the event and the changes of each of the scope's agents.
    pub(crate) fn changes<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        self.changes_in(scope, scope.lanes, None, None, out)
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

    /// Pushes the changes of each of the scope's agents.
    pub(crate) fn changes<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        cause: Cause,
        quote: Option<&Arc<str>>,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        let values = &mut EffectValues::new();
        values.evaluate(&self.0, scope, scope.lanes)?;
        scope.lanes.iter().for_each(|lane| values.push(&self.0, scope, lane, cause, quote, out));
        Ok(())
    }
}

/// Returns the change that sets one of an agent's stats or notes.
pub(crate) fn set_stat(agent: AgentId, stat: StatId, value: f64) -> Change {
    Change::Stat { agent, stat, edit: Edit::Set(value) }
}
