//! Computes social standing as PageRank over each feeling, in the form of each of the life reward's
//! presets.

use std::ops::Range;

use petgraph::Directed;
use petgraph::csr::{Csr, EdgeReference};
use petgraph::visit::EdgeRef;
use sim_core::{AgentId, SocietyView, Tie, parallel};

use crate::network::measures::centrality::page_rank;
use crate::network::measures::links::{from_sorted_edges, position};

/// The affection and respect that agents have for each other. A node is an index into a sorted list
/// of agents.
type FeelingGraph = Csr<(), [f32; 2]>;
type Edge<'a> = EdgeReference<'a, [f32; 2], Directed>;

/// Returns the standing of each of `agents`, which must be sorted. It is the mean of what
/// `definition` gives for affection and for respect.
pub(crate) fn of_agents(
    society: &SocietyView<'_>,
    agents: &[AgentId],
    definition: impl Fn(Ratings<'_>) -> Vec<f64> + Sync,
) -> Vec<f64> {
    let edges_of = |rater: u32| {
        let edge = move |(other, tie): (AgentId, &Tie)| {
            Some((rater, position(agents, other)? as u32, [tie.affection, tie.respect]))
        };
        society.network.ties_of(agents[rater as usize]).filter_map(edge)
    };
    let edges = for_raters(agents.len(), |raters| raters.flat_map(edges_of).collect());
    let graph = &from_sorted_edges(agents.len(), &edges);
    drop(edges);
    let standings = parallel::map(vec![0, 1], |feeling| definition(Ratings { graph, feeling }));
    standings[0]
        .iter()
        .zip(&standings[1])
        .map(|(liked, &respected)| liked.midpoint(respected))
        .collect()
}

/// Runs `work` on ranges of the raters in parallel, and joins the results in order.
fn for_raters<T: Clone + Send>(count: usize, work: impl Fn(Range<u32>) -> Vec<T> + Sync) -> Vec<T> {
    let size = count.div_ceil(16).max(256);
    parallel::map_ranges(count, size, |raters| work(raters.start as u32..raters.end as u32))
        .concat()
}

/// One of the two feelings, which agents rate each other by.
#[derive(Clone, Copy)]
pub(crate) struct Ratings<'a> {
    graph: &'a FeelingGraph,
    feeling: usize,
}

impl<'a> Ratings<'a> {
    /// Returns the agents that `rater` rates, in order, with its feeling for each.
    fn given_by(self, rater: u32) -> impl Iterator<Item = (u32, f64)> + Clone + use<'a> {
        let feelings = self.graph.edges_slice(rater).iter();
        let rated = self.graph.neighbors_slice(rater).iter().copied();
        rated.zip(feelings.map(move |both| f64::from(both[self.feeling])))
    }

    /// Returns a value for each edge, in the order of the edges' ids.
    fn for_edges(self, value: impl Fn(u32, f64) -> f64 + Sync) -> Vec<f64> {
        let value = &value;
        let of_rater = |rater| self.given_by(rater).map(move |(_, feeling)| value(rater, feeling));
        for_raters(self.graph.node_count(), |raters| raters.flat_map(of_rater).collect())
    }

    /// Returns, for each agent, the sum of `term` over the edges from its raters.
    fn inflow(self, term: impl Fn(Edge<'_>) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.graph.node_count()];
        for edge in (0..sums.len() as u32).flat_map(|rater| self.graph.edges(rater)) {
            sums[edge.target() as usize] += term(edge);
        }
        sums
    }

    /// Returns standing by Agentopia's definition. Each rater's feelings become ranks that sum to 1,
    /// and a feeling that is returned counts up to three times as much.
    pub(crate) fn standing_by_ranks(self) -> Vec<f64> {
        let weights = self.for_edges(|rater, value| {
            let feelings = self.given_by(rater).map(|(_, feeling)| feeling);
            let count = feelings.clone().count() as f64;
            let count_where = |compare: fn(&f64, &f64) -> bool| {
                feelings.clone().filter(|feeling| compare(feeling, &value)).count() as f64
            };
            // Equal feelings share the mean of their ranks.
            (count_where(f64::lt) + (count_where(f64::eq) + 1.0) / 2.0)
                / (count * (count + 1.0) / 2.0)
        });
        let ranks = page_rank(self.graph, |edge| weights[edge.id()], true);
        self.inflow(|edge| {
            let back = self.graph.edges(edge.target()).find(|back| back.target() == edge.source());
            let returned = back.map_or(0.0, |back| weights[back.id()]);
            weights[edge.id()] * (1.0 + 2.0 * returned) * ranks[edge.source() as usize]
        })
    }

    /// Returns standing by the default definition. A feeling counts by its size and sign, as a share
    /// of the rater's `attention`. It counts for less when the two like the same people, so that a
    /// closed circle cannot raise its own standing.
    pub(crate) fn standing_by_feelings(self, attention: f64) -> Vec<f64> {
        let count = self.graph.node_count();
        let totals = |size: fn(f64) -> f64, least: f64| -> Vec<f64> {
            let sizes = |rater| self.given_by(rater).map(|(_, feeling)| size(feeling));
            (0..count as u32).map(|rater| sizes(rater).sum::<f64>().max(least)).collect()
        };
        let liking = &totals(|feeling| feeling.max(0.0), f64::MIN_POSITIVE);
        let attended = totals(f64::abs, attention);
        let fondness = |rater: u32| {
            let total = liking[rater as usize];
            self.given_by(rater).map(move |(rated, feeling)| (rated as usize, feeling / total))
        };
        let weights = for_raters(count, |raters| {
            let mut weights = Vec::new();
            // This holds the current rater's fondness for everyone, so that no lookup is a search.
            let mut own = vec![0.0_f64; count];
            for rater in raters {
                fondness(rater).for_each(|(rated, share)| own[rated] = share);
                weights.extend(self.given_by(rater).map(|(rated, feeling)| {
                    let rating = feeling / attended[rater as usize];
                    if rating <= 0.0 {
                        return rating;
                    }
                    let shared =
                        fondness(rated).map(|(third, share)| own[third].min(share).max(0.0));
                    let apart = 1.0 - shared.sum::<f64>();
                    rating * (apart * apart)
                }));
                fondness(rater).for_each(|(rated, _)| own[rated] = 0.0);
            }
            weights
        });
        let ranks = page_rank(self.graph, |edge| weights[edge.id()].max(0.0), false);
        self.inflow(|edge| weights[edge.id()] * ranks[edge.source() as usize])
    }
}
