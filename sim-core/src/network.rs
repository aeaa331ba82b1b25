//! Directed ties. A node's index is its agent's id, and nodes are never removed. petgraph's edge
//! order depends on history, so everything that leaves this module is sorted by id.

use petgraph::graph::NodeIndex;
use petgraph::stable_graph::StableDiGraph;
use petgraph::visit::EdgeRef;
use smallvec::SmallVec;

use crate::{AgentId, TieKindId};

/// What one agent feels about another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tie {
    pub kind: TieKindId,
    pub affection: f32,
    pub respect: f32,
    /// The last tick at which something between the two changed it.
    pub touched: u32,
}

impl Tie {
    /// Affection and respect stay within plus and minus this.
    pub const LIMIT: f32 = 100.0;

    fn strength(&self) -> f32 {
        self.affection.abs() + self.respect.abs()
    }
}

#[derive(Default)]
pub struct Network(StableDiGraph<(), Tie>);

fn node(agent: AgentId) -> NodeIndex {
    NodeIndex::new(agent.index())
}

impl Network {
    pub fn tie_count(&self) -> usize {
        self.0.edge_count()
    }

    pub fn degree(&self, agent: AgentId) -> usize {
        self.0.edges(node(agent)).count()
    }

    pub fn tie(&self, agent: AgentId, other: AgentId) -> Option<&Tie> {
        self.0.edge_weight(self.0.find_edge(node(agent), node(other))?)
    }

    /// The ties that `agent` holds, by the other's id.
    pub fn ties_of(&self, agent: AgentId) -> SmallVec<[(AgentId, Tie); 24]> {
        let edges = self.0.edges(node(agent));
        let mut ties: SmallVec<_> =
            edges.map(|edge| (AgentId::from(edge.target().index()), *edge.weight())).collect();
        ties.sort_unstable_by_key(|&(other, _): &(AgentId, Tie)| other);
        ties
    }

    pub(crate) fn add_agent(&mut self) {
        self.0.add_node(());
    }

    pub(crate) fn tie_mut(&mut self, agent: AgentId, other: AgentId) -> Option<&mut Tie> {
        self.0.edge_weight_mut(self.0.find_edge(node(agent), node(other))?)
    }

    pub(crate) fn set(&mut self, agent: AgentId, other: AgentId, tie: Tie) {
        self.0.update_edge(node(agent), node(other), tie);
    }

    pub(crate) fn remove(&mut self, agent: AgentId, other: AgentId) -> Option<Tie> {
        self.0.remove_edge(self.0.find_edge(node(agent), node(other))?)
    }

    /// The tie that `agent` would miss least: the faintest, and of equals the longest untouched.
    pub(crate) fn weakest(&self, agent: AgentId) -> Option<AgentId> {
        let ties = self.ties_of(agent).into_iter();
        let weakest = ties.min_by(|(_, a), (_, b)| {
            a.strength().total_cmp(&b.strength()).then(a.touched.cmp(&b.touched))
        });
        weakest.map(|(other, _)| other)
    }
}
