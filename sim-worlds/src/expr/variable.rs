//! What an expression can read.

use sim_core::{
    AgentId, AttributeId, Memory, MemoryKindId, QuestionId, SlotOwner, StatId, StockId, TieKindId,
};

use super::context::ExprContext;
use super::scope::Scope;

/// A belief that is less certain than this is not passed on.
const WORTH_TELLING: f32 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Variable {
    Tick,
    Turn,
    Heard,
    Amount,
    /// Whether the other is the agent itself.
    Oneself,
    /// One of the values that a mechanism has at hand, in this context.
    Local(ExprContext, u16),
    Population,
    Founders,
    Stock(StockId),
    Attribute(SlotOwner, AttributeId),
    Stat(SlotOwner, StatId),
    Pick(SlotOwner, QuestionId),
    /// A hidden stat that a mechanism keeps, and no effect can change.
    Note(SlotOwner, StatId),
    Own(SlotOwner, AgentField),
    /// Of the tie that this one holds to the other.
    Tie(SlotOwner, TieField),
    /// What the other is to this one, tie or no tie.
    Bond(SlotOwner, PairField),
    /// About the other, where there is one.
    Remembers(MemoryKindId),
    /// Has one to tell the other.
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
    /// By the intervention at this place in the catalog.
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

/// `'none'` is 0, and names count from 1.
fn or_none(index: Option<usize>) -> f64 {
    index.map_or(0.0, |index| index as f64 + 1.0)
}

impl<'a> Scope<'a> {
    pub(super) fn variable(&self, variable: &Variable) -> f64 {
        let society = self.society;
        match *variable {
            Variable::Tick => self.tick.into(),
            Variable::Turn => self.turn.into(),
            Variable::Heard => or_none(self.heard),
            Variable::Amount => self.amount,
            Variable::Oneself => (self.other == Some(self.me)).into(),
            Variable::Local(_, at) => self.local[usize::from(at)],
            Variable::Population => society.living().len() as f64,
            Variable::Founders => society.registry.founders as f64,
            Variable::Stock(id) => society.registry.stocks[id.index()],
            Variable::Attribute(who, id) => society.persona(self.who(who)).attributes[id.index()],
            Variable::Stat(who, id) | Variable::Note(who, id) => {
                society.stats(self.who(who))[id.index()]
            }
            Variable::Pick(who, id) => {
                or_none(society.picks(self.who(who))[id.index()].map(usize::from))
            }
            Variable::Own(who, own) => self.own(self.who(who), own),
            Variable::Bond(who, bond) => self.bond(self.pair(who), bond),
            Variable::Remembers(kind) => {
                society.memories(self.me).iter().any(|memory| memory.is(kind, self.other)).into()
            }
            Variable::Knows(kind) => self.news(SlotOwner::Me, kind).is_some().into(),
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

    /// This one, and then the remaining one.
    pub(super) fn pair(&self, who: SlotOwner) -> [AgentId; 2] {
        [
            self.who(who),
            self.who(if who == SlotOwner::Me { SlotOwner::Other } else { SlotOwner::Me }),
        ]
    }

    /// The strongest memory of a kind that is neither about the listener nor from them.
    pub(super) fn news(&self, teller: SlotOwner, kind: MemoryKindId) -> Option<&'a Memory> {
        let ([teller, listener], catalog) = (self.pair(teller), self.society.catalog);
        let is_news = |memory: &&Memory| {
            memory.kind == kind
                && memory.certainty() >= WORTH_TELLING
                && ![memory.about, memory.source()].contains(&Some(listener))
        };
        let strength = |memory: &Memory| memory.strength(catalog, self.tick);
        let news = self.society.memories(teller).iter().filter(is_news);
        news.max_by(|a, b| strength(a).total_cmp(&strength(b)))
    }

    fn own(&self, agent: AgentId, own: AgentField) -> f64 {
        let (network, life) = (self.society.network, self.society.life(agent));
        let (job, family) = (&life.job, &life.family);
        match own {
            AgentField::Ties => network.others(agent).len() as f64,
            AgentField::TiesOfKind(kind) => {
                network.ties_of(agent).filter(|(_, tie)| tie.kind == kind).count() as f64
            }
            AgentField::Treated(at) => {
                let name = &self.society.catalog.interventions[usize::from(at)];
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
            AgentField::Dependants => family.dependants().count() as f64,
            AgentField::Housemates => family.housemates.len() as f64,
            AgentField::LivesWithParent => {
                family.parents.iter().any(|parent| family.housemates.contains(parent)).into()
            }
        }
    }

    fn bond(&self, [agent, other]: [AgentId; 2], bond: PairField) -> f64 {
        let (society, life) = (self.society, self.society.life(agent));
        let employer = |agent| society.life(agent).job.map(|job| job.employer);
        match bond {
            PairField::Mutual => society.network.mutual(agent, other) as f64,
            PairField::Impression => {
                let known = society.memories(agent).iter().filter(|it| it.about == Some(other));
                let valence = |it: &Memory| society.catalog.memories[it.kind.index()].valence;
                known.map(|it| f64::from(valence(it) * it.certainty())).sum::<f64>()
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
            PairField::Housemate => life.family.housemates.contains(&other).into(),
        }
    }
}
