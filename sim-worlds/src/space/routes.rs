//! The routes between places, as a graph, and the lengths of the shortest paths along them.

use std::sync::OnceLock;

use petgraph::algo::{dijkstra, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use sim_core::PlaceId;

/// The most places that routes can join, since the distance between each two may be kept.
pub(crate) const MAX_ROUTE_PLACES: usize = 5000;

#[derive(Default)]
pub(crate) struct Routes {
    graph: DiGraph<PlaceId, f64>,
    nodes: FxHashMap<PlaceId, NodeIndex>,
    /// For each node, its distance to every other, from when that is first needed.
    distances: Vec<OnceLock<Vec<f64>>>,
}

impl Routes {
    /// Adds a route that goes one way.
    pub(crate) fn add(&mut self, ends: [PlaceId; 2], length: f64) {
        let [from, to] = ends
            .map(|place| *self.nodes.entry(place).or_insert_with(|| self.graph.add_node(place)));
        self.graph.add_edge(from, to, length);
        self.distances.resize(self.graph.node_count(), OnceLock::new());
    }

    /// Returns the places that are on a route.
    pub(crate) fn places(&self) -> impl Iterator<Item = PlaceId> {
        self.graph.node_weights().copied()
    }

    pub(super) fn has(&self, place: PlaceId) -> bool {
        self.nodes.contains_key(&place)
    }

    /// Returns a place and another that no path leads to from it, if there are such places.
    pub(crate) fn unconnected(&self) -> Option<[PlaceId; 2]> {
        // No route leads out of the first of the components.
        let components = kosaraju_scc(&self.graph);
        Some([components.first()?, components.get(1)?].map(|nodes| self.graph[nodes[0]]))
    }

    /// Returns the length of the shortest path between two places that are on routes.
    pub(super) fn distance(&self, from: PlaceId, to: PlaceId) -> f64 {
        let start = self.nodes[&from];
        let distances = self.distances[start.index()].get_or_init(|| {
            let found = dijkstra(&self.graph, start, None, |route| *route.weight());
            self.graph.node_indices().map(|node| found[&node]).collect()
        });
        distances[self.nodes[&to].index()]
    }
}
