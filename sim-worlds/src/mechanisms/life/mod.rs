//! `[life]`: agents are born, arrive, die and move away. Effects make and end the couples.

mod adoption;
pub(crate) mod family;
mod household;
pub(crate) mod initial_families;
pub(crate) mod names;

use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{
    AccountId, AgentId, AgentKey, AttributeId, AttributeKind, Cause, Change, Changes,
    EngineBuilder, Event, EventKindId, Money, Party, Plugin, RngDomain, Tick, TickError, TickLog,
    Transfer, tick_system,
};

use self::adoption::Adoption;
use self::family::{Families, Family, FamilyChange, FamilyStep, Kinship};
use self::household::Households;
use self::initial_families::InitialFamilies;
use super::arrivals::{Arrivals, on_arrival};
use super::ledger::payments::{MONEY_LIMIT, Payment, Wallet};
use crate::compile::Compiler;
use crate::compile::gaps::fill_hint;
use crate::config::{LifeConfig, Text};
use crate::engine_event::EngineEvent;
use crate::expr::{EvalError, Expr, ExprContext};
use crate::population::{MAX_AGENTS, TakenNames};
use crate::runtime::{Effects, EvalContext, Phase, Recurrence, parallel_parts};

const RNG_DOMAIN: RngDomain = RngDomain::new("life");

pub(crate) struct LifeCycle {
    schedule: Recurrence,
    gives_birth_when: Expr,
    welcomes_when: Expr,
    dies_when: Expr,
    leaves_when: Expr,
    completes_when: Expr,
    mourned_when: Expr,
    /// The account that takes the money that has no heir, and the money of agents who move away.
    estates: Option<AccountId>,
    /// Each inherited attribute, with how closely a child follows its parents' mean.
    heredity: Vec<(AttributeId, f64)>,
    newborn: Effects,
    newcomer: Effects,
    kin: Effects,
    founders: InitialFamilies,
    /// The rules of adoption, and the kind of event that it logs.
    adoption: Option<(Adoption, EventKindId)>,
    arrivals: Arc<Arrivals>,
}

