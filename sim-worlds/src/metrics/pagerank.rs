//! Computes social standing as PageRank over one feeling, in the form of each of the life reward's
//! presets.

use sim_core::{AgentId, SocietyView, Tie};

const DAMPING: f64 = 0.85;
/// The number of iterations. `DAMPING` to this power is below 1e-9.
const STEPS: usize = 130;

/// The ratings that each agent gives. Agents are indices into a sorted list.
type RatingGraph = Vec<Ratings>;
/// The agents that one rater rates, in order, each with a weight.
type Ratings = Vec<(usize, f64)>;

/// Builds the graph of one feeling among `agents`, which must be sorted.
pub(crate) fn graph(
    society: &SocietyView<'_>,
    agents: &[AgentId],
    feeling: fn(&Tie) -> f32,
) -> RatingGraph {
    let rated = |(other, tie)| Some((agents.binary_search(&other).ok()?, f64::from(feeling(tie))));
    agents.iter().map(|&agent| society.network.ties_of(agent).filter_map(rated).collect()).collect()
}

fn weight(graph: &RatingGraph, rater: usize, rated: usize) -> f64 {
    graph[rater].binary_search_by_key(&rated, |&(agent, _)| agent).map_or(0.0, |index| {
        let (_, weight) = graph[rater][index];
        weight
    })
}

/// Returns, for each agent, the sum of `term(rater, agent, weight)` over its raters.
fn inflow(graph: &RatingGraph, term: impl Fn(usize, usize, f64) -> f64) -> Vec<f64> {
    let mut sums = vec![0.0; graph.len()];
    for (rater, edges) in graph.iter().enumerate() {
        edges.iter().for_each(|&(rated, weight)| sums[rated] += term(rater, rated, weight));
    }
    sums
}

/// Returns the ranks, scaled so that their mean is 1 if no weight is lost. If `spreads_dangling`, a
/// rater with no edges spreads its rank over everyone.
fn page_rank(graph: &RatingGraph, spreads_dangling: bool) -> Vec<f64> {
    let mut ranks = vec![1.0; graph.len()];
    for _ in 0..STEPS {
        let dangling =
            graph.iter().zip(&ranks).filter(|(edges, _)| spreads_dangling && edges.is_empty());
        let dangling = dangling.map(|(_, rank)| rank).sum::<f64>() / graph.len() as f64;
        let sums = inflow(graph, |rater, _, weight| weight.max(0.0) * ranks[rater]);
        ranks = sums.into_iter().map(|sum| 1.0 - DAMPING + DAMPING * (sum + dangling)).collect();
    }
    ranks
}

/// Returns standing by Agentopia's definition. Each rater's feelings become ranks that sum to 1,
/// and a feeling that is returned counts up to three times as much.
pub(crate) fn by_ranks(mut graph: RatingGraph) -> Vec<f64> {
    for edges in &mut graph {
        let feelings = edges.clone();
        let count = edges.len() as f64;
        for (_, value) in edges {
            let count_where = |compare: fn(&f64, &f64) -> bool| {
                feelings.iter().filter(|(_, feeling)| compare(feeling, value)).count() as f64
            };
            // Equal feelings share the mean of their ranks.
            *value = (count_where(f64::lt) + (count_where(f64::eq) + 1.0) / 2.0)
                / (count * (count + 1.0) / 2.0);
        }
    }
    let ranks = page_rank(&graph, true);
    inflow(&graph, |rater, rated, rating| {
        rating * (1.0 + 2.0 * weight(&graph, rated, rater)) * ranks[rater]
    })
}

/// Returns standing by the default definition. A feeling counts by its size and sign, as a share of
/// the rater's `attention`. It counts for less when the two like the same people, so that a closed
/// circle cannot raise its own standing.
pub(crate) fn by_feelings(graph: &RatingGraph, attention: f64) -> Vec<f64> {
    let scaled = |total: &dyn Fn(&Ratings) -> f64| -> RatingGraph {
        let scale = |edges: &Ratings| {
            let total = total(edges);
            edges.iter().map(|&(rated, feeling)| (rated, feeling / total)).collect()
        };
        graph.iter().map(scale).collect()
    };
    let fondness = scaled(&|edges| {
        edges.iter().map(|(_, feeling)| feeling.max(0.0)).sum::<f64>().max(f64::MIN_POSITIVE)
    });
    let mut weights =
        scaled(&|edges| edges.iter().map(|(_, feeling)| feeling.abs()).sum::<f64>().max(attention));
    for (rater, edges) in weights.iter_mut().enumerate() {
        for (rated, rating) in edges.iter_mut().filter(|(_, feeling)| *feeling > 0.0) {
            let shared = |&(third, share): &(usize, f64)| {
                share.min(weight(&fondness, *rated, third)).max(0.0)
            };
            let apart = 1.0 - fondness[rater].iter().map(shared).sum::<f64>();
            *rating *= apart * apart;
        }
    }
    let ranks = page_rank(&weights, false);
    inflow(&weights, |rater, _, rating| rating * ranks[rater])
}
