//! Social standing: PageRank over one feeling, in the two forms that the life reward has.

use sim_core::{AgentId, SocietyView, Tie};

const DAMPING: f64 = 0.85;
/// `DAMPING` to this power is under 1e-9.
const STEPS: usize = 130;

/// For each rater, whom it rates and with what weight. Both are places in a sorted list of agents.
type RatingGraph = Vec<Ratings>;
type Ratings = Vec<(usize, f64)>;

pub(crate) fn graph(
    society: &SocietyView<'_>,
    agents: &[AgentId],
    feeling: fn(&Tie) -> f32,
) -> RatingGraph {
    let rated = |(other, tie)| Some((agents.binary_search(&other).ok()?, f64::from(feeling(tie))));
    agents.iter().map(|&agent| society.network.ties_of(agent).filter_map(rated).collect()).collect()
}

fn weight(graph: &RatingGraph, rater: usize, rated: usize) -> f64 {
    graph[rater].binary_search_by_key(&rated, |edge| edge.0).map_or(0.0, |at| graph[rater][at].1)
}

/// For each agent, the sum of `term(rater, agent, weight)` over its raters.
fn inflow(graph: &RatingGraph, term: impl Fn(usize, usize, f64) -> f64) -> Vec<f64> {
    let mut sums = vec![0.0; graph.len()];
    for (rater, edges) in graph.iter().enumerate() {
        edges.iter().for_each(|&(rated, weight)| sums[rated] += term(rater, rated, weight));
    }
    sums
}

/// Scaled so that the mean is 1 where no weight is lost. A rater with no edges spreads its rank
/// over everyone if `spreads`.
fn page_rank(graph: &RatingGraph, spreads: bool) -> Vec<f64> {
    let mut ranks = vec![1.0; graph.len()];
    for _ in 0..STEPS {
        let loose = graph.iter().zip(&ranks).filter(|(edges, _)| spreads && edges.is_empty());
        let loose = loose.map(|(_, rank)| rank).sum::<f64>() / graph.len() as f64;
        let sums = inflow(graph, |rater, _, weight| weight.max(0.0) * ranks[rater]);
        ranks = sums.into_iter().map(|sum| 1.0 - DAMPING + DAMPING * (sum + loose)).collect();
    }
    ranks
}

/// Agentopia's: feelings become ranks that sum to 1, and a returned feeling counts up to threefold.
pub(crate) fn by_ranks(mut graph: RatingGraph) -> Vec<f64> {
    for edges in &mut graph {
        let (feelings, count) = (edges.clone(), edges.len() as f64);
        for (_, value) in edges {
            let tally = |is: fn(&f64, &f64) -> bool| {
                feelings.iter().filter(|it| is(&it.1, value)).count() as f64
            };
            // Equals share the mean of their ranks.
            *value =
                (tally(f64::lt) + (tally(f64::eq) + 1.0) / 2.0) / (count * (count + 1.0) / 2.0);
        }
    }
    let ranks = page_rank(&graph, true);
    inflow(&graph, |rater, rated, own| {
        own * (1.0 + 2.0 * weight(&graph, rated, rater)) * ranks[rater]
    })
}

/// A feeling counts by its size and sign, out of the rater's `attention`. It counts for less the
/// more that the two are fond of the same people, so a closed circle cannot lift itself.
pub(crate) fn by_feelings(graph: &RatingGraph, attention: f64) -> Vec<f64> {
    let scaled = |total: &dyn Fn(&Ratings) -> f64| -> RatingGraph {
        let scale = |edges: &Ratings| {
            let total = total(edges);
            edges.iter().map(|&(rated, feeling)| (rated, feeling / total)).collect()
        };
        graph.iter().map(scale).collect()
    };
    let fondness =
        scaled(&|edges| edges.iter().map(|it| it.1.max(0.0)).sum::<f64>().max(f64::MIN_POSITIVE));
    let mut weights =
        scaled(&|edges| edges.iter().map(|it| it.1.abs()).sum::<f64>().max(attention));
    for (rater, edges) in weights.iter_mut().enumerate() {
        for (rated, own) in edges.iter_mut().filter(|edge| edge.1 > 0.0) {
            let shared = |&(third, share): &(usize, f64)| {
                share.min(weight(&fondness, *rated, third)).max(0.0)
            };
            let apart = 1.0 - fondness[rater].iter().map(shared).sum::<f64>();
            *own *= apart * apart;
        }
    }
    let ranks = page_rank(&weights, false);
    inflow(&weights, |rater, _, own| own * ranks[rater])
}
