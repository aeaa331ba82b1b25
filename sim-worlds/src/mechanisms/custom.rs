//! `[mechanisms]`: rules that a user's program adds. Each is a function from the numbers that the
//! world gives it to events, whose effects the world states. So it has no state to save, and cannot
//! put a society out of its bounds.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use rand::RngExt;
use sim_core::{AgentId, Cause, Change, Event, EventKindId, Mechanism, RngDomain, Tick, TickError};

use crate::compile::Compiler;
use crate::config::{CustomEventConfig, CustomMechanismConfig, Text};
use crate::expr::{Expr, ExprContext};
use crate::runtime::{Effects, EvalContext, Schedule, gather};

/// Why a mechanism or a mind cannot go on. It stops the run, which keeps its finished ticks.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

type CustomRule = dyn Fn(&CustomTick<'_>) -> Result<Vec<CustomEvent>, Failure> + Send + Sync;

/// A program has one set of them, whichever worlds it loads.
static RULES: RwLock<BTreeMap<String, Arc<CustomRule>>> = RwLock::new(BTreeMap::new());

/// Makes `rule` what `[mechanisms.NAME]` does in this process.
pub fn register(
    name: &str,
    rule: impl Fn(&CustomTick<'_>) -> Result<Vec<CustomEvent>, Failure> + Send + Sync + 'static,
) {
    RULES.write().unwrap_or_else(PoisonError::into_inner).insert(name.into(), Arc::new(rule));
}

pub(crate) fn rule(name: &str) -> Result<Arc<CustomRule>, String> {
    RULES.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned().ok_or_else(|| {
        format!("this program has no mechanism `{name}`; use the one that was built with it")
    })
}

/// What a mechanism is given in one tick. An agent is its id, as in the tables.
pub struct CustomTick<'a> {
    moment: EvalContext<'a>,
    agents: Vec<u32>,
    inputs: BTreeMap<&'a str, Vec<f64>>,
}

impl CustomTick<'_> {
    /// The tick's number, from 1.
    pub fn now(&self) -> u32 {
        self.moment.tick
    }

    /// Those for whom `when` holds, in an order drawn by lot. A stable sort of them is thus fair.
    pub fn agents(&self) -> &[u32] {
        &self.agents
    }

    /// One of the world's `inputs`, in step with [`agents`](Self::agents).
    pub fn input(&self, name: &str) -> Result<&[f64], Failure> {
        let values = self.inputs.get(name).map(Vec::as_slice);
        values.ok_or_else(|| format!("it needs the input `{name}`").into())
    }

    /// Those whom a living agent has a tie to, by id.
    pub fn ties(&self, agent: u32) -> Result<Vec<u32>, Failure> {
        let others = self.moment.society.network.others(self.living(agent)?);
        Ok(others.iter().map(|other| other.0).collect())
    }

    /// A living agent's own dice for this tick, each from 0 up to 1. Every call gives the same ones.
    pub fn rolls(&self, agent: u32) -> Result<impl Iterator<Item = f64> + use<>, Failure> {
        Ok(self.moment.stream(self.living(agent)?).random_iter())
    }

    fn living(&self, agent: u32) -> Result<AgentId, Failure> {
        let is_living = self.moment.society.living().binary_search(&AgentId(agent)).is_ok();
        is_living
            .then_some(AgentId(agent))
            .ok_or_else(|| format!("no agent {agent} is living").into())
    }
}

/// What a mechanism makes happen. It is a row of `events`, and has the effects of its kind.
#[derive(Clone, Debug)]
pub struct CustomEvent {
    kind: String,
    actor: u32,
    target: Option<u32>,
    amount: f64,
}

impl CustomEvent {
    /// One that concerns its `actor` alone.
    pub fn of(kind: &str, actor: u32, amount: f64) -> Self {
        Self { kind: kind.into(), actor, target: None, amount }
    }