impl LifeCycle {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        config: &LifeConfig,
        arrivals: Arc<Arrivals>,
    ) -> Self {
        let agent_context = ExprContext::STATE | ExprContext::RANDOM;
        let pair = ExprContext::STATE | ExprContext::OTHER;
        let estates = config.estates.as_ref().and_then(|name| {
            compiler.find("account", name, |catalog| {
                catalog.accounts.iter().flatten().map(String::as_str).collect()
            })
        });
        if let Some(condition) = config.dies_when.as_ref().or(config.leaves_when.as_ref()) {
            let has_heir = config.estates.is_some() || compiler.catalog.accounts.is_none();
            let message =
                "with a [ledger], this needs `estates`: the account that takes what they leave";
            compiler.diagnostics.require(has_heir, condition.span(), message);
        }
        if let Some(condition) = &config.completes_when {
            let message = "this key has no effect without `leaves_when`";
            compiler.diagnostics.require(config.leaves_when.is_some(), condition.span(), message);
        }
        let inherited = |(name, share): (&Text, _)| {
            let id = compiler.attribute(name)?;
            let share = compiler.bounded(share, 0.0..=1.0);
            let is_number = matches!(
                compiler.catalog.attributes[id.index()].kind,
                AttributeKind::Number { .. }
            );
            compiler.attribute_ranges[id.index()] = [f64::MIN, f64::MAX];
            if compiler.catalog.attributes[id.index()].has_gaps {
                let hint = fill_hint(name.get_ref());
                let message = format!(
                    "{}, and a gap cannot be inherited; {hint}",
                    compiler.describe_gaps(id)
                );
                compiler.diagnostics.error(name.span(), message);
            }
            compiler
                .diagnostics
                .require(is_number, name.span(), "only a number can be inherited")
                .then_some((id, share))
        };
        Self {
            heredity: config.heredity.iter().filter_map(inherited).collect(),
            schedule: Recurrence::compile(compiler, &config.every, &config.on),
            gives_birth_when: compiler.condition_or_false(&config.gives_birth_when, agent_context),
            welcomes_when: compiler.condition_or_false(&config.welcomes_when, agent_context),
            dies_when: compiler.condition_or_false(&config.dies_when, agent_context),
            leaves_when: compiler.condition_or_false(&config.leaves_when, agent_context),
            completes_when: compiler.condition_or_false(&config.completes_when, agent_context),
            mourned_when: compiler.condition_or_false(&config.mourned_when, pair),
            estates: estates.map(AccountId::from),
            newborn: compile_before_stats(compiler, &config.newborn, pair),
            newcomer: compile_before_stats(compiler, &config.newcomer, pair),
            kin: Effects::compile(compiler, &config.kin, pair),
            founders: compiler.for_founders(true, |compiler| {
                InitialFamilies::compile(compiler, &config.founders)
            }),
            adoption: Adoption::compile(compiler, config).map(|adoption| {
                let event = compiler.event_kind("adopted");
                compiler.events_with_targets.push(event);
                (adoption, event)
            }),
            arrivals,
        }
    }

    /// Gives the founders their families.
    pub(crate) fn create_initial_families(
        &self,
        tick: &mut Tick<'_>,
        along_ties: bool,
    ) -> Result<(), EvalError> {
        self.founders.create(tick, along_ties)?;
        let society = tick.society();
        let families = Families::new(&society);
        let at_home = |&agent: &AgentId| self.kin_of(&families, agent).map(move |kin| [agent, kin]);
        let pairs: Vec<_> = society.living().iter().flat_map(at_home).collect();
        apply_to_pairs(tick, "kin", &self.kin, &pairs, EngineEvent::Arrival)?;
        self.adopt(tick)
    }

    /// Makes each orphan the child of whoever adopts it, and of any partner of theirs.
    fn adopt(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let Some((adoption, event)) = &self.adoption else { return Ok(()) };
        for [orphan, parent] in adoption.matches(tick)? {
            let partner = tick.society().agents::<Family>().get(parent).partner;
            let mut changes =
                Changes::from_iter([Change::Event(Event::between(*event, orphan, parent, None))]);
            for parent in [parent].into_iter().chain(partner) {
                changes.act(FamilyChange(FamilyStep::Adopt, [parent, orphan], None));
            }
            tick.apply_lists(&[changes]);
            self.join_family(tick, orphan, *event)?;
        }
        Ok(())
    }

    /// Applies `kin` between a child and each of its new housemates, each way.
    fn join_family(
        &self,
        tick: &mut Tick<'_>,
        child: AgentId,
        cause: impl Into<EventKindId>,
    ) -> Result<(), EvalError> {
        let housemates = self.kin_of(&Families::new(&tick.society()), child);
        let pairs: Vec<_> = housemates.flat_map(|kin| [[child, kin], [kin, child]]).collect();
        apply_to_pairs(tick, "kin", &self.kin, &pairs, cause)
    }

    /// Returns the housemates that `kin` applies to. A world without those effects lists none, since
    /// a household has as many pairs as its size squared.
    fn kin_of(&self, families: &Families<'_>, agent: AgentId) -> std::vec::IntoIter<AgentId> {
        if self.kin.0.is_empty() { Vec::new() } else { families.housemates(agent) }.into_iter()
    }

    fn give_birth(
        &self,
        tick: &mut Tick<'_>,
        parent: AgentId,
        names: &mut TakenNames,
    ) -> Result<AgentId, EvalError> {
        let society = tick.society();
        let family = society.agents::<Family>().get(parent);
        let parents = [parent, family.partner.unwrap_or(parent)];
        let key = AgentKey::of_arrival(
            RNG_DOMAIN.and("birth"),
            parents.map(|parent| society.key(parent)),
            family.children.len() as u32,
        );
        let surname = society.persona(parent).name.rsplit(' ').next();
        let mut persona = self.arrivals.population.sample_person(tick, key, surname, names);
        for &(id, share) in &self.heredity {
            let kind = &society.catalog.attributes[id.index()].kind;
            let value = &mut persona.attributes[id.index()];
            if let AttributeKind::Number { centre, .. } = *kind {
                let [a, b] =
                    parents.map(|parent| society.persona(parent).attributes[id.index()] - centre);
                // The rest is random, scaled so that the spread stays the same over generations.
                let chance = (1.0 - share * share / 2.0).sqrt() * (*value - centre);
                *value = kind.nearest(centre + share * a.midpoint(b) + chance);
            }
        }
        let parents: Vec<AgentId> = [parent].into_iter().chain(family.partner).collect();
        let child = tick.admit(vec![persona])[0];
        let mut changes = Changes::from_iter([event_between(EngineEvent::Birth, child, parent)]);
        for parent in parents {
            changes.act(FamilyChange(FamilyStep::Adopt, [parent, child], None));
            changes.push(event_between(EngineEvent::BecameParent, parent, child));
        }
        tick.apply_lists(&[changes]);
        apply_to_pairs(tick, "newborn", &self.newborn, &[[child, parent]], EngineEvent::Birth)?;
        self.join_family(tick, child, EngineEvent::Birth).map(|()| child)
    }

    /// Adds a newcomer as the guest of `host`.
    fn welcome(
        &self,
        tick: &mut Tick<'_>,
        host: AgentId,
        names: &mut TakenNames,
    ) -> Result<AgentId, EvalError> {
        let key = AgentKey::of_arrival(
            RNG_DOMAIN.and("welcome"),
            [tick.society().key(host); 2],
            tick.now(),
        );
        let guest =
            tick.admit(vec![self.arrivals.population.sample_person(tick, key, None, names)])[0];
        tick.apply([event_between(EngineEvent::Arrival, guest, host)]);
        apply_to_pairs(tick, "newcomer", &self.newcomer, &[[guest, host]], EngineEvent::Arrival)
            .map(|()| guest)
    }

    /// Logs a bereavement for each partner, parent and child of the `dead`, and for anyone else
    /// with a tie for whom `mourned_when` holds.
    fn mourn(&self, tick: &mut Tick<'_>, dead: &[AgentId]) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, RNG_DOMAIN.and("mourn"));
        let is_dead = |agent: &AgentId| dead.binary_search(agent).is_ok();
        let living = context.society.living();
        let families = context.society.agents::<Family>();
        let events = parallel_parts(living.len(), |index, out: &mut Changes| {
            let agent = living[index];
            let family = families.get(agent);
            let kin = || family.partner.iter().chain(&family.parents).chain(&family.children);
            let friends = context
                .society
                .network
                .others(agent)
                .iter()
                .filter(|other| is_dead(other) && kin().all(|kin| kin != *other));
            for &other in kin().chain(friends).filter(|other| is_dead(other) && !is_dead(&agent)) {
                if kin().any(|kin| *kin == other)
                    || self.mourned_when.holds(&mut context.scope(agent).with(other))?
                {
                    out.push(event_between(EngineEvent::Bereaved, agent, other));
                }
            }
            Ok(())
        })?;
        tick.apply_lists(&events);
        Ok(())
    }

    /// Passes a dead agent's money to its partner, or else to its children in equal shares.
    fn bequeath(&self, tick: &mut Tick<'_>, agent: AgentId, dead: &[AgentId]) {
        let society = tick.society();
        let money = society.agents::<Wallet>().get(agent).money;
        let family = society.agents::<Family>().get(agent);
        let survives =
            |heir: &AgentId| !society.is_gone(*heir) && dead.binary_search(heir).is_err();
        let heirs: Vec<AgentId> = match family.partner.filter(survives) {
            Some(partner) => vec![partner],
            None => family.children.iter().copied().filter(survives).collect(),
        };
        let amount = Money(money.0 / heirs.len().max(1) as i64);
        let cause = Cause::of(EngineEvent::Inheritance);
        let mut changes = Changes::default();
        for heir in heirs.into_iter().filter(|_| amount.0 > 0) {
            changes.act(Payment::Pay(Transfer {
                from: Party::Agent(agent),
                to: Party::Agent(heir),
                amount,
                cause,
            }));
            let amount = Some(amount.0 as f64);
            changes.push(Change::Event(Event {
                amount,
                ..Event::between(cause.event, heir, agent, None)
            }));
        }
        tick.apply_lists(&[changes]);
    }

    /// Moves the agents' remaining money to `estates`, logs the event, and removes the agents.
    /// The event has an amount of 1 for those in `completed`, which is sorted.
    fn remove(
        &self,
        tick: &mut Tick<'_>,
        agents: &[AgentId],
        kind: EngineEvent,
        completed: &[AgentId],
    ) {
        let mut changes = Changes::default();
        for &agent in agents {
            if let Some(estates) = self.estates {
                let [from, to] = [Party::Agent(agent), Party::Account(estates)];
                changes.act(Payment::Pay(Transfer {
                    from,
                    to,
                    amount: MONEY_LIMIT,
                    cause: Cause::of(kind),
                }));
            }
            let amount = completed.binary_search(&agent).is_ok().then_some(1.0);
            changes.push(Change::Event(Event { amount, ..Event::of(kind, agent) }));
        }
        tick.apply_lists(&[changes]);
        tick.remove(agents);
    }
}

