//! Directed ties. Each agent's ties are stored together, sorted by the other's id, so their order
//! does not depend on history and a pass over them reads memory in order.

use crate::ids::{AgentId, TieKindId};

/// What one agent feels about another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tie {
    pub kind: TieKindId,
    pub affection: f32,
    pub respect: f32,
    /// The last tick at which something between the two agents changed the tie.
    pub touched: u32,
}

impl Tie {
    /// The bound on the absolute value of affection and of respect.
    pub const LIMIT: f32 = 100.0;

    fn strength(&self) -> f32 {
        self.affection.abs() + self.respect.abs()
    }
}

/// Every agent's ties, as adjacency lists indexed by id.
#[derive(Default)]
pub struct Network(Vec<AgentTies>);

/// One agent's ties, as two parallel lists. The ids are kept apart, so that a search among them
/// reads a single cache line.
#[derive(Default)]
struct AgentTies {
    others: Vec<AgentId>,
    ties: Vec<Tie>,
}

impl Network {
    pub fn tie_count(&self) -> usize {
        self.0.iter().map(|held| held.ties.len()).sum()
    }

    /// Returns the agents that `agent` holds a tie to, sorted by id.
    #[inline]
    pub fn others(&self, agent: AgentId) -> &[AgentId] {
        &self.0[agent.index()].others
    }

    /// Returns the ties that `agent` holds, in the order of [`others`](Self::others).
    #[inline]
    pub fn ties_of(
        &self,
        agent: AgentId,
    ) -> impl ExactSizeIterator<Item = (AgentId, &Tie)> + use<'_> {
        let AgentTies { others, ties } = &self.0[agent.index()];
        others.iter().copied().zip(ties)
    }

    #[inline]
    pub fn tie(&self, agent: AgentId, other: AgentId) -> Option<&Tie> {
        let held = &self.0[agent.index()];
        held.others.binary_search(&other).ok().map(|at| &held.ties[at])
    }

    /// Returns the local clustering coefficient: the share of the ordered pairs among an agent's
    /// ties in which the first has a tie to the second.
    pub fn clustering(&self, agent: AgentId) -> f64 {
        let others = self.others(agent);
        let links: usize = others.iter().map(|&other| self.mutual(agent, other)).sum();
        links as f64 / (others.len() * others.len().saturating_sub(1)).max(1) as f64
    }

    /// Returns the number of people that both agents have a tie to.
    pub fn mutual(&self, a: AgentId, b: AgentId) -> usize {
        self.others(a).iter().filter(|other| self.others(b).binary_search(other).is_ok()).count()
    }

    /// Drops an agent's ties, and frees their memory.
    pub(crate) fn clear(&mut self, agent: AgentId) {
        self.0[agent.index()] = AgentTies::default();
    }

    pub(crate) fn add_agent(&mut self) -> AgentId {
        self.0.push(AgentTies::default());
        AgentId::from(self.0.len() - 1)
    }

    #[inline]
    pub(crate) fn tie_mut(&mut self, agent: AgentId, other: AgentId) -> Option<&mut Tie> {
        let held = &mut self.0[agent.index()];
        held.others.binary_search(&other).ok().map(|at| &mut held.ties[at])
    }

    pub(crate) fn set(&mut self, agent: AgentId, other: AgentId, tie: Tie) {
        let AgentTies { others, ties } = &mut self.0[agent.index()];
        match others.binary_search(&other) {
            Ok(at) => ties[at] = tie,
            Err(at) => {
                others.insert(at, other);
                ties.insert(at, tie);
            }
        }
    }

    pub(crate) fn remove(&mut self, agent: AgentId, other: AgentId) -> Option<Tie> {
        let AgentTies { others, ties } = &mut self.0[agent.index()];
        let at = others.binary_search(&other).ok()?;
        others.remove(at);
        Some(ties.remove(at))
    }

    /// Returns the other end of an agent's weakest tie. Among equally weak ties it is the longest
    /// untouched, and among those the lowest by `tie_break`.
    pub(crate) fn weakest(
        &self,
        agent: AgentId,
        tie_break: impl Fn(AgentId) -> u64,
    ) -> Option<AgentId> {
        let weakest = self.ties_of(agent).min_by(|&(other_a, a), &(other_b, b)| {
            let by_tie = a.strength().total_cmp(&b.strength()).then(a.touched.cmp(&b.touched));
            by_tie.then_with(|| tie_break(other_a).cmp(&tie_break(other_b)))
        });
        weakest.map(|(other, _)| other)
    }
}