    /// One of a kind that has `has_target = true`.
    pub fn between(kind: &str, actor: u32, target: u32, amount: f64) -> Self {
        Self { target: Some(target), ..Self::of(kind, actor, amount) }
    }
}

pub(crate) struct CustomMechanism {
    name: String,
    purpose: RngDomain,
    schedule: Schedule,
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
    pub(crate) fn compile(c: &mut Compiler<'_>, name: &Text, file: &CustomMechanismConfig) -> Self {
        let (context, mut kinds) = (ExprContext::STATE | ExprContext::DICE, BTreeMap::new());
        for (kind, CustomEventConfig { has_target, effects }) in c.entries(&file.events) {
            let (id, mut context) = (c.event_kind(kind.get_ref()), context | ExprContext::AMOUNT);
            if *has_target {
                context = context | ExprContext::OTHER;
                c.events_with_targets.push(id);
            }
            let effects = Effects::compile(c, effects, context);
            kinds
                .insert(kind.to_string(), CustomEventKind { id, has_target: *has_target, effects });
        }
        let inputs = c.entries(&file.inputs).into_iter();
        Self {
            name: name.to_string(),
            purpose: RngDomain::new("mechanism").and(name.get_ref()),
            inputs: inputs
                .map(|(name, code)| (name.to_string(), c.number(code, context)))
                .collect(),
            schedule: Schedule::compile(c, &file.every, &file.on),
            when: c.when(&file.when, context),
            kinds,
        }
    }

    fn checked(
        &self,
        given: &CustomTick<'_>,
        event: CustomEvent,
    ) -> Result<(&CustomEventKind, Event), Failure> {
        let CustomEvent { kind: name, actor, target, amount } = event;
        let kind = self.kinds.get(&name).ok_or_else(|| format!("its `events` have no `{name}`"))?;
        if kind.has_target != target.is_some() {
            return Err(format!("`{name}` needs `has_target = {}`", target.is_some()).into());
        } else if !amount.is_finite() {
            return Err(format!("`{name}` has the amount {amount}").into());
        }
        let (actor, target) =
            (given.living(actor)?, target.map(|it| given.living(it)).transpose()?);
        Ok((kind, Event { kind: kind.id, actor, target, amount: Some(amount), decision: None }))
    }
}

impl Mechanism for CustomMechanism {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        if !self.schedule.is_due(tick.now()) {
            return Ok(());
        }
        let moment = |purpose: &str| EvalContext::of(tick, self.purpose.and(purpose));
        let mut agents = moment("when").those(&self.when)?;
        moment("order").queue(true, &mut agents, |&agent| agent);
        let mut inputs = BTreeMap::new();
        for (name, expr) in &self.inputs {
            let own = EvalContext::of(tick, self.purpose.and("input").and(name));
            inputs.insert(name.as_str(), own.values(&agents, expr)?);
        }
        let agents = agents.iter().map(|agent| agent.0).collect();
        let given = CustomTick { moment: moment("rolls"), agents, inputs };
        let events = rule(&self.name).map_err(TickError::Rule)?(&given).and_then(|events| {
            events.into_iter().map(|event| self.checked(&given, event)).collect()
        });
        let events: Vec<_> = events.map_err(|problem| {
            TickError::Rule(format!(
                "the mechanism `{}`: {problem}, at tick {}",
                self.name,
                tick.now()
            ))
        })?;
        let numbers = super::events::repeats(events.iter().map(|it| (it.1.actor, it.1.target)));
        let moment = moment("effects");
        let changes = gather(events.len(), |at, out| {
            let ((kind, event), moment) = (events[at], moment.round(numbers[at]));
            let mut scope =
                event.target.into_iter().fold(moment.scope(event.actor), |it, to| it.with(to));
            scope.amount = event.amount.unwrap_or_default();
            out.push(Change::Event(event));
            kind.effects.changes(&mut scope, Cause::of(kind.id), None, out)
        })?;
        tick.apply(changes);
        Ok(())
    }
}