/// Returns whether an agent left in this tick with its stay completed, so that its leaving has no price.
pub fn completes_stay(log: &TickLog, agent: AgentId) -> bool {
    let departure = EngineEvent::Departure.into();
    log.events
        .iter()
        .any(|event| event.kind == departure && event.actor == agent && event.amount.is_some())
}

/// Compiles effects that apply before a new agent's stats are set, and reports any that would
/// change those stats.
fn compile_before_stats(
    compiler: &mut Compiler<'_>,
    texts: &[Text],
    context: ExprContext,
) -> Effects {
    let effects = on_arrival(compiler, texts, context);
    // An effect that did not compile is missing from the list, and has an error of its own.
    if effects.0.len() == texts.len() {
        for (_, text) in effects.0.iter().zip(texts).filter(|(effect, _)| effect.changes_own_stat())
        {
            let message = "their stats start after these effects, which would undo this; use the \
                           stat's `start`, or an event with `after`";
            compiler.diagnostics.error(text.span(), message);
        }
    }
    effects
}

/// Drops the gossip about those who have died or left.
fn forget_gossip(tick: &mut Tick<'_>) {
    let society = tick.society();
    let kinds = society.catalog.memories.iter().enumerate().filter(|(_, kind)| kind.is_gossip);
    let mut changes = Vec::new();
    for kind in kinds.map(|(index, _)| index.into()) {
        for &agent in society.living() {
            let subjects = society.memories(agent).of_kind(kind).map(|memory| memory.about);
            let gone = subjects.filter(|about| about.is_some_and(|about| society.is_gone(about)));
            changes.extend(gone.map(|about| Change::Forget { agent, kind, about }));
        }
    }
    tick.apply(changes);
}

