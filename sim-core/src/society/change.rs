//! How people, their ties and their money change during a run. Changes are worked out in parallel,
//! from the state before any of them, and applied in order.

use rand::RngExt;

use super::{Society, SocietyMut};
use crate::components::life::{Appointment, Job};
use crate::components::memory::{Memory, MemoryDetail};
use crate::components::money::Money;
use crate::ids::{
    AgentId, AttributeId, DecisionId, MemoryKindId, QuestionId, StatId, StockId, TieKindId,
};
use crate::log::{Cause, EngineEvent, Event, FormedMemory, TickLog, Transfer};
use crate::resources::network::Tie;
use crate::rng::{RngDomain, RngKey};

/// An operation on a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Add(f64),
    Set(f64),
}

impl Edit {
    #[inline]
    fn applied_to(self, value: f64) -> f64 {
        match self {
            Self::Add(amount) => value + amount,
            Self::Set(new) => new,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feeling {
    Affection,
    Respect,
}

/// An action by one agent, most often towards another. It has no effect if it is no longer
/// possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LifeAction {
    Lend(Money),
    Repay(Money),
    /// Cancels what the other owes.
    Forgive,
    Couple,
    Marry,
    Separate,
    /// Becomes the other's parent.
    Adopt,
    MoveOut,
    Quit,
}

/// One change to the society, as a mechanism asks for it.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Attribute {
        agent: AgentId,
        attribute: AttributeId,
        edit: Edit,
    },
    Stat {
        agent: AgentId,
        stat: StatId,
        edit: Edit,
    },
    Stock {
        stock: StockId,
        edit: Edit,
    },
    /// Moves up to `amount` from a stock to a stat, as far as the bounds of both allow.
    Take {
        agent: AgentId,
        stat: StatId,
        stock: StockId,
        amount: f64,
    },
    /// Records the option that an agent picked and now holds, for later conditions to read.
    Pick {
        agent: AgentId,
        question: QuestionId,
        option: Option<u8>,
    },
    /// Changes a feeling, and forms the tie if there is none.
    Feel {
        agent: AgentId,
        other: AgentId,
        feeling: Feeling,
        edit: Edit,
        cause: Option<DecisionId>,
    },
    /// Sets a tie, with no event and no regard to the limit on ties.
    Tie {
        agent: AgentId,
        other: AgentId,
        tie: Tie,
    },
    EndTie {
        agent: AgentId,
        other: AgentId,
        cause: Option<DecisionId>,
    },
    Remember {
        agent: AgentId,
        memory: Memory,
    },
    /// Forms or strengthens a belief. A memory of certainty `c` removes the share `c` of the
    /// agent's remaining doubt about the same belief.
    Persuade {
        agent: AgentId,
        memory: Memory,
    },
    /// Drops the memories of a kind, or only the one about `about` if that is given.
    Forget {
        agent: AgentId,
        kind: MemoryKindId,
        about: Option<AgentId>,
    },
    Pay(Transfer),
    LifeAction {
        pair: [AgentId; 2],
        action: LifeAction,
        cause: Cause,
    },
    Job {
        agent: AgentId,
        job: Option<Job>,
    },
    Appointment {
        agent: AgentId,
        appointment: Option<Appointment>,
    },
    /// Changes nothing but the log.
    Event(Event),
}

impl Society {
    pub(crate) fn apply(&mut self, changes: impl IntoIterator<Item = Change>, log: &mut TickLog) {
        let mut society = self.edit();
        changes.into_iter().for_each(|change| society.apply(&change, log));
    }
}

