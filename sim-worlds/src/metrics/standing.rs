//! Computes social standing as PageRank over one feeling, in the form of each of the life reward's
//! presets.

use petgraph::csr::Csr;
use petgraph::visit::{EdgeRef, IntoEdgeReferences};
use sim_core::{AgentId, SocietyView, Tie};

use crate::network::measures::centrality::page_rank;
use crate::network::measures::links::from_sorted_edges;

/// The ratings that agents give each other. A node is an index into a sorted list of agents.
type RatingGraph = Csr<(), f64>;

/// Builds the graph of one feeling among `agents`, which must be sorted.
pub(crate) fn graph(
    society: &SocietyView<'_>,
    agents: &[AgentId],
    feeling: fn(&Tie) -> f32,
) -> RatingGraph {
    let ratings = agents.iter().zip(0..).flat_map(|(&agent, rater)| {
        let rating = move |(other, tie)| {
            Some((rater, agents.binary_search(&other).ok()? as u32, f64::from(feeling(tie))))
        };
        society.network.ties_of(agent).filter_map(rating)
    });
    from_sorted_edges(agents.len(), &ratings.collect::<Vec<_>>())
}

/// Returns the same graph with the weights that `new(rater, rated, weight)` gives.
fn reweighted(graph: &RatingGraph, new: impl Fn(u32, u32, f64) -> f64) -> RatingGraph {
    let edges = graph.edge_references().map(|edge| {
        (edge.source(), edge.target(), new(edge.source(), edge.target(), *edge.weight()))
    });
    from_sorted_edges(graph.node_count(), &edges.collect::<Vec<_>>())
}

fn weight(graph: &RatingGraph, rater: u32, rated: u32) -> f64 {
    graph
        .neighbors_slice(rater)
        .binary_search(&rated)
        .map_or(0.0, |index| graph.edges_slice(rater)[index])
}

/// Returns, for each agent, the sum of `term(rater, agent, weight)` over its raters.
fn inflow(graph: &RatingGraph, term: impl Fn(u32, u32, f64) -> f64) -> Vec<f64> {
    let mut sums = vec![0.0; graph.node_count()];
    for edge in graph.edge_references() {
        sums[edge.target() as usize] += term(edge.source(), edge.target(), *edge.weight());
    }
    sums
}

/// Returns standing by Agentopia's definition. Each rater's feelings become ranks that sum to 1,
/// and a feeling that is returned counts up to three times as much.
pub(crate) fn by_ranks(graph: &RatingGraph) -> Vec<f64> {
    let graph = &reweighted(graph, |rater, _, value| {
        let feelings = graph.edges_slice(rater);
        let count = feelings.len() as f64;
        let count_where = |compare: fn(&f64, &f64) -> bool| {
            feelings.iter().filter(|feeling| compare(feeling, &value)).count() as f64
        };
        // Equal feelings share the mean of their ranks.
        (count_where(f64::lt) + (count_where(f64::eq) + 1.0) / 2.0) / (count * (count + 1.0) / 2.0)
    });
    let ranks = page_rank(graph, |edge| *edge.weight(), true);
    inflow(graph, |rater, rated, rating| {
        rating * (1.0 + 2.0 * weight(graph, rated, rater)) * ranks[rater as usize]
    })
}

/// Returns standing by the default definition. A feeling counts by its size and sign, as a share of
/// the rater's `attention`. It counts for less when the two like the same people, so that a closed
/// circle cannot raise its own standing.
pub(crate) fn by_feelings(graph: &RatingGraph, attention: f64) -> Vec<f64> {
    let totals = |size: fn(f64) -> f64, least: f64| -> Vec<f64> {
        let total =
            |rater| graph.edges_slice(rater).iter().copied().map(size).sum::<f64>().max(least);
        (0..graph.node_count() as u32).map(total).collect()
    };
    let liking = totals(|feeling| feeling.max(0.0), f64::MIN_POSITIVE);
    let fondness = &reweighted(graph, |rater, _, feeling| feeling / liking[rater as usize]);
    let attended = totals(f64::abs, attention);
    let weights = &reweighted(graph, |rater, rated, feeling| {
        let rating = feeling / attended[rater as usize];
        if rating <= 0.0 {
            return rating;
        }
        let shared =
            |(&third, share): (&u32, &f64)| share.min(weight(fondness, rated, third)).max(0.0);
        let apart = 1.0
            - fondness
                .neighbors_slice(rater)
                .iter()
                .zip(fondness.edges_slice(rater))
                .map(shared)
                .sum::<f64>();
        rating * (apart * apart)
    });
    let ranks = page_rank(weights, |edge| edge.weight().max(0.0), false);
    inflow(weights, |rater, _, rating| rating * ranks[rater as usize])
}
