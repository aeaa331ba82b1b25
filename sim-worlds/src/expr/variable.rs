//! The variables that an expression can read, and how each is looked up.

use sim_core::{
    AgentId, AttributeId, Memory, MemoryKindId, QuestionId, SlotOwner, StatId, StockId, TieKindId,
};

use super::context::ExprContext;
use super::scope::Scope;

/// A belief that is less certain than this is not passed on.
const MIN_CERTAINTY_TO_TELL: f32 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Variable {
    Tick,
    Turn,
    Heard,
    Amount,
    /// Whether the other is the agent itself.
    Oneself,
    /// The value at this index of [`Scope::local`]. The context tells apart the values of different
    /// mechanisms.
    Local(ExprContext, u16),
    Population,
    Founders,
    Stock(StockId),
    Attribute(SlotOwner, AttributeId),
    /// Whether an attribute has a value, and is no gap.
    Known(SlotOwner, AttributeId),
    Stat(SlotOwner, StatId),
    /// The option that an agent last picked in a choice.
    Pick(SlotOwner, QuestionId),
    /// A hidden stat that a mechanism keeps, and no effect can change.
    Note(SlotOwner, StatId),
    /// A built-in property of one agent.
    Own(SlotOwner, AgentField),
    /// A property of the tie that this person holds to the other one.
    Tie(SlotOwner, TieField),
    /// A property of this person's relation to the other one, whether or not they have a tie.
    Bond(SlotOwner, PairField),
    /// Whether the agent has a memory of this kind. If there is an other, it must be about them.
    Remembers(MemoryKindId),
    /// Whether the agent has a memory of this kind that it can tell the other.
    Knows(MemoryKindId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum AgentField {
    Ties,
    TiesOfKind(TieKindId),
    Clustering,
    Arrived,
    Booked,
    Money,
    Debt,
    Employed,
    Employer,
    Rank,
    Pay,
    Tenure,
    JobsHeld,
    Partnered,
    Married,
    Children,
    Dependants,
    Housemates,
    LivesWithParent,
    /// Whether the intervention at this index of the catalog has been applied to the agent.
    Treated(u16),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TieField {
    Exists,
    Kind,
    Affection,
    Respect,
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PairField {
    Mutual,
    Impression,
    Debt,
    DebtAge,
    Colleague,
    Partner,
    Parent,
    Child,
    Kin,
    Housemate,
}

/// Encodes an optional index as a category, in which `'none'` is 0 and the names count from 1.
fn or_none(index: Option<usize>) -> f64 {
    index.map_or(0.0, |index| index as f64 + 1.0)
}

impl<'a> Scope<'a> {
    pub(super) fn variable(&mut self, variable: &Variable) -> f64 {
        let society = self.society;
        match *variable {
            Variable::Tick => self.tick.into(),
            Variable::Turn => self.turn.into(),
            Variable::Heard => or_none(self.heard),
            Variable::Amount => self.amount,
            Variable::Oneself => (self.other == Some(self.me)).into(),
            Variable::Local(_, index) => self.local[usize::from(index)],
            Variable::Population => society.living().len() as f64,
            Variable::Founders => society.registry.founders as f64,
            Variable::Stock(id) => society.registry.stocks[id.index()],
            Variable::Attribute(who, id) => {
                let value = society.persona(self.who(who)).attributes[id.index()];
                self.has_read_gap |= value.is_nan();
                value
            }
            Variable::Known(who, id) => {
                society.persona(self.who(who)).attribute(id.index()).is_some().into()
            }
            Variable::Stat(who, id) | Variable::Note(who, id) => {
                society.stats(self.who(who))[id.index()]
            }
            Variable::Pick(who, id) => {
                or_none(society.picks(self.who(who))[id.index()].map(usize::from))
            }
            Variable::Own(who, field) => self.agent_field(self.who(who), field),
            Variable::Bond(who, field) => self.pair_field(self.pair(who), field),
            Variable::Remembers(kind) => {
                society.memories(self.me).iter().any(|memory| memory.is(kind, self.other)).into()
            }
            Variable::Knows(kind) => self.tellable_memory(SlotOwner::Me, kind).is_some().into(),
            Variable::Tie(who, field) => {
                let tie = match who {
                    SlotOwner::Me => self.tie.as_deref(),
                    SlotOwner::Other => society.network.tie(self.who(who), self.me),
                };
                tie.map_or(0.0, |tie| match field {
                    TieField::Exists => 1.0,
                    TieField::Kind => or_none(Some(tie.kind.index())),
                    TieField::Affection => tie.affection.into(),
                    TieField::Respect => tie.respect.into(),
                    TieField::Idle => (self.tick - tie.touched).into(),
                })
            }
        }
    }

    /// Returns the two people of the scope, with `who` first.
    pub(super) fn pair(&self, who: SlotOwner) -> [AgentId; 2] {
        [
            self.who(who),
            self.who(if who == SlotOwner::Me { SlotOwner::Other } else { SlotOwner::Me }),
        ]
    }

    /// Returns the teller's strongest memory of a kind that is neither about the listener nor from
    /// them.
    pub(super) fn tellable_memory(
        &self,
        teller: SlotOwner,
        kind: MemoryKindId,
    ) -> Option<&'a Memory> {
        let [teller, listener] = self.pair(teller);
        let catalog = self.society.catalog;
        let is_tellable = |memory: &&Memory| {
            memory.kind == kind
                && memory.certainty() >= MIN_CERTAINTY_TO_TELL
                && ![memory.about, memory.source()].contains(&Some(listener))
        };
        let strength = |memory: &Memory| memory.strength(catalog, self.tick);
        let tellable = self.society.memories(teller).iter().filter(is_tellable);
        tellable.max_by(|a, b| strength(a).total_cmp(&strength(b)))
    }

    fn agent_field(&self, agent: AgentId, field: AgentField) -> f64 {
        let network = self.society.network;
        let life = self.society.life(agent);
        let job = &life.job;
        let family = &life.family;
        match field {
            AgentField::Ties => network.others(agent).len() as f64,
            AgentField::TiesOfKind(kind) => {
                network.ties_of(agent).filter(|(_, tie)| tie.kind == kind).count() as f64
            }
            AgentField::Treated(index) => {
                let name = &self.society.catalog.interventions[usize::from(index)];
                self.society.registry.is_treated(name, agent).into()
            }
            AgentField::Clustering => network.clustering(agent),
            AgentField::Arrived => life.arrived.into(),
            AgentField::Booked => life.is_booked(self.tick).into(),
            AgentField::Money => life.money.0 as f64,
            AgentField::Debt => life.debt().0 as f64,
            AgentField::Employed => job.is_some().into(),
            AgentField::Employer => or_none(job.map(|job| job.employer.index())),
            AgentField::Rank => job.map_or(0.0, |job| job.rank.into()),
            AgentField::Pay => job.map_or(0.0, |job| {
                self.society.catalog.employers[job.employer.index()].pay[usize::from(job.rank)]
            }),
            AgentField::Tenure => job.map_or(0.0, |job| (self.tick - job.hired).into()),
            AgentField::JobsHeld => life.jobs_held.into(),
            AgentField::Partnered => family.partner.is_some().into(),
            AgentField::Married => family.is_married.into(),
            AgentField::Children => family.children.len() as f64,
            AgentField::Dependants => self.society.dependants(agent).count() as f64,
            AgentField::Housemates => self.society.housemate_count(agent) as f64,
            AgentField::LivesWithParent => family
                .parents
                .iter()
                .any(|&parent| self.society.are_housemates(agent, parent))
                .into(),
        }
    }

    fn pair_field(&self, [agent, other]: [AgentId; 2], field: PairField) -> f64 {
        let society = self.society;
        let life = self.society.life(agent);
        let employer = |agent| society.life(agent).job.map(|job| job.employer);
        match field {
            PairField::Mutual => society.network.mutual(agent, other) as f64,
            PairField::Impression => {
                let known =
                    society.memories(agent).iter().filter(|memory| memory.about == Some(other));
                let valence =
                    |memory: &Memory| society.catalog.memories[memory.kind.index()].valence;
                known.map(|memory| f64::from(valence(memory) * memory.certainty())).sum::<f64>()
            }
            PairField::Debt => life.debt_to(other).map_or(0.0, |debt| debt.owed.0 as f64),
            PairField::DebtAge => {
                life.debt_to(other).map_or(0.0, |debt| (self.tick - debt.since).into())
            }
            PairField::Colleague => {
                (life.job.is_some() && employer(agent) == employer(other)).into()
            }
            PairField::Partner => (life.family.partner == Some(other)).into(),
            PairField::Parent => life.family.parents.contains(&other).into(),
            PairField::Child => life.family.children.contains(&other).into(),
            PairField::Kin => society.are_kin(agent, other).into(),
            PairField::Housemate => society.are_housemates(agent, other).into(),
        }
    }
}
