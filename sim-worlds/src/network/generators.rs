//! Generates graphs: rings, small worlds, preferential attachment and blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use petgraph::graph::{NodeIndex, UnGraph};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use sim_core::{AgentKey, RngKey};

use crate::compile::Compiler;
use crate::config::Count;

/// The number of times that a link is drawn, if it already exists, before it is given up.
const TRIES: usize = 20;

/// An undirected graph, whose nodes are the agents in order.
pub(crate) type GeneratedGraph = UnGraph<(), ()>;

fn without_links(count: usize) -> GeneratedGraph {
    let mut graph = GeneratedGraph::with_capacity(count, 0);
    (0..count).for_each(|_| _ = graph.add_node(()));
    graph
}

/// Links two different agents, and returns whether the link is new.
fn link(graph: &mut GeneratedGraph, a: usize, b: usize) -> bool {
    let [a, b] = [a, b].map(NodeIndex::new);
    let is_new = a != b && !graph.contains_edge(a, b);
    if is_new {
        graph.add_edge(a, b, ());
    }
    is_new
}

fn link_count(graph: &GeneratedGraph, agent: usize) -> usize {
    graph.neighbors(NodeIndex::new(agent)).count()
}

/// Returns both directions of each link of these nodes, with each node's in order.
pub(crate) fn directed_pairs(graph: &GeneratedGraph, nodes: Range<usize>) -> Vec<[usize; 2]> {
    let mut pairs = Vec::new();
    for node in nodes {
        let start = pairs.len();
        pairs.extend(graph.neighbors(NodeIndex::new(node)).map(|other| [node, other.index()]));
        pairs[start..].sort_unstable();
    }
    pairs
}

/// Links each agent to its `degree` nearest, or to everyone if there are no more agents than
/// that.
pub(crate) fn ring(count: usize, degree: usize) -> GeneratedGraph {
    let mut graph = without_links(count);
    for agent in 0..count {
        neighbours_ahead(agent, count, degree).for_each(|other| _ = link(&mut graph, agent, other));
    }
    graph
}

/// Generates a Watts–Strogatz graph: a ring in which some links are moved to random agents who
/// have fewer than `max_ties`.
pub(crate) fn small_world(
    count: usize,
    degree: usize,
    rewiring: f64,
    max_ties: usize,
    rng_key: RngKey,
) -> GeneratedGraph {
    let mut graph = ring(count, degree);
    for agent in 0..count {
        let mut stream = rng_key.agent(AgentKey::founder(agent)).stream();
        for old in neighbours_ahead(agent, count, degree) {
            let is_rewired = stream.random_bool(rewiring);
            let new = stream.random_range(0..count as u32) as usize;
            if is_rewired
                && link_count(&graph, new) < max_ties
                && let Some(moved) = graph.find_edge(NodeIndex::new(agent), NodeIndex::new(old))
                && link(&mut graph, agent, new)
            {
                graph.remove_edge(moved);
            }
        }
    }
    graph
}

/// Generates a Barabási–Albert graph: agents join in a random order, and link to earlier ones
/// in proportion to their degree.
pub(crate) fn preferential(count: usize, degree: usize, rng_key: RngKey) -> GeneratedGraph {
    let mut graph = without_links(count);
    let mut stream = rng_key.stream();
    let mut ends = Vec::new();
    let mut order: Vec<usize> = (0..count).collect();
    order.shuffle(&mut stream);
    for (joined, &agent) in order.iter().enumerate() {
        let before = ends.len();
        while link_count(&graph, agent) < joined.min(degree / 2) {
            let other = match joined <= degree / 2 {
                true => order[link_count(&graph, agent)],
                false => ends[stream.random_range(0..before as u64) as usize],
            };
            if link(&mut graph, agent, other) {
                ends.extend([agent, other]);
            }
        }
    }
    graph
}

/// Generates a graph in which agents with the same value form a block. Each agent makes
/// `degree / 2` links: a share of `homophily` within its block, and the rest with anyone.
pub(crate) fn blocks(
    block_values: &[f64],
    degree: usize,
    homophily: f64,
    rng_key: RngKey,
) -> GeneratedGraph {
    let mut graph = without_links(block_values.len());
    let everyone = (0..block_values.len()).collect::<Vec<_>>();
    let blocks: Vec<_> = group_by_value(block_values.iter().copied().zip(0..)).collect();
    // Those whose block is not known draw all their links from everyone.
    let unplaced = everyone.iter().copied().filter(|&agent| block_values[agent].is_nan()).collect();
    for (members, block) in
        blocks.iter().map(|block| (block, block)).chain([(&unplaced, &everyone)])
    {
        for &agent in members {
            let mut stream = rng_key.agent(AgentKey::founder(agent)).stream();
            for _ in 0..degree / 2 {
                let pool = if stream.random_bool(homophily) { block } else { &everyone };
                let mut drawn = (0..TRIES).filter_map(|_| pool.choose(&mut stream));
                drawn.any(|&other| link(&mut graph, agent, other));
            }
        }
    }
    graph
}

/// Returns an agent's neighbours on one side of the ring.
fn neighbours_ahead(agent: usize, count: usize, degree: usize) -> impl Iterator<Item = usize> {
    (1..=(degree / 2).min(count - 1)).map(move |step| (agent + step) % count)
}

/// Groups the items that have the same value. An item whose value is a gap is in no group.
pub(crate) fn group_by_value<T>(
    items: impl Iterator<Item = (f64, T)>,
) -> impl Iterator<Item = Vec<T>> {
    let mut groups: BTreeMap<u64, Vec<T>> = BTreeMap::new();
    items
        .filter(|(value, _)| !value.is_nan())
        .for_each(|(value, item)| groups.entry((value + 0.0).to_bits()).or_default().push(item));
    groups.into_values()
}

/// Checks and returns the number of ties that a generator gives each agent.
pub(crate) fn degree(compiler: &mut Compiler<'_>, count: &Count) -> usize {
    let degree = *count.get_ref() as usize;
    let max_ties = compiler.catalog.max_ties;
    let message = format!("this must be even, and at most `max_ties`, which is {max_ties}");
    compiler.diagnostics.require(
        degree.is_multiple_of(2) && degree <= max_ties,
        count.span(),
        message,
    );
    degree
}
