//! `[gatherings]`: people who are in the same place fall into groups, and may talk.

use sim_core::{Mechanism, RngDomain, Tick, TickError};

use super::conversation::{Conversation, Conversations};
use super::seating::GroupAssigner;
use crate::compile::Compiler;
use crate::config::GatheringConfig;
use crate::expr::ExprContext;
use crate::runtime::{Consequence, EvalContext, Schedule, gather};

pub(crate) struct Gathering {
    purpose: RngDomain,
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
        file: &GatheringConfig,
    ) -> Self {
        let (purpose, pair) =
            (RngDomain::new("gathering").and(name), ExprContext::STATE | ExprContext::OTHER);
        Self {
            purpose,
            schedule: Schedule::compile(compiler, &file.every, &file.on),
            seating: GroupAssigner::compile(
                compiler,
                purpose,
                [&file.when, &file.place],
                &file.mixing,
            ),
            size: compiler.count_or(&file.size, 2, 2..=32) as usize,
            consequence: Consequence::compile(compiler, name, &file.amount, &file.effects, pair),
            talk: file.talk.as_ref().and_then(|name| conversations.hold(compiler, name)),
        }
    }
}

impl Mechanism for Gathering {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        if !self.schedule.is_due(tick.now()) {
            return Ok(());
        }
        let groups = self.seating.groups(tick, self.size)?;
        let moment = EvalContext::of(tick, self.purpose);
        let changes = gather(groups.len(), |index, out| {
            let group = &groups[index];
            group.iter().zip(group.iter().cycle().skip(1)).try_for_each(|(&agent, &next)| {
                self.consequence.changes(&mut moment.scope(agent).with(next), None, None, out)
            })
        })?;
        let changes = moment.fairly(self.consequence.is_contested(), changes);
        tick.apply(changes);
        self.talk.as_ref().map_or(Ok(()), |talk| talk.run(tick, groups))
    }
}
