//! `[gatherings]`: people who are in the same place form groups, and may talk.

use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{EngineBuilder, Plugin, RngDomain, Tick, TickError, tick_system};

use super::conversation::{Conversation, Conversations};
use super::seating::GroupAssigner;
use crate::compile::Compiler;
use crate::config::GatheringConfig;
use crate::expr::ExprContext;
use crate::runtime::{Consequence, EvalContext, Phase, Recurrence};

pub(crate) struct Gathering {
    name: String,
    domain: RngDomain,
    schedule: Recurrence,
    seating: GroupAssigner,
    size: usize,
    consequence: Consequence,
    talk: Option<Conversation>,
}

impl Gathering {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        conversations: &mut Conversations<'_>,
        name: &str,
        config: &GatheringConfig,
    ) -> Self {
        let domain = RngDomain::new("gathering").and(name);
        let pair = ExprContext::STATE | ExprContext::OTHER;
        Self {
            name: format!("gatherings.{name}"),
            domain,
            schedule: Recurrence::compile(compiler, &config.every, &config.on),
            seating: GroupAssigner::compile(
                compiler,
                domain,
                [&config.when, &config.place],
                &config.mixing,
            ),
            size: compiler.count_or(&config.size, 2, 2..=32) as usize,
            consequence: Consequence::compile(
                compiler,
                name,
                &config.amount,
                &config.effects,
                pair,
            ),
            talk: config.talk.as_ref().and_then(|name| conversations.instantiate(compiler, name)),
        }
    }
}

impl Plugin for Gathering {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        let system = tick_system(&self.name, &self, Self::run);
        engine.add_system(Phase::Gatherings, system.run_if(self.schedule.is_due()));
    }
}

impl Gathering {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let groups = self.seating.groups(tick, self.size)?;
        let context = EvalContext::new(tick, self.domain);
        let with_next =
            groups.iter().flat_map(|group| group.iter().zip(group[1..].iter().chain(group)));
        let mut people: Vec<_> = with_next.map(|(&agent, &next)| (agent, Some(next))).collect();
        context.sort_fairly(self.consequence.is_contested(), &mut people, |&(agent, _)| agent);
        let changes = context.in_batches(
            people.len(),
            |index| people[index],
            |scope, _, out| self.consequence.changes(scope, out),
        )?;
        tick.apply_lists(&changes);
        self.talk.as_ref().map_or(Ok(()), |talk| talk.run(tick, groups))
    }
}
