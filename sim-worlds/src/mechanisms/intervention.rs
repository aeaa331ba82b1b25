//! `[interventions]`: a researcher changes the society. Each intervention begins once, at the start
//! of a tick. It has its own random draws, so it changes no other block's draws.

use std::sync::Arc;

use sim_core::{
    AgentId, Change, Changes, Edit, EngineBuilder, Feeling, Plugin, RngDomain, Tick, TickError,
    Tie, tick_system,
};
use sim_import::wording::find;

use super::work::careers::{Career, EmployerId, close_employer};
use crate::compile::{Compiler, MAX_TICKS};
use crate::config::{Code, InterventionConfig, Text, WorldConfig};
use crate::expr::{EvalError, Expr, ExprContext, FieldSubject, FieldValues};
use crate::population::Population;
use crate::runtime::treatments::{Treatment, Treatments};
use crate::runtime::{Consequence, EvalContext, Phase, parallel_parts};

/// The largest number of candidates that are considered for one agent's new ties.
const MAX_CANDIDATES: usize = 2000;

/// Declares `treated.NAME` for each intervention.
pub(crate) fn declare(compiler: &mut Compiler<'_>) {
    let names =
        compiler.catalog.interventions.iter().map(|name| format!("treated.{name}")).collect();
    compiler.names.add_fields(names, FieldSubject::Agent, FieldValues::Truth, |read| {
        let name = &read.society.catalog.interventions[read.index];
        let treated = read.society.resource::<Treatments>().treated(name);
        read.each(|agent| treated.binary_search(&agent).is_ok());
    });
}

pub(crate) struct Intervention {
    pub(crate) name: String,
    domain: RngDomain,
    /// The intervention's keys and the values of the parameters that they name, as text. It shows
    /// whether two worlds define the intervention differently.
    pub(crate) definition: String,
    /// The group of `[minds]` that answers for the treated agents.
    pub(crate) mind: Option<String>,
    pub(crate) at: Option<u32>,
    once: Option<Expr>,
    when: Expr,
    /// The only agents that it can apply to, in order of id.
    agents: Option<Vec<AgentId>>,
    share: f64,
    /// The `share` is of those with the highest values of this. A draw orders equal values.
    by: Expr,
    every: u32,
    times: u32,
    consequence: Consequence,
    close: Option<EmployerId>,
    cut_ties: Option<Expr>,
    add_ties: Option<NewTies>,
}

struct NewTies {
    count: usize,
    when: Expr,
    affection: f64,
}

