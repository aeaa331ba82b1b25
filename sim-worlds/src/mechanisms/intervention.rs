//! `[interventions]`: what a researcher does to a society. Each begins once, at the start of a tick,
//! and rolls dice of its own, so it shifts nobody else's.

use rand::RngExt;
use sim_core::{
    AgentId, Change, Edit, EmployerId, Feeling, Mechanism, RngDomain, Tick, TickError, Tie,
};
use sim_import::wording::find;

use crate::compile::{Compiler, MAX_TICKS};
use crate::config::{Code, InterventionConfig, Text, WorldConfig};
use crate::expr::{EvalError, Expr, ExprContext, Scope};
use crate::population::Population;
use crate::runtime::{Consequence, EvalContext};

/// The most strangers that are looked at for one agent's new ties.
const LOOKED_AT: usize = 2000;

pub(crate) struct Intervention {
    pub(crate) name: String,
    purpose: RngDomain,
    /// Its keys, and the values of the parameters that they name.
    pub(crate) definition: String,
    pub(crate) mind: Option<String>,
    pub(crate) at: Option<u32>,
    once: Option<Expr>,
    when: Expr,
    /// Sorted.
    agents: Option<Vec<AgentId>>,
    share: f64,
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
    /// It comes after all that names an event, but the events that follow others.
    pub(crate) fn compile(
        c: &mut Compiler<'_>,
        name: &Text,
        file: &InterventionConfig,
        (world, population): (&WorldConfig, &Population),
    ) -> Self {
        let is_taken = c.catalog.events.contains(name.get_ref())
            || world.events.keys().any(|it| it.get_ref() == name.get_ref());
        let message = "an event or an option has this name, and their rows could not be told apart";
        c.diagnostics.require(!is_taken, name.span(), message);
        c.refuse_idle(&file.times, file.repeat_every.is_none(), "`repeat_every`");
        let limits = [&file.when, &file.share].into_iter().flatten().map(Code::span);
        for limit in
            limits.chain(file.agents.as_ref().map(|it| it.span())).filter(|_| file.close.is_some())
        {
            let message = "a closure befalls all the staff; to lay off some, use `when` and the effect \"quit()\"";
            c.diagnostics.error(limit, message);
        }
        if let Some(mind) = &file.mind {
            let groups = world.minds.keys().map(|it| it.get_ref().as_str());
            if let Err(problem) = find("group in [minds] named", mind.get_ref(), groups) {
                c.diagnostics.error(mind.span(), problem);
            }
        }
        let (alone, pair) = (
            ExprContext::STATE | ExprContext::DICE,
            ExprContext::STATE | ExprContext::DICE | ExprContext::OTHER,
        );
        let is_tick = |it: f64| it.fract() == 0.0 && (1.0..=MAX_TICKS.into()).contains(&it);
        let at = c.constant(&file.at, is_tick, &format!("a whole number from 1 to {MAX_TICKS}"));
        let share = c.constant(&file.share, |it| (0.0..=1.0).contains(&it), "a number from 0 to 1");
        let employers: fn(&sim_core::Catalog) -> Vec<&str> =
            |its| its.employers.iter().map(|it| &*it.name).collect();
        let limit = f64::from(Tie::LIMIT);
        Self {
            name: name.to_string(),
            definition: c.diagnostics.source().definition(name.get_ref()),
            mind: file.mind.as_ref().map(Text::to_string),
            purpose: RngDomain::new("intervention").and(name.get_ref()),
            at: at.map(|at| at as u32),
            once: file.once.as_ref().map(|code| c.condition(code, ExprContext::NONE)),
            when: c.when(&file.when, alone),
            agents: file.agents.as_ref().map(|it| population.named(c, it.get_ref())),
            share: share.unwrap_or(1.0),
            every: c.count_or(&file.repeat_every, 1, 1..=MAX_TICKS),
            times: c.count_or(
                &file.times,
                if file.repeat_every.is_some() { u32::MAX } else { 1 },
                1..=MAX_TICKS,
            ),
            consequence: Consequence::compile(
                c,
                name.get_ref(),
                &file.amount,
                &file.effects,
                ExprContext::STATE,
            ),
            close: file
                .close
                .as_ref()
                .and_then(|it| c.find("employer", it, employers))
                .map(Into::into),
            cut_ties: file.cut_ties.as_ref().map(|code| c.condition(code, pair)),
            add_ties: file.add_ties.as_ref().map(|it| NewTies {
                count: c.count(&it.get_ref().count, 1..=c.catalog.max_ties as u32) as usize,
                when: c.when(&it.get_ref().when, pair),
                affection: c.bounded_or(&it.get_ref().affection, 0.0, -limit..=limit),
            }),
        }
    }

