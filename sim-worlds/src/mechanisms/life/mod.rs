//! `[life]`: births, newcomers, deaths and departures. Effects make and end the couples.

pub(crate) mod initial_families;

use std::sync::Arc;

use sim_core::{
    AccountId, AgentId, AgentKey, AttributeId, AttributeKind, Cause, Change, EngineEvent, Event,
    LifeAction, Mechanism, Money, Party, RngDomain, Tick, TickError, Transfer,
};

use self::initial_families::InitialFamilies;
use super::arrivals::{Arrivals, on_arrival};
use crate::compile::Compiler;
use crate::config::{LifeConfig, Text};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::population::MAX_AGENTS;
use crate::runtime::{Effects, EvalContext, Schedule, gather};

const PURPOSE: RngDomain = RngDomain::new("life");

pub(crate) struct LifeCycle {
    schedule: Schedule,
    gives_birth_when: Expr,
    welcomes_when: Expr,
    dies_when: Expr,
    leaves_when: Expr,
    mourned_when: Expr,
    /// Takes the money that has no heir, and that of those who move away.
    estates: Option<AccountId>,
    heredity: Vec<(AttributeId, f64)>,
    newborn: Effects,
    newcomer: Effects,
    kin: Effects,
    founders: InitialFamilies,
    newcomers: Arc<Arrivals>,
}

