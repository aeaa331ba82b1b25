//! `[mechanisms]`: a user's program adds rules of its own.
//!
//! Each rule is a function from the numbers that the world gives it to events, whose effects the
//! world states. So it has no state to save, and cannot put a society out of its bounds.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use bevy_ecs::schedule::IntoScheduleConfigs;
use rand::RngExt;
use sim_core::{
    AgentId, Cause, Change, Changes, EngineBuilder, Event, EventKindId, Plugin, RngDomain, Tick,
    TickError, tick_system,
};

use super::events::repeat_numbers;
use crate::compile::Compiler;
use crate::config::{CustomEventConfig, CustomMechanismConfig, Text};
use crate::expr::{Expr, ExprContext, Scope};
use crate::runtime::{Effects, EvalContext, Phase, Recurrence, parallel_parts};

/// The reason why a mechanism or a mind cannot go on. It stops the run, which keeps its finished
/// ticks.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

type CustomRule = dyn Fn(&CustomTick<'_>) -> Result<Vec<CustomEvent>, Failure> + Send + Sync;

/// The registered rules, by name. A program has one set of them, whichever worlds it loads.
static RULES: RwLock<BTreeMap<String, Arc<CustomRule>>> = RwLock::new(BTreeMap::new());

/// Registers `rule` as the implementation of `[mechanisms.NAME]` in this process.
pub fn register(
    name: &str,
    rule: impl Fn(&CustomTick<'_>) -> Result<Vec<CustomEvent>, Failure> + Send + Sync + 'static,
) {
    RULES.write().unwrap_or_else(PoisonError::into_inner).insert(name.into(), Arc::new(rule));
}

/// Returns the rule that is registered under a name.
pub(crate) fn rule(name: &str) -> Result<Arc<CustomRule>, String> {
    RULES.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned().ok_or_else(|| {
        format!("this program has no mechanism `{name}`; use the one that was built with it")
    })
}

/// The input of a mechanism in one tick. Agents are given by their ids, as in the tables.
pub struct CustomTick<'a> {
    context: EvalContext<'a>,
    agents: Vec<u32>,
    inputs: BTreeMap<&'a str, Vec<f64>>,
}

impl CustomTick<'_> {
    /// Returns the tick's number, which counts from 1.
    pub fn now(&self) -> u32 {
        self.context.tick
    }

    /// Returns the agents for whom `when` holds, in a random order. A stable sort of them is
    /// therefore fair.
    pub fn agents(&self) -> &[u32] {
        &self.agents
    }

    /// Returns the values of one of the world's `inputs`, in the order of [`agents`](Self::agents).
    pub fn input(&self, name: &str) -> Result<&[f64], Failure> {
        let values = self.inputs.get(name).map(Vec::as_slice);
        values.ok_or_else(|| format!("it needs the input `{name}`").into())
    }

    /// Returns the ids of the agents that a living agent has a tie to, in order.
    pub fn ties(&self, agent: u32) -> Result<Vec<u32>, Failure> {
        let others = self.context.society.network.others(self.living(agent)?);
        Ok(others.iter().map(|other| other.0).collect())
    }

    /// Returns a living agent's own random draws for this tick, each in `0..1`. Every call returns
    /// the same ones.
    pub fn rolls(&self, agent: u32) -> Result<impl Iterator<Item = f64> + use<>, Failure> {
        Ok(self.context.stream(self.living(agent)?).random_iter())
    }

    fn living(&self, agent: u32) -> Result<AgentId, Failure> {
        let is_living = self.context.society.living().binary_search(&AgentId(agent)).is_ok();
        is_living
            .then_some(AgentId(agent))
            .ok_or_else(|| format!("no agent {agent} is living").into())
    }
}

/// An event that a mechanism causes. It becomes a row of `events`, and has the effects of its kind.
#[derive(Clone, Debug)]
pub struct CustomEvent {
    kind: String,
    actor: u32,
    target: Option<u32>,
    amount: f64,
}

impl CustomEvent {
    /// Creates an event that concerns only its `actor`.
    pub fn of(kind: &str, actor: u32, amount: f64) -> Self {
        Self { kind: kind.into(), actor, target: None, amount }
    }

    /// Creates an event of a kind that has `has_target = true`.
    pub fn between(kind: &str, actor: u32, target: u32, amount: f64) -> Self {
        Self { target: Some(target), ..Self::of(kind, actor, amount) }
    }
}

