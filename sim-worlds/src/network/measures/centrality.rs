//! How central each agent is: PageRank, betweenness and core number, and the mean path length.

use petgraph::visit::{EdgeRef, IntoEdges, IntoNodeIdentifiers, NodeCount, NodeIndexable};
use sim_core::parallel;

use super::links::Links;

const DAMPING: f64 = 0.85;
/// The most iterations that PageRank takes. `DAMPING` to this power is below 1e-9.
const STEPS: usize = 130;
/// Shortest paths are found from every node of a network of up to this many.
const MAX_EXACT_NODES: usize = 2000;
/// In a larger network they are found from a sample of this many.
const SAMPLED_SOURCES: usize = 512;
/// The sources are split into this many parts on any machine, so that sums have one order.
const SOURCE_PARTS: usize = 16;

/// Returns the ranks by the nodes' indices, scaled so that their mean is 1 if no weight is lost.
/// `share` is the part of its source's rank that an edge passes on. If `spreads_dangling`, a node
/// with no edges spreads its rank over everyone.
///
/// petgraph's own PageRank has no weights, and takes time in the square of the nodes.
pub(crate) fn page_rank<G>(
    graph: G,
    share: impl Fn(G::EdgeRef) -> f64,
    spreads_dangling: bool,
) -> Vec<f64>
where
    G: IntoEdges + IntoNodeIdentifiers + NodeCount + NodeIndexable,
{
    let is_dangling = |&node: &G::NodeId| spreads_dangling && graph.edges(node).next().is_none();
    let dangling: Vec<_> =
        graph.node_identifiers().filter(is_dangling).map(|node| graph.to_index(node)).collect();
    let mut ranks = vec![1.0; graph.node_bound()];
    for _ in 0..STEPS {
        let spread =
            dangling.iter().map(|&node| ranks[node]).sum::<f64>() / graph.node_count() as f64;
        let mut sums = vec![0.0; ranks.len()];
        for node in graph.node_identifiers() {
            let rank = ranks[graph.to_index(node)];
            graph
                .edges(node)
                .for_each(|edge| sums[graph.to_index(edge.target())] += share(edge) * rank);
        }
        let next = sums.into_iter().map(|sum| 1.0 - DAMPING + DAMPING * (sum + spread)).collect();
        if std::mem::replace(&mut ranks, next) == ranks {
            break;
        }
    }
    ranks
}

/// What the shortest paths from some sources add up to.
struct PathTotals {
    /// For each node, the sum over pairs of the share of their shortest paths that pass through it.
    through: Vec<f64>,
    steps: u64,
    pairs: u64,
}

impl Links {
    /// Returns each node's betweenness, as a share of all the pairs of other nodes, and the mean
    /// length of the shortest path between two nodes that any path joins.
    pub(super) fn shortest_paths(&self, may_use_threads: bool) -> (Vec<f64>, f64) {
        let count = self.count();
        let sources =
            &self.shuffled[..if count > MAX_EXACT_NODES { SAMPLED_SOURCES } else { count }];
        let parts: Vec<_> = sources.chunks(sources.len().div_ceil(SOURCE_PARTS).max(1)).collect();
        let totals = match may_use_threads {
            true => parallel::map(parts, |sources| self.paths_from(sources)),
            false => parts.into_iter().map(|sources| self.paths_from(sources)).collect(),
        };
        // A node is on no path from itself, so a source has one source fewer to stand for the rest.
        let mut other_sources = vec![sources.len(); count];
        sources.iter().for_each(|&source| other_sources[source as usize] -= 1);
        let betweenness = |(node, sources): (usize, usize)| {
            totals.iter().map(|part| part.through[node]).sum::<f64>()
                / (sources * count.saturating_sub(2)).max(1) as f64
        };
        let steps: u64 = totals.iter().map(|part| part.steps).sum();
        let pairs: u64 = totals.iter().map(|part| part.pairs).sum();
        (
            other_sources.into_iter().enumerate().map(betweenness).collect(),
            steps as f64 / pairs.max(1) as f64,
        )
    }

