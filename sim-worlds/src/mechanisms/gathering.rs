//! `[gatherings]`: people who are in the same place form groups, and may talk.

use sim_core::{Mechanism, RngDomain, Tick, TickError};

use super::conversation::{Conversation, Conversations};
use super::seating::GroupAssigner;
use crate::compile::Compiler;
use crate::config::GatheringConfig;
use crate::expr::ExprContext;
use crate::runtime::{Consequence, EvalContext, Schedule, parallel_collect};

pub(crate) struct Gathering {
    domain: RngDomain,
    schedule: Schedule,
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
            domain,
            schedule: Schedule::compile(compiler, &config.every, &config.on),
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

impl Mechanism for Gathering {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        if !self.schedule.is_due(tick.now()) {
            return Ok(());
        }
        let groups = self.seating.groups(tick, self.size)?;
        let context = EvalContext::new(tick, self.domain);
        let changes = parallel_collect(groups.len(), |index, out| {
            let group = &groups[index];
            group.iter().zip(group.iter().cycle().skip(1)).try_for_each(|(&agent, &next)| {
                self.consequence.changes(&mut context.scope(agent).with(next), None, None, out)
            })
        })?;
        let changes = context.in_fair_order(self.consequence.is_contested(), changes);
        tick.apply(changes);
        self.talk.as_ref().map_or(Ok(()), |talk| talk.run(tick, groups))
    }
}