impl Intervention {
    /// Compiles an intervention. Call it after every block that names an event, except the events
    /// that follow others.
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &InterventionConfig,
        world: &WorldConfig,
        population: &Population,
    ) -> Self {
        let is_taken = compiler.catalog.events.contains(name.get_ref())
            || world.events.keys().any(|event| event.get_ref() == name.get_ref());
        let message = "an event or an option has this name, and their rows could not be told apart";
        compiler.diagnostics.require(!is_taken, name.span(), message);
        compiler.refuse_unused(&config.times, config.repeat_every.is_none(), "`repeat_every`");
        let limits = [&config.when, &config.share].into_iter().flatten().map(Code::span);
        for limit in limits
            .chain(config.agents.as_ref().map(|agents| agents.span()))
            .filter(|_| config.close.is_some())
        {
            let message = "a closure applies to all the staff; to lay off some, use `when` and the effect \"quit()\"";
            compiler.diagnostics.error(limit, message);
        }
        if let Some(mind) = &config.mind {
            let groups = world.minds.keys().map(|group| group.get_ref().as_str());
            if let Err(problem) = find("group in [minds] named", mind.get_ref(), groups) {
                compiler.diagnostics.error(mind.span(), problem);
            }
        }
        let agent_context = ExprContext::STATE | ExprContext::RANDOM;
        let pair = ExprContext::STATE | ExprContext::RANDOM | ExprContext::OTHER;
        let is_tick =
            |value: f64| value.fract() == 0.0 && (1.0..=MAX_TICKS.into()).contains(&value);
        let at = compiler.constant(
            &config.at,
            is_tick,
            &format!("a whole number from 1 to {MAX_TICKS}"),
        );
        let share = compiler.constant(
            &config.share,
            |share| (0.0..=1.0).contains(&share),
            "a number from 0 to 1",
        );
        let close = config.close.as_ref().and_then(|employer| {
            let employers = world.work.iter().flat_map(|work| work.employers.get_ref().keys());
            let found =
                find("employer", employer.get_ref(), employers.map(|name| name.get_ref().as_str()));
            found.map_err(|problem| compiler.diagnostics.error(employer.span(), problem)).ok()
        });
        let limit = f64::from(Tie::LIMIT);
        // Interventions run first in a tick, so on tick 1 nobody has been born or has arrived.
        let is_for_founders =
            at == Some(1.0) && config.once.is_none() && config.repeat_every.is_none();
        compiler.refuse_unused(&config.by, config.share.is_none(), "`share`");
        let (when, by, consequence) = compiler.for_founders(is_for_founders, |compiler| {
            let when = compiler.condition_or_true(&config.when, agent_context);
            let InterventionConfig { amount, effects, .. } = config;
            let consequence = compiler.guarded(&when, |compiler| {
                Consequence::compile(compiler, name.get_ref(), amount, effects, ExprContext::STATE)
            });
            let by = compiler
                .guarded(&when, |compiler| compiler.number_or(&config.by, 0.0, agent_context));
            (when, by, consequence)
        });
        Self {
            name: name.to_string(),
            definition: compiler.diagnostics.source().definition(name.get_ref()),
            mind: config.mind.as_ref().map(Text::to_string),
            domain: RngDomain::new("intervention").and(name.get_ref()),
            at: at.map(|at| at as u32),
            once: config.once.as_ref().map(|code| compiler.condition(code, ExprContext::NONE)),
            when,
            agents: config
                .agents
                .as_ref()
                .map(|agents| population.resolve_agents(compiler, agents.get_ref())),
            share: share.unwrap_or(1.0),
            by,
            every: compiler.count_or(&config.repeat_every, 1, 1..=MAX_TICKS),
            times: compiler.count_or(
                &config.times,
                if config.repeat_every.is_some() { u32::MAX } else { 1 },
                1..=MAX_TICKS,
            ),
            consequence,
            close: close.map(|index| EmployerId(index as u16)),
            cut_ties: config.cut_ties.as_ref().map(|code| compiler.condition(code, pair)),
            add_ties: config.add_ties.as_ref().map(|ties| NewTies {
                count: compiler.count(&ties.get_ref().count, 1..=compiler.catalog.max_ties as u32)
                    as usize,
                when: compiler.condition_or_true(&ties.get_ref().when, pair),
                affection: compiler.bounded_or(&ties.get_ref().affection, 0.0, -limit..=limit),
            }),
        }
    }

    /// Returns the only tick at which the intervention can begin, if there is just one.
    pub(crate) fn only_tick(&self) -> Option<u32> {
        self.at.filter(|_| self.once.is_none())
    }

    fn is_due(&self, tick: &Tick<'_>) -> Result<bool, EvalError> {
        let context = EvalContext::new(tick, self.domain);
        let holds = |once: &Expr| {
            once.global_value(&mut context.scope(AgentId(0))).map(|value| value != 0.0)
        };
        Ok(self.at.is_none_or(|at| at <= tick.now())
            && self.once.as_ref().map_or(Ok(true), holds)?)
    }

    /// Picks the agents to treat. An agent's draw is the same at any tick, so a larger share
    /// includes all the agents of a smaller one.
    fn pick_agents(&self, tick: &Tick<'_>) -> Result<Vec<AgentId>, EvalError> {
        let context = EvalContext::new(tick, self.domain.and("when"));
        let mut agents = context.agents_where(&self.when)?;
        if self.close.is_some() {
            let careers = context.society.agents::<Career>();
            agents.retain(|&agent| careers.get(agent).employer() == self.close);
        }
        agents.retain(|agent| {
            self.agents.as_ref().is_none_or(|listed| listed.binary_search(agent).is_ok())
        });
        let draws =
            EvalContext { rng_key: tick.rng_key(self.domain.and("lot")).timeless(), ..context };
        let by = EvalContext::new(tick, self.domain.and("by"));
        agents = by.ranked(&agents, &self.by, &draws)?;
        agents.truncate((self.share * agents.len() as f64).round() as usize);
        agents.sort_unstable();
        Ok(agents)
    }

    /// Applies the effects to the `agents`, and then cuts and adds their ties.
    fn apply_to(&self, tick: &mut Tick<'_>, agents: &[AgentId]) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, self.domain);
        let mut in_order = agents.to_vec();
        context.sort_fairly(self.consequence.is_contested(), &mut in_order, |&agent| agent);
        let changes =
            context.for_batches(&in_order, |scope, out| self.consequence.changes(scope, out))?;
        tick.apply_lists(&changes);
        if let Some(when) = &self.cut_ties {
            let context = EvalContext::new(tick, self.domain.and("cut"));
            let changes = parallel_parts(agents.len(), |index, out: &mut Changes| {
                let me = agents[index];
                for &other in context.society.network.others(me) {
                    if when.holds(&mut context.scope(me).with(other))? {
                        let end = |agent, other| Change::EndTie { agent, other, cause: None };
                        out.extend([end(me, other), end(other, me)]);
                    }
                }
                Ok(())
            })?;
            tick.apply_lists(&changes);
        }
        if let Some(ties) = &self.add_ties {
            let context = EvalContext::new(tick, self.domain.and("add"));
            let changes = parallel_parts(agents.len(), |index, out| {
                ties.changes(&context, agents[index], out)
            })?;
            tick.apply_lists(&changes);
        }
        Ok(())
    }
}

