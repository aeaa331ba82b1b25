//! `[events]`: things happen to people on a schedule, by chance, or after another event.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{
    AgentId, Cause, Changes, DecisionId, EngineBuilder, Event, EventKindId, Plugin, RngDomain,
    Tick, TickError, tick_system,
};

use crate::compile::Compiler;
use crate::config::{EventConfig, EventSide, Spanned, Text};
use crate::decision::memory_kinds::allow_posthumous;
use crate::engine_event::EngineEvent;
use crate::expr::{EvalError, Expr, ExprContext, Scope};
use crate::runtime::audience::Audience;
use crate::runtime::companions::Companions;
use crate::runtime::{
    Consequence, Effects, EvalContext, Phase, Recurrence, companions, parallel_parts,
};

pub(crate) struct EventRule {
    name: String,
    domain: RngDomain,
    schedule: Recurrence,
    companions: Option<Companions>,
    /// The kind of event that this one follows, and the side of it that this one applies to.
    after: Option<(EventKindId, Option<EventSide>)>,
    when: Expr,
    consequence: Consequence,
    audience: Option<(Audience, Effects)>,
}

impl EventRule {
    /// Compiles an event. An event that follows another must be compiled after it.
    pub(crate) fn compile(compiler: &mut Compiler<'_>, name: &Text, event: &EventConfig) -> Self {
        let EventConfig {
            when,
            every,
            on,
            with,
            after,
            befalls,
            amount,
            effects,
            reaches,
            audience,
        } = event;
        let mut refuse = |is_wrong: bool, span: Option<_>, message: &str| {
            compiler.diagnostics.require(!is_wrong, span.unwrap_or(name.span()), message);
        };
        let is_timed = when.is_some() || every.is_some() || after.is_some();
        refuse(!is_timed, None, "an event needs `when`, `every` or `after`");
        refuse(
            befalls.is_some() && after.is_none(),
            befalls.as_ref().map(Spanned::span),
            "this needs `after`",
        );
        refuse(
            with.is_some() && after.is_some(),
            with.as_ref().map(Spanned::span),
            "with `after`, use `befalls`",
        );

        let mut context = ExprContext::STATE;
        if with.is_some() || befalls.is_some() {
            context = context | ExprContext::OTHER;
        }
        if after.is_some() {
            context = context | ExprContext::AMOUNT;
        }
        let after = after.as_ref().and_then(|after| compile_after(compiler, after, befalls));
        let when = compiler.condition_or_true(when, context | ExprContext::RANDOM);
        let consequence = compiler.guarded(&when, |compiler| {
            Consequence::compile(compiler, name.get_ref(), amount, effects, context)
        });
        let mut audience_context = context | ExprContext::OTHER;
        if amount.is_some() {
            audience_context = audience_context | ExprContext::AMOUNT;
        }
        let audience = Audience::compile(compiler, reaches, audience.first(), context)
            .map(|people| (people, Effects::compile(compiler, audience, audience_context)));
        let is_about_the_dead = [EngineEvent::Bereaved, EngineEvent::Inheritance].map(Into::into);
        if after.is_some_and(|(kind, _)| is_about_the_dead.contains(&kind)) {
            consequence.remembered().for_each(|kind| allow_posthumous(compiler, kind));
        }
        Self {
            name: format!("events.{name}"),
            domain: RngDomain::new("event").and(name.get_ref()),
            schedule: Recurrence::compile(compiler, every, on),
            companions: companions::compile(compiler, with),
            after,
            consequence,
            audience,
            when,
        }
    }
}

/// Finds the kind of event that `after` names, and checks that an event can follow it on `side`.
fn compile_after(
    compiler: &mut Compiler<'_>,
    after: &Text,
    side: &Option<Spanned<EventSide>>,
) -> Option<(EventKindId, Option<EventSide>)> {
    let index = compiler.find("earlier event", after, |catalog| {
        catalog.events.iter().map(String::as_str).collect()
    })?;
    let kind = EventKindId::from(index);
    let is_last = [EngineEvent::Death, EngineEvent::Departure].map(Into::into).contains(&kind);
    let message = format!(
        "no event applies to anyone after their `{after}`; for those who stay, there is `bereaved`"
    );
    compiler.diagnostics.require(!is_last, after.span(), message);
    if let Some(side) = side {
        let has_target = compiler.events_with_targets.contains(&kind);
        let message = format!("`{after}` has no target; leave this out");
        compiler.diagnostics.require(has_target, side.span(), message);
    }
    Some((kind, side.as_ref().map(|side| *side.get_ref())))
}