impl LifeCycle {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        file: &LifeConfig,
        newcomers: Arc<Arrivals>,
    ) -> Self {
        let (alone, pair) =
            (ExprContext::STATE | ExprContext::DICE, ExprContext::STATE | ExprContext::OTHER);
        let estates = file.estates.as_ref().and_then(|name| {
            compiler.find("account", name, |its| {
                its.accounts.iter().flatten().map(String::as_str).collect()
            })
        });
        if let Some(goes) = file.dies_when.as_ref().or(file.leaves_when.as_ref()) {
            let has_heir = file.estates.is_some() || compiler.catalog.accounts.is_none();
            let message =
                "with a [ledger], this needs `estates`: the account that takes what they leave";
            compiler.diagnostics.require(has_heir, goes.span(), message);
        }
        let inherited = |(name, share): (&Text, _)| {
            let (id, share) = (compiler.attribute(name)?, compiler.bounded(share, 0.0..=1.0));
            let is_number = matches!(
                compiler.catalog.attributes[id.index()].kind,
                AttributeKind::Number { .. }
            );
            compiler.ranges[id.index()] = [f64::MIN, f64::MAX];
            compiler
                .diagnostics
                .require(is_number, name.span(), "only a number can be inherited")
                .then_some((id, share))
        };
        Self {
            heredity: file.heredity.iter().filter_map(inherited).collect(),
            schedule: Schedule::compile(compiler, &file.every, &file.on),
            gives_birth_when: compiler.only_when(&file.gives_birth_when, alone),
            welcomes_when: compiler.only_when(&file.welcomes_when, alone),
            dies_when: compiler.only_when(&file.dies_when, alone),
            leaves_when: compiler.only_when(&file.leaves_when, alone),
            mourned_when: compiler.only_when(&file.mourned_when, pair),
            estates: estates.map(AccountId::from),
            newborn: before_stats(compiler, &file.newborn, pair),
            newcomer: before_stats(compiler, &file.newcomer, pair),
            kin: Effects::compile(compiler, &file.kin, pair),
            founders: InitialFamilies::compile(compiler, &file.founders),
            newcomers,
        }
    }

    /// Gives the founders their families.
    pub(crate) fn found(&self, tick: &mut Tick<'_>, along_ties: bool) -> Result<(), EvalError> {
        self.founders.found(tick, along_ties)?;
        let society = tick.society().view();
        let at_home = |&agent: &AgentId| {
            society.life(agent).family.housemates.iter().map(move |&it| [agent, it])
        };
        let pairs: Vec<_> = society.living().iter().flat_map(at_home).collect();
        apply(tick, "kin", &self.kin, &pairs, EngineEvent::Arrival)
    }

    fn give_birth(&self, tick: &mut Tick<'_>, parent: AgentId) -> Result<AgentId, EvalError> {
        let society = tick.society().view();
        let family = &society.life(parent).family;
        let parents = [parent, family.partner.unwrap_or(parent)];
        let key = AgentKey::of_arrival(
            PURPOSE.and("birth"),
            parents.map(|it| society.key(it)),
            family.children.len() as u32,
        );
        let surname = society.persona(parent).name.rsplit(' ').next();
        let mut persona = self.newcomers.population.person(tick, key, surname);
        for &(id, share) in &self.heredity {
            let (kind, value) =
                (&society.catalog.attributes[id.index()].kind, &mut persona.attributes[id.index()]);
            if let AttributeKind::Number { centre, .. } = *kind {
                let [a, b] = parents.map(|it| society.persona(it).attributes[id.index()] - centre);
                // The rest is chance, scaled so that the spread stays the same over generations.
                let chance = (1.0 - share * share / 2.0).sqrt() * (*value - centre);
                *value = kind.nearest(centre + share * a.midpoint(b) + chance);
            }
        }
        let parents: Vec<AgentId> = [parent].into_iter().chain(family.partner).collect();
        let (child, cause) = (tick.admit(persona), Cause::of(EngineEvent::Birth));
        tick.apply([happened(EngineEvent::Birth, child, parent)]);
        tick.apply(parents.into_iter().flat_map(|parent| {
            let adoption =
                Change::LifeAction { pair: [parent, child], action: LifeAction::Adopt, cause };
            [adoption, happened(EngineEvent::BecameParent, parent, child)]
        }));
        apply(tick, "newborn", &self.newborn, &[[child, parent]], EngineEvent::Birth)?;
        let housemates = tick.society().view().life(child).family.housemates.iter();
        let pairs: Vec<_> = housemates.flat_map(|&it| [[child, it], [it, child]]).collect();
        apply(tick, "kin", &self.kin, &pairs, EngineEvent::Birth).map(|()| child)
    }

    fn welcome(&self, tick: &mut Tick<'_>, host: AgentId) -> Result<AgentId, EvalError> {
        let key = AgentKey::of_arrival(
            PURPOSE.and("welcome"),
            [tick.society().view().key(host); 2],
            tick.now(),
        );
        let guest = tick.admit(self.newcomers.population.person(tick, key, None));
        tick.apply([happened(EngineEvent::Arrival, guest, host)]);
        apply(tick, "newcomer", &self.newcomer, &[[guest, host]], EngineEvent::Arrival)
            .map(|()| guest)
    }

    /// Family always mourns, and so does anyone else with a tie for whom `mourned_when` holds.
    fn mourn(&self, tick: &mut Tick<'_>, dead: &[AgentId]) -> Result<(), EvalError> {
        let moment = EvalContext::of(tick, PURPOSE.and("mourn"));
        let is_dead = |agent: &AgentId| dead.binary_search(agent).is_ok();
        let events = moment.for_everyone(|scope, out| {
            let (agent, family) = (scope.me, &moment.society.life(scope.me).family);
            let kin = || family.partner.iter().chain(&family.parents).chain(&family.children);
            let friends = moment
                .society
                .network
                .others(agent)
                .iter()
                .filter(|it| kin().all(|kin| kin != *it));
            for &other in kin().chain(friends).filter(|other| is_dead(other) && !is_dead(&agent)) {
                if kin().any(|kin| *kin == other)
                    || self.mourned_when.holds(&mut moment.scope(agent).with(other))?
                {
                    out.push(happened(EngineEvent::Bereaved, agent, other));
                }
            }
            Ok(())
        })?;
        tick.apply(events);
        Ok(())
    }

    /// To a partner, or else to the children in equal shares.
    fn bequeath(&self, tick: &mut Tick<'_>, agent: AgentId, dead: &[AgentId]) {
        let society = tick.society().view();
        let sim_core::Life { money, family, .. } = society.life(agent).clone();
        let survives =
            |heir: &AgentId| !society.life(*heir).is_gone && dead.binary_search(heir).is_err();
        let heirs: Vec<AgentId> = match family.partner.filter(survives) {
            Some(partner) => vec![partner],
            None => family.children.into_iter().filter(survives).collect(),
        };
        let (amount, cause) =
            (Money(money.0 / heirs.len().max(1) as i64), Cause::of(EngineEvent::Inheritance));
        tick.apply(heirs.into_iter().filter(|_| amount.0 > 0).flat_map(|heir| {
            let event = Event {
                amount: Some(amount.0 as f64),
                ..Event::between(cause.event, heir, agent, None)
            };
            [
                Change::Pay(Transfer {
                    from: Party::Agent(agent),
                    to: Party::Agent(heir),
                    amount,
                    cause,
                }),
                Change::Event(event),
            ]
        }));
    }

    fn remove(&self, tick: &mut Tick<'_>, agents: &[AgentId], kind: EngineEvent) {
        for &agent in agents {
            let (from, amount, cause) = (Party::Agent(agent), Money::LIMIT, Cause::of(kind));
            tick.apply(
                self.estates.map(|to| {
                    Change::Pay(Transfer { from, to: Party::Account(to), amount, cause })
                }),
            );
            tick.apply([Change::Event(Event::of(kind, agent))]);
        }
        tick.remove(agents);
    }
}

