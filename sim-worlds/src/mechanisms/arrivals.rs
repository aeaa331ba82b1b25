//! Sets up each agent who arrives, whether as a founder, a newborn or a newcomer.

use sim_core::{AgentId, Cause, RngDomain, Tick};

use super::stats::StatExpressions;
use crate::compile::Compiler;
use crate::config::{Text, WorldConfig};
use crate::engine_event::EngineEvent;
use crate::expr::{Effect, EvalError, ExprContext};
use crate::population::Population;
use crate::runtime::{Effects, EvalContext};

pub(crate) struct Arrivals {
    pub(crate) population: Population,
    starts: StatExpressions,
    effects: Effects,
}

impl Arrivals {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        population: Population,
        config: &WorldConfig,
    ) -> Self {
        let starts = StatExpressions::starts(compiler, &config.stats);
        Self {
            population,
            starts,
            effects: on_arrival(compiler, &config.population.effects, ExprContext::STATE),
        }
    }

    /// Sets the starting stats of agents who have just arrived.
    pub(crate) fn start(&self, tick: &mut Tick<'_>, agents: &[AgentId]) -> Result<(), EvalError> {
        self.starts.set(tick, agents)
    }

    /// Applies `population.effects`. This is the last step, once the agents have their stats and
    /// their families.
    pub(crate) fn apply_arrival_effects(
        &self,
        tick: &mut Tick<'_>,
        agents: &[AgentId],
    ) -> Result<(), EvalError> {
        let cause = Cause::of(EngineEvent::Arrival);
        let context = EvalContext::new(tick, RngDomain::new("arrival"));
        let mut agents = agents.to_vec();
        context.sort_fairly(self.effects.are_contested(), &mut agents, |&agent| agent);
        let changes = context
            .for_batches(&agents, |scope, out| self.effects.changes(scope, cause, None, out))?;
        tick.apply_lists(&changes);
        Ok(())
    }
}

/// Compiles effects that apply on arrival. An attribute that is set only on an agent's own arrival
/// is not marked as one that changes.
pub(crate) fn on_arrival(
    compiler: &mut Compiler<'_>,
    effects: &[Text],
    context: ExprContext,
) -> Effects {
    let attributes = compiler.catalog.attributes.clone();
    let effects = Effects::compile(compiler, effects, context);
    compiler.catalog.attributes = attributes;
    for attribute in
        effects.0.iter().filter(|effect| effect.applies_to_other()).filter_map(Effect::attribute)
    {
        compiler.catalog.attributes[attribute.index()].changes = true;
    }
    effects
}
