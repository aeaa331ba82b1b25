//! Generated graphs. Each is a list of every agent's neighbours.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use sim_core::{AgentId, AgentKey, RngKey};

use crate::compile::Compiler;
use crate::config::Count;

/// How often a link is drawn again, if it is there already, before it is given up.
const TRIES: usize = 20;

pub(crate) struct AdjacencyList(pub(crate) Vec<Vec<AgentId>>);

impl AdjacencyList {
    fn new(count: usize) -> Self {
        Self(vec![Vec::new(); count])
    }

    /// Returns whether the link is new.
    fn link(&mut self, a: usize, b: usize) -> bool {
        let is_new = a != b && !self.0[a].contains(&b.into());
        if is_new {
            self.0[a].push(b.into());
            self.0[b].push(a.into());
        }
        is_new
    }

    /// Each is linked to its `degree` nearest, or to everyone if there are no more than that.
    pub(crate) fn ring(count: usize, degree: usize) -> Self {
        let mut graph = Self::new(count);
        for agent in 0..count {
            ahead(agent, count, degree).for_each(|other| _ = graph.link(agent, other));
        }
        graph
    }

    /// Watts and Strogatz's: a ring, with some links moved to anyone who has room.
    pub(crate) fn small_world(
        count: usize,
        degree: usize,
        rewiring: f64,
        max_ties: usize,
        rng_key: RngKey,
    ) -> Self {
        let mut graph = Self::ring(count, degree);
        for agent in 0..count {
            let mut stream = rng_key.agent(AgentKey::founder(agent)).stream();
            for old in ahead(agent, count, degree) {
                let (moves, new) =
                    (stream.random_bool(rewiring), stream.random_range(0..count as u32) as usize);
                if moves
                    && graph.0[new].len() < max_ties
                    && graph.0[agent].contains(&old.into())
                    && graph.link(agent, new)
                {
                    graph.0[agent].retain(|other| other.index() != old);
                    graph.0[old].retain(|other| other.index() != agent);
                }
            }
        }
        graph
    }

    /// Barabási and Albert's: people join in a random order, and link to others in proportion to
    /// the links that those have.
    pub(crate) fn preferential(count: usize, degree: usize, rng_key: RngKey) -> Self {
        let (mut graph, mut stream, mut ends) = (Self::new(count), rng_key.stream(), Vec::new());
        let mut order: Vec<usize> = (0..count).collect();
        order.shuffle(&mut stream);
        for (joined, &agent) in order.iter().enumerate() {
            let before = ends.len();
            while graph.0[agent].len() < joined.min(degree / 2) {
                let other = match joined <= degree / 2 {
                    true => order[graph.0[agent].len()],
                    false => ends[stream.random_range(0..before as u64) as usize],
                };
                if graph.link(agent, other) {
                    ends.extend([agent, other]);
                }
            }
        }
        graph
    }

    /// Each makes half its links: a share of `homophily` within its block, and the rest with anyone.
    pub(crate) fn blocks(of: &[f64], degree: usize, homophily: f64, rng_key: RngKey) -> Self {
        let (mut graph, everyone) = (Self::new(of.len()), (0..of.len()).collect::<Vec<_>>());
        for block in alike(of.iter().copied().zip(0..)) {
            for &agent in &block {
                let mut stream = rng_key.agent(AgentKey::founder(agent)).stream();
                for _ in 0..degree / 2 {
                    let pool = if stream.random_bool(homophily) { &block } else { &everyone };
                    let mut drawn = (0..TRIES).filter_map(|_| pool.choose(&mut stream));
                    drawn.any(|&other| graph.link(agent, other));
                }
            }
        }
        graph
    }
}

fn ahead(agent: usize, count: usize, degree: usize) -> impl Iterator<Item = usize> {
    (1..=(degree / 2).min(count - 1)).map(move |step| (agent + step) % count)
}

/// Those who share a value, for each value.
pub(crate) fn alike<T>(items: impl Iterator<Item = (f64, T)>) -> impl Iterator<Item = Vec<T>> {
    let mut sorts: BTreeMap<u64, Vec<T>> = BTreeMap::new();
    items.for_each(|(value, item)| sorts.entry((value + 0.0).to_bits()).or_default().push(item));
    sorts.into_values()
}

/// Checks the number of ties that a generator gives each agent.
pub(crate) fn degree(compiler: &mut Compiler<'_>, count: &Count) -> usize {
    let (degree, most) = (*count.get_ref() as usize, compiler.catalog.max_ties);
    let message = format!("this must be even, and at most `max_ties`, which is {most}");
    compiler.diagnostics.require(degree.is_multiple_of(2) && degree <= most, count.span(), message);
    degree
}