/// Repays the debts of the `dead`. Each pays from what it had before any repayment, so the order
/// does not matter.
fn repay_debts(tick: &mut Tick<'_>, dead: &[AgentId]) {
    let wallets = tick.society().agents::<Wallet>();
    let cause = Cause::of(EngineEvent::Death);
    let mut payments = Vec::new();
    for &agent in dead {
        let mut remaining = wallets.get(agent).money;
        for debt in &wallets.get(agent).debts {
            let amount = debt.owed.min(remaining);
            remaining.0 -= amount.0;
            payments.push(Payment::Repay([agent, debt.lender], amount, cause));
        }
    }
    tick.act(payments);
}

fn event_between(kind: EngineEvent, actor: AgentId, target: AgentId) -> Change {
    Change::Event(Event::between(kind.into(), actor, target, None))
}

/// Applies effects to the first agent of each pair, with the second as the other. `label` names the
/// random domain.
fn apply_to_pairs(
    tick: &mut Tick<'_>,
    label: &str,
    effects: &Effects,
    pairs: &[[AgentId; 2]],
    kind: impl Into<EventKindId>,
) -> Result<(), EvalError> {
    if effects.0.is_empty() {
        return Ok(());
    }
    let context = EvalContext::new(tick, RNG_DOMAIN.and(label));
    let mut pairs = pairs.to_vec();
    context.sort_fairly(effects.are_contested(), &mut pairs, |pair| pair[0]);
    let person = |index: usize| (pairs[index][0], Some(pairs[index][1]));
    let cause = Cause::of(kind);
    let changes = context.in_batches(pairs.len(), person, |scope, _, out| {
        effects.changes(scope, cause, None, out)
    })?;
    tick.apply_lists(&changes);
    Ok(())
}

