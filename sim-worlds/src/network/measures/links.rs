//! The network as an undirected graph, on which most measures are taken.

use std::collections::HashSet;

use petgraph::IntoWeightedEdge;
use petgraph::csr::Csr;
use petgraph::unionfind::UnionFind;
use petgraph::visit::{EdgeRef, IntoEdgeReferences};
use sim_core::{AgentId, Draws, RngDomain, RngKey, SocietyView};

/// Makes a graph of `nodes` nodes from edges that are sorted and have no repeats.
pub(crate) fn from_sorted_edges<E: Clone>(
    nodes: usize,
    edges: &[impl IntoWeightedEdge<E, NodeId = u32> + Clone],
) -> Csr<(), E> {
    let mut graph = Csr::from_sorted_edges(edges).expect("the caller sorts the edges");
    while graph.node_count() < nodes {
        graph.add_node(());
    }
    graph
}

/// Returns an agent's position in a sorted list.
#[inline]
pub(crate) fn position(agents: &[AgentId], agent: AgentId) -> Option<usize> {
    // Until someone goes, each agent's position is its id.
    let is_at_id = agents.get(agent.index()) == Some(&agent);
    if is_at_id { Some(agent.index()) } else { agents.binary_search(&agent).ok() }
}

/// The living, in order of id, with a link between each two of whom either holds a tie to the other.
pub(super) struct Links {
    /// Each link is an edge in both directions.
    pub(super) graph: Csr,
    /// The nodes in a random order that depends only on who they are.
    pub(super) shuffled: Vec<u32>,
}

impl Links {
    pub(super) fn of(society: &SocietyView<'_>) -> Self {
        let living = society.living();
        let node = |agent| position(living, agent).map(|node| node as u32);
        let ties = society
            .network
            .edge_references()
            .filter_map(|tie| node(tie.source()).zip(node(tie.target())));
        let mut edges: Vec<_> =
            ties.filter(|(a, b)| a != b).flat_map(|(a, b)| [(a, b), (b, a)]).collect();
        edges.sort_unstable();
        edges.dedup();
        let rng_key = RngKey::new(0, RngDomain::new("network measures"), 0);
        let draws: Vec<u64> =
            Draws::first_of(living.iter().map(|&agent| rng_key.agent(society.key(agent))));
        let mut shuffled: Vec<_> = (0..living.len() as u32).collect();
        shuffled.sort_by_key(|&node| draws[node as usize]);
        Self { graph: from_sorted_edges(living.len(), &edges), shuffled }
    }

    pub(super) fn count(&self) -> usize {
        self.graph.node_count()
    }

    #[inline]
    pub(super) fn neighbours(&self, node: usize) -> impl ExactSizeIterator<Item = usize> {
        self.graph.neighbors_slice(node as u32).iter().map(|&other| other as usize)
    }

    /// Returns a label for each node, which those in one connected component share.
    pub(super) fn components(&self) -> Vec<usize> {
        let mut sets = UnionFind::new(self.count());
        self.graph
            .edge_references()
            .for_each(|link| _ = sets.union(link.source() as usize, link.target() as usize));
        sets.into_labeling()
    }

    /// Returns the fewest links between two nodes, if any path joins them. The search grows from
    /// both ends, since each then has only half as far to go.
    pub(super) fn distance(&self, from: usize, to: usize) -> Option<usize> {
        let [mut near, mut far] = [from, to].map(|node| (vec![node], HashSet::from([node])));
        let mut steps = 0;
        while near.0.iter().all(|node| !far.1.contains(node)) {
            if near.0.len() > far.0.len() {
                std::mem::swap(&mut near, &mut far);
            }
            let (frontier, reached) = &mut near;
            *frontier = frontier
                .iter()
                .flat_map(|&node| self.neighbours(node))
                .filter(|&next| reached.insert(next))
                .collect();
            if frontier.is_empty() {
                return None;
            }
            steps += 1;
        }
        Some(steps)
    }

    /// Returns the correlation between the degrees at a link's two ends, or 0 if all are the same.
    pub(super) fn assortativity(&self) -> f64 {
        let degree = |node| self.graph.out_degree(node) as i128;
        let [mut ends, mut sum, mut squares, mut products] = [0i128; 4];
        for link in self.graph.edge_references() {
            let [a, b] = [link.source(), link.target()].map(degree);
            ends += 1;
            sum += a;
            squares += a * a;
            products += a * b;
        }
        let variance = ends * squares - sum * sum;
        if variance == 0 { 0.0 } else { (ends * products - sum * sum) as f64 / variance as f64 }
    }
}

/// Numbers the sets of nodes that share a label from 1, the largest first, and among equals the one
/// with the lowest node. Returns each node's number, and the size of its set.
pub(super) fn numbered_by_size(labels: &[usize]) -> [Vec<f64>; 2] {
    let mut sizes = vec![0u32; labels.len()];
    let mut sets = Vec::new();
    for &label in labels {
        sets.extend((sizes[label] == 0).then_some(label));
        sizes[label] += 1;
    }
    sets.sort_by_key(|&label| std::cmp::Reverse(sizes[label]));
    let mut numbers = vec![0u32; labels.len()];
    sets.into_iter().zip(1..).for_each(|(label, number)| numbers[label] = number);
    [numbers, sizes].map(|values| labels.iter().map(|&label| values[label].into()).collect())
}
