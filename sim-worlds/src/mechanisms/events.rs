//! `[events]`: things that happen to people, by the calendar, by chance, or after another event.

use std::collections::BTreeMap;

use sim_core::{AgentId, EngineEvent, Event, EventKindId, Mechanism, RngDomain, Tick, TickError};

use crate::compile::Compiler;
use crate::config::{CompanionKind, EventConfig, EventSide, Spanned, Text};
use crate::expr::{Expr, ExprContext, Scope};
use crate::runtime::{Consequence, EvalContext, Schedule, companions, gather};

pub(crate) struct EventRule {
    purpose: RngDomain,
    schedule: Schedule,
    company: Option<CompanionKind>,
    after: Option<(EventKindId, Option<EventSide>)>,
    when: Expr,
    consequence: Consequence,
}

impl EventRule {
    /// One that follows another event must be compiled after it.
    pub(crate) fn compile(compiler: &mut Compiler<'_>, name: &Text, event: &EventConfig) -> Self {
        let EventConfig { when, every, on, with, after, befalls, amount, effects } = event;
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
        let after = after.as_ref().and_then(|after| {
            context = context | ExprContext::AMOUNT;
            let kind = compiler.find("earlier event", after, |its| {
                its.events.iter().map(String::as_str).collect()
            })?;
            let (kind, name) = (EventKindId::from(kind), after.get_ref());
            let is_last = [EngineEvent::Death, EngineEvent::Departure].map(Into::into).contains(&kind);
            let message = format!("nothing befalls anyone after their `{name}`; for those who stay, there is `bereaved`");
            compiler.diagnostics.require(!is_last, after.span(), message);
            if let Some(side) = befalls {
                let has_target = compiler.events_with_targets.contains(&kind);
                compiler.diagnostics.require(has_target, side.span(), format!("`{name}` has no target; leave this out"));
            }
            Some((kind, befalls.as_ref().map(|side| *side.get_ref())))
        });
        Self {
            purpose: RngDomain::new("event").and(name.get_ref()),
            schedule: Schedule::compile(compiler, every, on),
            company: companions::compile(compiler, with),
            after,
            when: compiler.when(when, context | ExprContext::DICE),
            consequence: Consequence::compile(compiler, name.get_ref(), amount, effects, context),
        }
    }
}

impl Mechanism for EventRule {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        if !self.schedule.is_due(tick.now()) {
            return Ok(());
        }
        let moment = EvalContext::of(tick, self.purpose);
        let happen = |scope: &mut Scope<'_>, decision, out: &mut _| match self.when.holds(scope)? {
            true => self.consequence.changes(scope, decision, None, out),
            false => Ok(()),
        };
        let changes = if let Some((kind, side)) = self.after {
            let causes = tick.events().iter().filter(|event| event.kind == kind);
            let mut befallen: Vec<_> = causes.flat_map(|event| befallen(event, side)).collect();
            befallen.retain(|(_, agent, _)| !moment.society.life(*agent).is_gone);
            let numbers = repeats(befallen.iter().map(|it| (it.1, it.2)));
            gather(befallen.len(), |index, out| {
                let ((cause, agent, other), moment) =
                    (befallen[index], moment.round(numbers[index]));
                let mut scope = other.into_iter().fold(moment.scope(agent), Scope::with);
                scope.amount = cause.amount.unwrap_or(0.0);
                happen(&mut scope, cause.decision, out)
            })
        } else {
            let rng_key = tick.rng_key(self.purpose.and("with"));
            moment.for_everyone_with(self.company, rng_key, |scope, out| happen(scope, None, out))
        }?;
        let changes = moment.fairly(self.consequence.is_contested(), changes);
        tick.apply(changes);
        Ok(())
    }
}

/// Each one that it befalls, and the other person.
fn befallen(
    event: &Event,
    side: Option<EventSide>,
) -> impl Iterator<Item = (&Event, AgentId, Option<AgentId>)> {
    let alone = side.is_none().then_some((event, event.actor, None));
    let with = |unless: EventSide| event.target.filter(|_| side.is_some_and(|side| side != unless));
    let actor = with(EventSide::Target).map(|target| (event, event.actor, Some(target)));
    let target = with(EventSide::Actor).map(|target| (event, target, Some(event.actor)));
    alone.into_iter().chain(actor).chain(target)
}

/// For each of these people, how often the same came before. So each time has dice of its own.
pub(crate) fn repeats(people: impl Iterator<Item = (AgentId, Option<AgentId>)>) -> Vec<u32> {
    let mut counts = BTreeMap::new();
    people.map(|it| *counts.entry(it).and_modify(|count| *count += 1).or_insert(0)).collect()
}