    /// The only tick at which it can begin, if there is one.
    pub(crate) fn only_tick(&self) -> Option<u32> {
        self.at.filter(|_| self.once.is_none())
    }

    fn is_due(&self, tick: &Tick<'_>) -> Result<bool, EvalError> {
        let moment = EvalContext::of(tick, self.purpose);
        let holds =
            |once: &Expr| once.shared_value(&mut moment.scope(AgentId(0))).map(|it| it != 0.0);
        Ok(self.at.is_none_or(|at| at <= tick.now())
            && self.once.as_ref().map_or(Ok(true), holds)?)
    }

    /// An agent's lot is the same at any tick, so a larger share has all those of a smaller.
    fn pick(&self, tick: &Tick<'_>) -> Result<Vec<AgentId>, EvalError> {
        let moment = EvalContext::of(tick, self.purpose.and("when"));
        let mut agents = moment.those(&self.when)?;
        let employer = |agent| moment.society.life(agent).job.map(|job| job.employer);
        agents.retain(|&agent| self.close.is_none() || employer(agent) == self.close);
        agents
            .retain(|agent| self.agents.as_ref().is_none_or(|it| it.binary_search(agent).is_ok()));
        let lots =
            EvalContext { rng_key: tick.rng_key(self.purpose.and("lot")).timeless(), ..moment };
        agents.sort_by_cached_key(|&agent| lots.stream(agent).random::<u64>());
        agents.truncate((self.share * agents.len() as f64).round() as usize);
        agents.sort_unstable();
        Ok(agents)
    }

    fn befall(&self, tick: &mut Tick<'_>, agents: &[AgentId]) -> Result<(), EvalError> {
        let moment = EvalContext::of(tick, self.purpose);
        let changes = moment
            .for_each(agents, |scope, out| self.consequence.changes(scope, None, None, out))?;
        let changes = moment.fairly(self.consequence.is_contested(), changes);
        tick.apply(changes);
        if let Some(when) = &self.cut_ties {
            let moment = EvalContext::of(tick, self.purpose.and("cut"));
            let changes = moment.for_each(agents, |own, out| {
                for &other in moment.society.network.others(own.me) {
                    if when.holds(&mut moment.scope(own.me).with(other))? {
                        let end = |agent, other| Change::EndTie { agent, other, cause: None };
                        out.extend([end(own.me, other), end(other, own.me)]);
                    }
                }
                Ok(())
            })?;
            tick.apply(changes);
        }
        if let Some(ties) = &self.add_ties {
            let moment = EvalContext::of(tick, self.purpose.and("add"));
            let changes =
                moment.for_each(agents, |scope, out| ties.changes(&moment, scope, out))?;
            tick.apply(changes);
        }
        Ok(())
    }
}

impl NewTies {
    fn changes(
        &self,
        moment: &EvalContext<'_>,
        own: &Scope<'_>,
        out: &mut Vec<Change>,
    ) -> Result<(), EvalError> {
        let (me, living, mut left) = (own.me, moment.society.living(), self.count);
        let drawn = rand::seq::index::sample(
            &mut moment.stream(me),
            living.len(),
            LOOKED_AT.min(living.len()),
        );
        for other in drawn.into_iter().map(|at| living[at]) {
            let has_tie = |from, to| moment.society.network.tie(from, to).is_some();
            let is_stranger = other != me && !has_tie(me, other) && !has_tie(other, me);
            if left == 0 {
                break;
            } else if is_stranger && self.when.holds(&mut moment.scope(me).with(other))? {
                let (feeling, edit) = (Feeling::Affection, Edit::Set(self.affection));
                let feel = |agent, other| Change::Feel { agent, other, feeling, edit, cause: None };
                out.extend([feel(me, other), feel(other, me)]);
                left -= 1;
            }
        }
        Ok(())
    }
}

impl Mechanism for Intervention {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let society = tick.society().view();
        if let Some(begun) = society.registry.treatments.get(&self.name) {
            let age = tick.now() - begun.tick;
            if age.is_multiple_of(self.every) && age / self.every < self.times {
                let mut agents = begun.agents.clone();
                agents.retain(|&agent| !society.life(agent).is_gone);
                self.befall(tick, &agents)?;
            }
        } else if self.is_due(tick)? {
            let agents = self.pick(tick)?;
            tick.treat(&self.name, agents.clone());
            self.befall(tick, &agents)?;
            if let Some(employer) = self.close {
                let society = tick.society().view();
                let is_staff = |it: &AgentId| {
                    society.life(*it).job.is_some_and(|job| job.employer == employer)
                };
                let staff: Vec<_> = society.living().iter().copied().filter(is_staff).collect();
                tick.apply(staff.into_iter().flat_map(super::work::laid_off));
                tick.close_employer(employer);
            }
        }
        Ok(())
    }
}