fn before_stats(compiler: &mut Compiler<'_>, texts: &[Text], context: ExprContext) -> Effects {
    let effects = on_arrival(compiler, texts, context);
    // One that did not compile is missing, and has an error of its own.
    if effects.0.len() == texts.len() {
        for (_, text) in effects.0.iter().zip(texts).filter(|it| it.0.changes_own_stat()) {
            let message = "their stats start after these effects, which would undo this; use the \
                           stat's `start`, or an event with `after`";
            compiler.diagnostics.error(text.span(), message);
        }
    }
    effects
}

/// Each pays out of what it had before any was paid, so the order does not matter.
fn repay_debts(tick: &mut Tick<'_>, dead: &[AgentId]) {
    let (society, cause, mut changes) =
        (tick.society().view(), Cause::of(EngineEvent::Death), Vec::new());
    for &agent in dead {
        let mut left = society.life(agent).money;
        for debt in &society.life(agent).debts {
            let amount = debt.owed.min(left);
            left.0 -= amount.0;
            changes.push(Change::LifeAction {
                pair: [agent, debt.lender],
                action: LifeAction::Repay(amount),
                cause,
            });
        }
    }
    tick.apply(changes);
}

fn happened(kind: EngineEvent, actor: AgentId, target: AgentId) -> Change {
    Change::Event(Event::between(kind.into(), actor, target, None))
}

fn apply(
    tick: &mut Tick<'_>,
    purpose: &str,
    effects: &Effects,
    pairs: &[[AgentId; 2]],
    kind: EngineEvent,
) -> Result<(), EvalError> {
    let (moment, mut pairs) = (EvalContext::of(tick, PURPOSE.and(purpose)), pairs.to_vec());
    moment.queue(effects.are_contested(), &mut pairs, |pair| pair[0]);
    let changes = gather(pairs.len(), |index, out| {
        let [agent, other] = pairs[index];
        effects.changes(&mut moment.scope(agent).with(other), Cause::of(kind), None, out)
    })?;
    tick.apply(changes);
    Ok(())
}

impl Mechanism for LifeCycle {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        if !self.schedule.is_due(tick.now()) {
            return Ok(());
        }
        let those = |tick: &Tick<'_>, purpose, when| {
            EvalContext::of(tick, PURPOSE.and(purpose)).those(when)
        };
        let mut parents = those(tick, "gives birth", &self.gives_birth_when)?;
        let mut hosts = those(tick, "welcomes", &self.welcomes_when)?;
        let moment = EvalContext::of(tick, PURPOSE);
        let is_contested = self.newborn.are_contested() || self.kin.are_contested();
        moment.queue(is_contested, &mut parents, |&parent| parent);
        moment.queue(self.newcomer.are_contested(), &mut hosts, |&host| host);
        let dead = those(tick, "dies", &self.dies_when)?;
        let leavers = those(tick, "leaves", &self.leaves_when)?;
        if tick.society().view().everyone().len() + parents.len() + hosts.len()
            > MAX_AGENTS as usize
        {
            let now = tick.now();
            return Err(TickError::Rule(format!(
                "over {MAX_AGENTS} people would have lived by tick {now}"
            )));
        }
        let mut arrivals = Vec::new();
        for parent in parents {
            arrivals.push(self.give_birth(tick, parent)?);
        }
        for host in hosts {
            arrivals.push(self.welcome(tick, host)?);
        }
        self.newcomers.start(tick, &arrivals)?;
        self.newcomers.settle(tick, &arrivals)?;

        if !dead.is_empty() {
            self.mourn(tick, &dead)?;
            repay_debts(tick, &dead);
            dead.iter().for_each(|&agent| self.bequeath(tick, agent, &dead));
            self.remove(tick, &dead, EngineEvent::Death);
        }
        let society = tick.society().view();
        let leavers = leavers.into_iter().filter(|&agent| !society.life(agent).is_gone);
        let mut leavers: Vec<AgentId> =
            leavers.flat_map(|agent| society.nuclear_family(agent)).collect();
        leavers.sort_unstable();
        leavers.dedup();
        self.remove(tick, &leavers, EngineEvent::Departure);
        Ok(())
    }
}
