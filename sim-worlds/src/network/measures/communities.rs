//! Finds communities by the Louvain method (Blondel and others, 2008), which raises modularity.

use petgraph::csr::Csr;
use petgraph::visit::{EdgeRef, IntoEdgeReferences};

use super::links::{Links, from_sorted_edges};

/// A level stops moving nodes once a pass over them raises modularity by less than this.
const MIN_GAIN: f64 = 1e-6;

/// A graph whose nodes are communities. An edge's weight counts the ends of links from one to the
/// other, or within one.
type CommunityGraph = Csr<(), f64>;

impl Links {
    /// Returns a label for each node's community, and the modularity of that partition.
    pub(super) fn communities(&self) -> (Vec<usize>, f64) {
        let links: Vec<_> =
            self.graph.edge_references().map(|link| (link.source(), link.target(), 1.0)).collect();
        let mut graph = from_sorted_edges(self.count(), &links);
        let mut labels: Vec<u32> = (0..self.count() as u32).collect();
        let mut order = self.shuffled.clone();
        loop {
            let (merged, count) = move_nodes(&graph, &order);
            if count == graph.node_count() {
                return (
                    labels.into_iter().map(|label| label as usize).collect(),
                    modularity(&graph),
                );
            }
            labels.iter_mut().for_each(|label| *label = merged[*label as usize]);
            graph = merge(&graph, &merged, count);
            order = (0..count as u32).collect();
        }
    }
}

fn strengths(graph: &CommunityGraph) -> Vec<f64> {
    (0..graph.node_count() as u32).map(|node| graph.edges_slice(node).iter().sum()).collect()
}

/// Moves each node, in `order`, to the neighbouring community that raises modularity most, until
/// little is gained. Returns each node's community, numbered in that order, and how many there are.
fn move_nodes(graph: &CommunityGraph, order: &[u32]) -> (Vec<u32>, usize) {
    let strengths = strengths(graph);
    let ends = strengths.iter().sum::<f64>().max(1.0);
    let mut totals = strengths.clone();
    let mut communities: Vec<usize> = (0..strengths.len()).collect();
    let mut weights = vec![0.0; strengths.len()];
    let mut near = Vec::new();
    let mut gained = f64::MAX;
    while gained > MIN_GAIN {
        gained = 0.0;
        for &node in order {
            for edge in graph.edges(node).filter(|edge| edge.target() != node) {
                let community = communities[edge.target() as usize];
                near.extend((weights[community] == 0.0).then_some(community));
                weights[community] += edge.weight();
            }
            let node = node as usize;
            let own = communities[node];
            totals[own] -= strengths[node];
            let gain =
                |community: usize| weights[community] - totals[community] * strengths[node] / ends;
            let best = near
                .iter()
                .fold(own, |best, &other| if gain(other) > gain(best) { other } else { best });
            gained += 2.0 * (gain(best) - gain(own)) / ends;
            totals[best] += strengths[node];
            communities[node] = best;
            near.drain(..).for_each(|community| weights[community] = 0.0);
        }
    }
    let mut numbers = vec![u32::MAX; communities.len()];
    let mut count = 0;
    for &node in order {
        let number = &mut numbers[communities[node as usize]];
        if *number == u32::MAX {
            *number = count;
            count += 1;
        }
    }
    (communities.into_iter().map(|community| numbers[community]).collect(), count as usize)
}

/// Makes the graph in which each of `count` communities is one node.
fn merge(graph: &CommunityGraph, communities: &[u32], count: usize) -> CommunityGraph {
    let merged = graph.edge_references().map(|edge| {
        (communities[edge.source() as usize], communities[edge.target() as usize], *edge.weight())
    });
    let mut edges: Vec<_> = merged.collect();
    edges.sort_unstable_by_key(|&(from, to, _)| (from, to));
    edges.dedup_by(|(from, to, weight), (kept_from, kept_to, total)| {
        let is_same = (from, to) == (kept_from, kept_to);
        *total += if is_same { *weight } else { 0.0 };
        is_same
    });
    from_sorted_edges(count, &edges)
}

/// Returns the modularity of the partition in which each node is a community.
fn modularity(graph: &CommunityGraph) -> f64 {
    let strengths = strengths(graph);
    let ends = strengths.iter().sum::<f64>().max(1.0);
    let within: f64 = graph
        .edge_references()
        .filter(|edge| edge.source() == edge.target())
        .map(|edge| edge.weight())
        .sum();
    within / ends
        - strengths.iter().map(|strength| (strength / ends) * (strength / ends)).sum::<f64>()
        + 0.0
}