impl NewTies {
    /// Pushes the changes that tie an agent to random strangers, in both directions.
    fn changes(
        &self,
        context: &EvalContext<'_>,
        me: AgentId,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        let living = context.society.living();
        let mut remaining = self.count;
        let drawn = rand::seq::index::sample(
            &mut context.stream(me),
            living.len(),
            MAX_CANDIDATES.min(living.len()),
        );
        for other in drawn.into_iter().map(|index| living[index]) {
            let has_tie = |from, to| context.society.network.tie(from, to).is_some();
            let is_stranger = other != me && !has_tie(me, other) && !has_tie(other, me);
            if remaining == 0 {
                break;
            } else if is_stranger && self.when.holds(&mut context.scope(me).with(other))? {
                let feeling = Feeling::Affection;
                let edit = Edit::Set(self.affection);
                let feel = |agent, other| Change::Feel { agent, other, feeling, edit, cause: None };
                out.extend([feel(me, other), feel(other, me)]);
                remaining -= 1;
            }
        }
        Ok(())
    }
}

impl Plugin for Intervention {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.add_system(
            Phase::Interventions,
            tick_system(format!("interventions.{}", self.name), &self, Self::run),
        );
    }
}

impl Intervention {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let society = tick.society();
        if let Some(treatment) = society.resource::<Treatments>().0.get(&self.name) {
            let age = tick.now() - treatment.tick;
            if age.is_multiple_of(self.every) && age / self.every < self.times {
                let mut agents = treatment.agents.clone();
                agents.retain(|&agent| !society.is_gone(agent));
                self.apply_to(tick, &agents)?;
            }
        } else if self.is_due(tick)? {
            let agents = self.pick_agents(tick)?;
            let treatment = Treatment { tick: tick.now(), agents: agents.clone() };
            tick.resource_mut::<Treatments>().0.insert(self.name.clone(), treatment);
            self.apply_to(tick, &agents)?;
            self.close.into_iter().for_each(|employer| close_employer(tick, employer));
        }
        Ok(())
    }
}