pub(crate) struct CustomMechanism {
    name: String,
    domain: RngDomain,
    schedule: Recurrence,
    when: Expr,
    inputs: Vec<(String, Expr)>,
    kinds: BTreeMap<String, CustomEventKind>,
}

struct CustomEventKind {
    id: EventKindId,
    has_target: bool,
    effects: Effects,
}

impl CustomMechanism {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &CustomMechanismConfig,
    ) -> Self {
        let context = ExprContext::STATE | ExprContext::RANDOM;
        let mut kinds = BTreeMap::new();
        for (kind, CustomEventConfig { has_target, effects }) in compiler.entries(&config.events) {
            let id = compiler.event_kind(kind.get_ref());
            let mut context = context | ExprContext::AMOUNT;
            if *has_target {
                context = context | ExprContext::OTHER;
                compiler.events_with_targets.push(id);
            }
            let effects = Effects::compile(compiler, effects, context);
            kinds
                .insert(kind.to_string(), CustomEventKind { id, has_target: *has_target, effects });
        }
        let inputs = compiler.entries(&config.inputs).into_iter();
        let when = compiler.condition_or_true(&config.when, context);
        Self {
            name: name.to_string(),
            domain: RngDomain::new("mechanism").and(name.get_ref()),
            inputs: inputs
                .map(|(name, code)| {
                    (
                        name.to_string(),
                        compiler.guarded(&when, |compiler| compiler.number(code, context)),
                    )
                })
                .collect(),
            schedule: Recurrence::compile(compiler, &config.every, &config.on),
            when,
            kinds,
        }
    }

    /// Checks an event that the user's rule returned, and converts it to an engine event.
    fn checked(
        &self,
        custom_tick: &CustomTick<'_>,
        event: CustomEvent,
    ) -> Result<(&CustomEventKind, Event), Failure> {
        let CustomEvent { kind: name, actor, target, amount } = event;
        let kind = self.kinds.get(&name).ok_or_else(|| format!("its `events` have no `{name}`"))?;
        if kind.has_target != target.is_some() {
            return Err(format!("`{name}` needs `has_target = {}`", target.is_some()).into());
        } else if !amount.is_finite() {
            return Err(format!("`{name}` has the amount {amount}").into());
        }
        let actor = custom_tick.living(actor)?;
        let target = target.map(|target| custom_tick.living(target)).transpose()?;
        Ok((kind, Event { kind: kind.id, actor, target, amount: Some(amount), decision: None }))
    }
}

impl Plugin for CustomMechanism {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        let system = tick_system(format!("mechanisms.{}", self.name), &self, Self::run);
        engine.add_system(Phase::Custom, system.run_if(self.schedule.is_due()));
    }
}

impl CustomMechanism {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let context_for = |label: &str| EvalContext::new(tick, self.domain.and(label));
        let mut agents = context_for("when").agents_where(&self.when)?;
        context_for("order").sort_fairly(true, &mut agents, |&agent| agent);
        let mut inputs = BTreeMap::new();
        for (name, expr) in &self.inputs {
            let input_context = EvalContext::new(tick, self.domain.and("input").and(name));
            inputs.insert(name.as_str(), input_context.values(&agents, expr)?);
        }
        let agents = agents.iter().map(|agent| agent.0).collect();
        let custom_tick = CustomTick { context: context_for("rolls"), agents, inputs };
        let events = rule(&self.name).map_err(TickError::Rule)?(&custom_tick).and_then(|events| {
            events.into_iter().map(|event| self.checked(&custom_tick, event)).collect()
        });
        let events: Vec<_> = events.map_err(|problem| {
            TickError::Rule(format!(
                "the mechanism `{}`: {problem}, at tick {}",
                self.name,
                tick.now()
            ))
        })?;
        let rounds = repeat_numbers(events.iter().map(|(_, event)| (event.actor, event.target)));
        let context = context_for("effects");
        let changes = parallel_parts(events.len(), |index, out: &mut Changes| {
            let (kind, event) = events[index];
            let context = context.round(rounds[index]);
            let mut scope = event.target.into_iter().fold(context.scope(event.actor), Scope::with);
            scope.amounts[0] = event.amount.unwrap_or_default();
            out.push(Change::Event(event));
            kind.effects.changes(&mut scope, Cause::of(kind.id), None, out)
        })?;
        tick.apply_lists(&changes);
        Ok(())
    }
}