impl Plugin for LifeCycle {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.add_component::<Family>();
        engine.add_saved_resource(Households::default());
        engine.add_observer(family::house_arrivals);
        engine.add_observer(family::part_with_leavers);
        names::add_table_columns(engine);
        let system = tick_system("life", &self, Self::run);
        engine.add_system(Phase::Life, system.run_if(self.schedule.is_due()));
    }
}

impl LifeCycle {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let agents_where = |tick: &Tick<'_>, label, when| {
            EvalContext::new(tick, RNG_DOMAIN.and(label)).agents_where(when)
        };
        let mut parents = agents_where(tick, "gives birth", &self.gives_birth_when)?;
        let mut hosts = agents_where(tick, "welcomes", &self.welcomes_when)?;
        let context = EvalContext::new(tick, RNG_DOMAIN);
        let is_contested = self.newborn.are_contested() || self.kin.are_contested();
        context.sort_fairly(is_contested, &mut parents, |&parent| parent);
        context.sort_fairly(self.newcomer.are_contested(), &mut hosts, |&host| host);
        let dead = agents_where(tick, "dies", &self.dies_when)?;
        let leavers = agents_where(tick, "leaves", &self.leaves_when)?;
        let completed = agents_where(tick, "completes", &self.completes_when)?;
        if tick.society().everyone().len() + parents.len() + hosts.len() > MAX_AGENTS as usize {
            let now = tick.now();
            return Err(TickError::Rule(format!(
                "over {MAX_AGENTS} people would have lived by tick {now}, which is the limit"
            )));
        }
        let society = tick.society();
        let namesakes = if parents.is_empty() && hosts.is_empty() { &[] } else { society.living() };
        let names = &mut TakenNames::of(&society, namesakes);
        let mut new_agents = Vec::new();
        for parent in parents {
            new_agents.push(self.give_birth(tick, parent, names)?);
        }
        for host in hosts {
            new_agents.push(self.welcome(tick, host, names)?);
        }
        self.arrivals.start(tick, &new_agents)?;
        self.arrivals.apply_arrival_effects(tick, &new_agents)?;

        if !dead.is_empty() {
            self.mourn(tick, &dead)?;
            if self.estates.is_some() {
                repay_debts(tick, &dead);
                dead.iter().for_each(|&agent| self.bequeath(tick, agent, &dead));
            }
            self.remove(tick, &dead, EngineEvent::Death, &[]);
        }
        let society = tick.society();
        let leavers = leavers.into_iter().filter(|&agent| !society.is_gone(agent));
        let families = Families::new(&society);
        let mut leavers: Vec<AgentId> =
            leavers.flat_map(|agent| families.nuclear_family(agent)).collect();
        leavers.sort_unstable();
        leavers.dedup();
        self.remove(tick, &leavers, EngineEvent::Departure, &completed);
        if !dead.is_empty() || !leavers.is_empty() {
            forget_gossip(tick);
        }
        Ok(self.adopt(tick)?)
    }
}
