//! What everyone goes through on arrival, whether a founder, a newborn or a newcomer.

use sim_core::{AgentId, Cause, Edit, EngineEvent, RngDomain, Tick};

use super::stats::StatExpressions;
use crate::compile::Compiler;
use crate::config::{Text, WorldConfig};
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
        file: &WorldConfig,
    ) -> Self {
        let starts = StatExpressions::starts(compiler, &file.stats);
        Self {
            population,
            starts,
            effects: on_arrival(compiler, &file.population.effects, ExprContext::STATE),
        }
    }

    pub(crate) fn start(&self, tick: &mut Tick<'_>, agents: &[AgentId]) -> Result<(), EvalError> {
        let changes = self.starts.changes(tick, agents, Edit::Set)?;
        tick.apply(changes);
        Ok(())
    }

    /// The last step, once they have their stats and their families.
    pub(crate) fn settle(&self, tick: &mut Tick<'_>, agents: &[AgentId]) -> Result<(), EvalError> {
        let cause = Cause::of(EngineEvent::Arrival);
        let (moment, mut agents) =
            (EvalContext::of(tick, RngDomain::new("arrival")), agents.to_vec());
        moment.queue(self.effects.are_contested(), &mut agents, |&agent| agent);
        let changes =
            moment.for_each(&agents, |scope, out| self.effects.changes(scope, cause, None, out))?;
        tick.apply(changes);
        Ok(())
    }
}

/// An attribute that is set only on one's own arrival does not count as one that changes.
pub(crate) fn on_arrival(
    compiler: &mut Compiler<'_>,
    effects: &[Text],
    context: ExprContext,
) -> Effects {
    let attributes = compiler.catalog.attributes.clone();
    let effects = Effects::compile(compiler, effects, context);
    compiler.catalog.attributes = attributes;
    for attribute in effects.0.iter().filter(|it| it.is_of_other()).filter_map(Effect::attribute) {
        compiler.catalog.attributes[attribute.index()].changes = true;
    }
    effects
}