impl Plugin for EventRule {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        let (phase, run): (_, fn(&Self, &mut Tick<'_>) -> _) = match self.after {
            Some(_) => (Phase::FollowUps, Self::follow),
            None => (Phase::Events, Self::run),
        };
        engine
            .add_system(phase, tick_system(&self.name, &self, run).run_if(self.schedule.is_due()));
    }
}

impl EventRule {
    /// Applies the event to everyone for whom its condition holds.
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let context = EvalContext::new(tick, self.domain);
        let mut agents = Cow::Borrowed(context.society.living());
        if self.is_contested() {
            context.sort_fairly(true, agents.to_mut(), |&agent| agent);
        }
        let rng_key = tick.rng_key(self.domain.and("with"));
        let changes =
            context.for_batches_with(&agents, self.companions, rng_key, |scope, out| {
                self.changes(scope, None, out)
            })?;
        tick.apply_lists(&changes);
        Ok(())
    }

    /// Applies the event to the people of each event in this tick that it comes `after`.
    fn follow(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let Some((kind, side)) = self.after else { return Ok(()) };
        let causes = tick.events_of(kind);
        if causes.is_empty() {
            return Ok(());
        }
        let context = EvalContext::new(tick, self.domain);
        let mut affected: Vec<_> =
            causes.iter().flat_map(|event| affected_agents(event, side)).collect();
        affected.retain(|(_, agent, _)| !context.society.is_gone(*agent));
        let rounds = repeat_numbers(affected.iter().map(|&(_, agent, other)| (agent, other)));
        let order = context.fair_order(self.is_contested(), &affected, |&(_, agent, _)| agent);
        let changes = parallel_parts(order.len(), |at, out| {
            let (cause, agent, other) = affected[order[at]];
            let context = context.round(rounds[order[at]]);
            let mut scope = other.into_iter().fold(context.scope(agent), Scope::with);
            scope.amounts = [cause.amount.unwrap_or(0.0)];
            self.changes(&mut scope, cause.decision, out)
        })?;
        tick.apply_lists(&changes);
        Ok(())
    }

    fn changes<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        decision: Option<DecisionId>,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        let holding = self.when.holds_in(scope, scope.lanes)?;
        self.consequence.changes_in(scope, holding, decision, None, out)?;
        let Some((people, effects)) = &self.audience else { return Ok(()) };
        let cause = Cause { event: self.consequence.event, decision };
        holding
            .iter()
            .try_for_each(|lane| people.changes(effects, &scope.lane(lane), cause, None, out))
    }

    fn is_contested(&self) -> bool {
        self.consequence.is_contested()
            || self.audience.as_ref().is_some_and(|(_, effects)| effects.are_contested())
    }
}

/// Returns each agent of `event` that a following event applies to, with the other person.
fn affected_agents(
    event: &Event,
    side: Option<EventSide>,
) -> impl Iterator<Item = (&Event, AgentId, Option<AgentId>)> {
    let alone = side.is_none().then_some((event, event.actor, None));
    let with = |unless: EventSide| event.target.filter(|_| side.is_some_and(|side| side != unless));
    let actor = with(EventSide::Target).map(|target| (event, event.actor, Some(target)));
    let target = with(EventSide::Actor).map(|target| (event, target, Some(event.actor)));
    alone.into_iter().chain(actor).chain(target)
}

/// Returns, for each pair of people, how many times the same pair came before. Using that as the
/// round gives each repeat its own random draws.
pub(crate) fn repeat_numbers(people: impl Iterator<Item = (AgentId, Option<AgentId>)>) -> Vec<u32> {
    let mut counts = BTreeMap::new();
    people.map(|pair| *counts.entry(pair).and_modify(|count| *count += 1).or_insert(0)).collect()
}
