//! Makes the network a petgraph graph, so that graph algorithms run on it with no copy. Its nodes
//! are the living agents, and its directed edges are their ties.

use std::iter::Copied;
use std::ops::Range;
use std::slice::Iter;

use petgraph::Directed;
use petgraph::visit::{
    Data, EdgeCount, EdgeRef, GraphBase, GraphProp, GraphRef, IntoEdgeReferences, IntoEdges,
    IntoNeighbors, IntoNodeIdentifiers, NodeCount, NodeIndexable, VisitMap, Visitable,
};

use super::network::Network;
use crate::components::ties::{Tie, Ties};
use crate::ids::AgentId;

impl GraphBase for Network<'_> {
    type NodeId = AgentId;
    type EdgeId = (AgentId, AgentId);
}

impl GraphRef for Network<'_> {}

impl GraphProp for Network<'_> {
    type EdgeType = Directed;
}

impl Data for Network<'_> {
    type NodeWeight = ();
    type EdgeWeight = Tie;
}

impl NodeCount for Network<'_> {
    fn node_count(&self) -> usize {
        self.roster.living().len()
    }
}

impl EdgeCount for Network<'_> {
    fn edge_count(&self) -> usize {
        self.tie_count()
    }
}

/// A node's index is its agent's row.
impl NodeIndexable for Network<'_> {
    fn node_bound(&self) -> usize {
        self.lists.len()
    }

    #[inline]
    fn to_index(&self, agent: AgentId) -> usize {
        self.roster.row(agent)
    }

    fn from_index(&self, row: usize) -> AgentId {
        self.roster.by_row()[row]
    }
}

impl<'a> IntoNodeIdentifiers for Network<'a> {
    type NodeIdentifiers = Copied<Iter<'a, AgentId>>;

    fn node_identifiers(self) -> Self::NodeIdentifiers {
        self.roster.living().iter().copied()
    }
}

impl<'a> IntoNeighbors for Network<'a> {
    type Neighbors = Copied<Iter<'a, AgentId>>;

    #[inline]
    fn neighbors(self, agent: AgentId) -> Self::Neighbors {
        self.others(agent).iter().copied()
    }
}

/// A tie, with its holder and its target.
#[derive(Clone, Copy)]
pub struct TieEdge<'a> {
    ends: (AgentId, AgentId),
    tie: &'a Tie,
}

impl EdgeRef for TieEdge<'_> {
    type NodeId = AgentId;
    type EdgeId = (AgentId, AgentId);
    type Weight = Tie;

    fn source(&self) -> AgentId {
        self.ends.0
    }

    fn target(&self) -> AgentId {
        self.ends.1
    }

    fn weight(&self) -> &Tie {
        self.tie
    }

    fn id(&self) -> Self::EdgeId {
        self.ends
    }
}

/// The ties that one agent holds.
pub struct TieEdges<'a> {
    holder: AgentId,
    held: &'a Ties,
    positions: Range<usize>,
}

impl<'a> Iterator for TieEdges<'a> {
    type Item = TieEdge<'a>;

    fn next(&mut self) -> Option<TieEdge<'a>> {
        let at = self.positions.next()?;
        Some(TieEdge { ends: (self.holder, self.held.others[at]), tie: &self.held.ties[at] })
    }
}

impl<'a> IntoEdges for Network<'a> {
    type Edges = TieEdges<'a>;

    fn edges(self, holder: AgentId) -> TieEdges<'a> {
        let held = self.list(holder);
        TieEdges { holder, held, positions: 0..held.ties.len() }
    }
}

impl<'a> IntoEdgeReferences for Network<'a> {
    type EdgeRef = TieEdge<'a>;
    type EdgeReferences = Box<dyn Iterator<Item = TieEdge<'a>> + 'a>;

    fn edge_references(self) -> Self::EdgeReferences {
        Box::new(self.node_identifiers().flat_map(move |agent| self.edges(agent)))
    }
}

/// Whether a search has visited each agent, by id.
pub struct VisitedAgents(Vec<bool>);

impl VisitMap<AgentId> for VisitedAgents {
    fn visit(&mut self, agent: AgentId) -> bool {
        !std::mem::replace(&mut self.0[agent.index()], true)
    }

    fn is_visited(&self, agent: &AgentId) -> bool {
        self.0[agent.index()]
    }

    fn unvisit(&mut self, agent: AgentId) -> bool {
        std::mem::take(&mut self.0[agent.index()])
    }
}

impl Visitable for Network<'_> {
    type Map = VisitedAgents;

    fn visit_map(&self) -> VisitedAgents {
        VisitedAgents(vec![false; self.roster.count()])
    }

    fn reset_map(&self, map: &mut VisitedAgents) {
        *map = self.visit_map();
    }
}