    /// Follows Brandes (2001): a breadth-first search from each source counts the shortest paths,
    /// and a pass back from the furthest nodes shares out each one's part in them.
    ///
    /// A node counts for more the further along a path it is, as in the linear scaling of Geisberger,
    /// Sanders and Schultes (2008). A path's two directions then add up to the same, but a sample
    /// no longer overrates the neighbours of its sources.
    fn paths_from(&self, sources: &[u32]) -> PathTotals {
        /// What one search knows of a node.
        #[derive(Clone, Copy)]
        struct Reached {
            distance: u32,
            paths: f64,
            /// The node's dependency, with its own weight as a path's end, divided by its paths.
            onward: f64,
        }
        const UNREACHED: Reached = Reached { distance: u32::MAX, paths: 0.0, onward: 0.0 };
        let mut totals = PathTotals { through: vec![0.0; self.count()], steps: 0, pairs: 0 };
        let mut nodes = vec![UNREACHED; self.count()];
        for &source in sources {
            let mut order = vec![source as usize];
            nodes[source as usize] = Reached { distance: 0, paths: 1.0, onward: 0.0 };
            let mut level = 0..1;
            // For each distance, the factor that its counts of paths were divided by. They grow
            // exponentially along a ring or a grid, and would pass the largest float.
            let mut scales = Vec::new();
            while !level.is_empty() {
                let scale =
                    order[level.clone()].iter().map(|&node| nodes[node].paths).fold(0.0, f64::max);
                scales.push(scale);
                for at in level.clone() {
                    nodes[order[at]].paths /= scale;
                    let Reached { distance, paths, .. } = nodes[order[at]];
                    for next in self.neighbours(order[at]) {
                        if nodes[next].distance == u32::MAX {
                            nodes[next].distance = distance + 1;
                            order.push(next);
                        }
                        if nodes[next].distance == distance + 1 {
                            nodes[next].paths += paths;
                        }
                    }
                }
                level = level.end..order.len();
            }
            for &node in order[1..].iter().rev() {
                let Reached { distance, paths, .. } = nodes[node];
                let further = self
                    .neighbours(node)
                    .map(|next| nodes[next])
                    .filter(|next| next.distance == distance + 1);
                let dependency = paths * further.map(|next| next.onward).sum::<f64>();
                let steps = f64::from(distance);
                nodes[node].onward = (1.0 / steps + dependency)
                    / (paths * scales[distance as usize]).max(f64::MIN_POSITIVE);
                totals.through[node] += 2.0 * steps * dependency;
                totals.steps += u64::from(distance);
            }
            totals.pairs += order.len() as u64 - 1;
            order.iter().for_each(|&node| nodes[node] = UNREACHED);
        }
        totals
    }

    /// Returns each node's core number: the largest k for which it is in a set of nodes that each
    /// have k links within the set. The nodes with the fewest links left are removed first.
    pub(super) fn core_numbers(&self) -> Vec<f64> {
        let mut degrees: Vec<usize> =
            (0..self.count()).map(|node| self.neighbours(node).len()).collect();
        let mut by_degree = vec![Vec::new(); degrees.iter().max().map_or(0, |most| most + 1)];
        degrees.iter().enumerate().for_each(|(node, &degree)| by_degree[degree].push(node));
        for core in 0..by_degree.len() {
            while let Some(node) = by_degree[core].pop() {
                // A node is listed again each time that it loses a link.
                if degrees[node] < core {
                    continue;
                }
                for other in self.neighbours(node) {
                    if degrees[other] > core {
                        degrees[other] -= 1;
                        by_degree[degrees[other]].push(other);
                    }
                }
            }
        }
        degrees.into_iter().map(|core| core as f64).collect()
    }
}