impl SocietyMut<'_> {
    #[inline(always)]
    fn apply(&mut self, change: &Change, log: &mut TickLog) {
        match *change {
            Change::Stat { agent, stat, edit } => {
                let bounds = &self.catalog.stats[stat.index()];
                let value = &mut self.stats[self.network.row(agent)].0[stat.index()];
                *value = edit.applied_to(*value).clamp(bounds.min, bounds.max);
            }
            Change::Stock { stock, edit } => {
                let level = &mut self.registry.stocks[stock.index()];
                *level = self.catalog.stocks[stock.index()].nearest(edit.applied_to(*level));
            }
            // The placeholder for archived agents must stay empty.
            Change::Take { agent, .. }
            | Change::Pick { agent, .. }
            | Change::Job { agent, .. }
            | Change::Appointment { agent, .. }
                if self.network.row(agent) == 0 => {}
            Change::Take { agent, stat, stock, amount } => self.take(agent, stat, stock, amount),
            Change::Attribute { agent, attribute, edit } => {
                let value =
                    &mut self.personas[self.network.row(agent)].attributes[attribute.index()];
                *value = self.catalog.attributes[attribute.index()]
                    .kind
                    .nearest(edit.applied_to(*value));
            }
            Change::Pick { agent, question, option } => {
                self.picks[self.network.row(agent)].0[question.index()] = option;
            }
            // A player may pick themselves, and then no tie or payment results.
            Change::Feel { agent, other, .. } if agent == other => {}
            Change::Pay(Transfer { from, to, .. }) if from == to => {}
            Change::LifeAction { pair: [agent, other], action, .. }
                if agent == other && !matches!(action, LifeAction::MoveOut | LifeAction::Quit) => {}
            Change::Feel { agent, other, feeling, edit, cause } => {
                if self.network.tie(agent, other).is_none() && self.are_here([agent, other]) {
                    self.form_tie(agent, other, cause, log);
                }
                if let Some(tie) = self.network.tie_mut(agent, other) {
                    let value = match feeling {
                        Feeling::Affection => &mut tie.affection,
                        Feeling::Respect => &mut tie.respect,
                    };
                    *value =
                        (edit.applied_to((*value).into()) as f32).clamp(-Tie::LIMIT, Tie::LIMIT);
                    tie.touched = log.tick;
                }
            }
            Change::Tie { agent, other, tie } => self.network.set(agent, other, tie),
            Change::EndTie { agent, other, cause } => self.end_tie(agent, other, cause, log),
            Change::Remember { agent, .. } if !self.are_here([agent]) => {}
            Change::LifeAction { pair, .. } if !self.are_here(pair) => {}
            Change::Remember { agent, ref memory } => {
                let formed =
                    self.memories[self.network.row(agent)].add(self.catalog, memory.clone());
                log.memories.extend(formed.map(|memory| FormedMemory { agent, memory }));
            }
            Change::Persuade { agent, ref memory } => self.persuade(agent, memory, log),
            Change::Forget { agent, kind, about } => {
                self.memories[self.network.row(agent)].forget(kind, about);
            }
            Change::Pay(transfer) => drop(self.pay(transfer, log)),
            Change::LifeAction { pair, action, cause } => {
                self.apply_life_action(pair, action, cause, log)
            }
            Change::Job { agent, job } => {
                let life = &mut self.lives[self.network.row(agent)];
                let employer = |job: Option<Job>| job.map(|job| job.employer);
                life.jobs_held += u32::from(job.is_some() && employer(job) != employer(life.job));
                life.job = job;
            }
            Change::Appointment { agent, appointment } => {
                self.lives[self.network.row(agent)].appointment = appointment;
            }
            Change::Event(event) => log.events.push(event),
        }
    }

    #[inline(never)]
    fn persuade(&mut self, agent: AgentId, memory: &Memory, log: &mut TickLog) {
        let held = self.memories[self.network.row(agent)]
            .iter()
            .find(|held| held.is(memory.kind, memory.about));
        let old = held.map_or(0.0, Memory::certainty);
        let hearsay =
            memory.source().map(|source| (source, old + (1.0 - old) * memory.certainty()));
        let detail =
            MemoryDetail { quote: memory.quote().cloned(), hearsay, ..MemoryDetail::default() };
        let memory = Memory::new(memory.tick, memory.kind, memory.about, detail);
        self.apply(&Change::Remember { agent, memory }, log);
    }

    #[inline(never)]
    fn take(&mut self, agent: AgentId, stat: StatId, stock: StockId, amount: f64) {
        let from = &self.catalog.stocks[stock.index()];
        let to = &self.catalog.stats[stat.index()];
        let level = &mut self.registry.stocks[stock.index()];
        let held = &mut self.stats[self.network.row(agent)].0[stat.index()];
        let moved = amount.min(*level - from.min).min(to.max - *held);
        *level = from.nearest(*level - moved);
        *held = to.nearest(*held + moved);
    }

    /// Returns whether all these agents are still here. An effect may concern someone who has just
    /// gone.
    pub(crate) fn are_here(&self, agents: impl IntoIterator<Item = AgentId>) -> bool {
        agents.into_iter().all(|agent| !self.lives[self.network.row(agent)].is_gone)
    }

    #[inline(never)]
    fn apply_life_action(
        &mut self,
        pair: [AgentId; 2],
        action: LifeAction,
        cause: Cause,
        log: &mut TickLog,
    ) {
        let [actor, other] = pair;
        let decision = cause.decision;
        let was_married = self.lives[self.network.row(actor)].family.is_married;
        let (is_done, kind) = match action {
            LifeAction::Lend(amount) => return self.lend(pair, amount, cause, log),
            LifeAction::Repay(amount) => return self.repay(pair, amount, cause, log),
            LifeAction::Forgive => return self.write_off(pair, cause, log),
            LifeAction::Adopt => return self.adopt(pair),
            LifeAction::Couple => (self.couple(pair), EngineEvent::Coupled),
            LifeAction::Marry => (self.marry(pair), EngineEvent::Marriage),
            LifeAction::Separate if was_married => (self.separate(pair), EngineEvent::Divorce),
            LifeAction::Separate => (self.separate(pair), EngineEvent::Breakup),
            LifeAction::MoveOut => (self.move_out(actor), EngineEvent::MovedOut),
            LifeAction::Quit => {
                (self.lives[self.network.row(actor)].job.take().is_some(), EngineEvent::LeftJob)
            }
        };
        let target = Some(other).filter(|&other| other != actor);
        log.events.extend(is_done.then_some(Event { target, decision, ..Event::of(kind, actor) }));
    }

    /// Forms a neutral tie. An agent who is at the limit on ties first loses its weakest.
    fn form_tie(
        &mut self,
        agent: AgentId,
        other: AgentId,
        cause: Option<DecisionId>,
        log: &mut TickLog,
    ) {
        let key = |id: AgentId| self.personas[self.network.row(id)].key;
        // The society has no seed, so the tie-break depends only on the two people and the tick.
        let rng_key = RngKey::new(0, RngDomain::new("crowded out"), log.tick).agent(key(agent));
        let tie_break = |other| rng_key.other(key(other)).stream().random();
        if self.network.ties_of(agent).len() >= self.catalog.max_ties
            && let Some(weakest) = self.network.weakest(agent, tie_break)
        {
            self.end_tie(agent, weakest, cause, log);
        }
        let kind = TieKindId::from(self.catalog.tie_kinds.len().saturating_sub(1));
        self.network.set(
            agent,
            other,
            Tie { kind, affection: 0.0, respect: 0.0, touched: log.tick },
        );
        log.events.push(Event::between(EngineEvent::TieFormed.into(), agent, other, cause));
    }

    pub(crate) fn end_tie(
        &mut self,
        agent: AgentId,
        other: AgentId,
        cause: Option<DecisionId>,
        log: &mut TickLog,
    ) {
        if self.network.remove(agent, other).is_some() {
            self.registry.forget_approaches(agent, other);
            log.events.push(Event::between(EngineEvent::TieEnded.into(), agent, other, cause));
        }
    }
}
