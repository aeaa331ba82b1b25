//! The `network.NAME` names and `tie.distance`: where each agent stands in the network, and what
//! shape the network has.
//!
//! A measure that the world uses is taken on a schedule and kept in snapshots. One that has not been
//! taken yet, as in a new intervention or a survey's condition, is taken when it is read.

pub(crate) mod centrality;
mod communities;
pub(crate) mod links;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bevy_ecs::prelude::*;
use petgraph::visit::{EdgeRef, NodeIndexable};
use sim_core::{AgentId, EngineBuilder, Plugin, Saved, SocietyView, Tick, TickError, tick_system};
use xxhash_rust::xxh3::Xxh3Default;

use self::centrality::page_rank;
use self::links::{Links, numbered_by_size, position};
use crate::compile::Compiler;
use crate::config::NetworkConfig;
use crate::expr::{ExprContext, FieldReading, FieldSubject, FieldValues};
use crate::runtime::Phase;

/// A computation that gives one or more of the measures.
#[derive(Clone, Copy, PartialEq)]
enum GraphAlgorithm {
    PageRank,
    ShortestPaths,
    Cores,
    Components,
    Communities,
    Assortativity,
}

/// Each measure's name, subject and values, and the algorithm that gives it.
const MEASURES: [(&str, FieldSubject, FieldValues, GraphAlgorithm); 10] = {
    use FieldSubject::{Agent, Society};
    use FieldValues::{Count, Number, Share};
    use GraphAlgorithm::*;
    [
        ("network.pagerank", Agent, Share, PageRank),
        ("network.betweenness", Agent, Share, ShortestPaths),
        ("network.path_length", Society, Number, ShortestPaths),
        ("network.core", Agent, Count, Cores),
        ("network.component", Agent, Count, Components),
        ("network.component_size", Agent, Count, Components),
        ("network.giant_share", Society, Share, Components),
        ("network.community", Agent, Count, Communities),
        ("network.modularity", Society, Number, Communities),
        ("network.assortativity", Society, Number, Assortativity),
    ]
};

/// The values of measures, by name: one for each agent who was living, or one for the society.
type MeasureValues = BTreeMap<String, Vec<f64>>;

impl GraphAlgorithm {
    /// Takes the algorithm's measures. One that other threads wait for must not use the thread pool.
    fn run(
        self,
        society: &SocietyView<'_>,
        current: &CurrentNetwork,
        may_use_threads: bool,
    ) -> MeasureValues {
        let links = || current.links(society);
        let count = society.living().len() as f64;
        let columns = match self {
            Self::PageRank => {
                let network = society.network;
                let ranks =
                    page_rank(network, |tie| 1.0 / network.others(tie.source()).len() as f64, true);
                vec![
                    society
                        .living()
                        .iter()
                        .map(|&agent| ranks[network.to_index(agent)] / count)
                        .collect(),
                ]
            }
            Self::ShortestPaths => {
                let (betweenness, path_length) = links().shortest_paths(may_use_threads);
                vec![betweenness, vec![path_length]]
            }
            Self::Cores => vec![links().core_numbers()],
            Self::Components => {
                let [numbers, sizes] = numbered_by_size(&links().components());
                let giant_share = sizes.iter().copied().fold(0.0, f64::max) / count.max(1.0);
                vec![numbers, sizes, vec![giant_share]]
            }
            Self::Communities => {
                let (labels, modularity) = links().communities();
                let [numbers, _] = numbered_by_size(&labels);
                vec![numbers, vec![modularity]]
            }
            Self::Assortativity => vec![vec![links().assortativity()]],
        };
        self.names().map(String::from).zip(columns).collect()
    }

    fn names(self) -> impl Iterator<Item = &'static str> {
        MEASURES
            .into_iter()
            .filter(move |&(.., algorithm)| algorithm == self)
            .map(|(name, ..)| name)
    }
}

/// What has been worked out on demand about one revision of the network.
#[derive(Default)]
struct CurrentNetwork {
    links: OnceLock<Links>,
    /// The measures of each algorithm, which has at least one.
    values: [OnceLock<MeasureValues>; MEASURES.len()],
}

impl CurrentNetwork {
    fn of(society: &SocietyView<'_>) -> Arc<Self> {
        let (revision, current) = &mut *society
            .resource::<LatestNetwork>()
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(revision, society.revision()) != society.revision() {
            *current = Arc::default();
        }
        current.clone()
    }

    fn links(&self, society: &SocietyView<'_>) -> &Links {
        self.links.get_or_init(|| Links::of(society))
    }
}

#[derive(Resource, Default)]
struct LatestNetwork(Mutex<(u64, Arc<CurrentNetwork>)>);

/// Each measure as it was last taken, by its name.
#[derive(Resource, Default)]
struct TakenMeasures(BTreeMap<String, TakenMeasure>);

struct TakenMeasure {
    /// A hash of who was living and whom each had a tie to. While it is the same, so are the values.
    fingerprint: u64,
    agents: Vec<AgentId>,
    values: Vec<f64>,
}

impl Saved for TakenMeasures {
    const SECTION: &str = "network_measures";
    type Stored = BTreeMap<String, (u64, Vec<u32>, Vec<f64>)>;

    fn store(&self) -> Self::Stored {
        let stored = |(name, taken): (&String, &TakenMeasure)| {
            let agents = taken.agents.iter().map(|agent| agent.0).collect();
            (name.clone(), (taken.fingerprint, agents, taken.values.clone()))
        };
        self.0.iter().map(stored).collect()
    }

    fn load(stored: Self::Stored) -> Self {
        let live = |(name, (fingerprint, agents, values)): (_, (_, Vec<_>, _))| {
            let agents = agents.into_iter().map(AgentId).collect();
            (name, TakenMeasure { fingerprint, agents, values })
        };
        Self(stored.into_iter().map(live).collect())
    }
}

/// Declares the names. Call it after the games and claims, whose notes keep any of these names.
pub(crate) fn declare(compiler: &mut Compiler<'_>) {
    let names = &mut compiler.names;
    for ((name, subject, values, _), index) in MEASURES.into_iter().zip(0..) {
        names.add_indexed_field(
            name,
            index,
            subject,
            values,
            ExprContext::POPULATION | ExprContext::NETWORK,
            read_measure,
        );
    }
    names.add_indexed_field(
        "tie.distance",
        0,
        FieldSubject::Pair,
        FieldValues::Count,
        ExprContext::POPULATION | ExprContext::NETWORK,
        |read| {
            let society = read.society;
            let current = CurrentNetwork::of(society);
            let links = current.links(society);
            let node = |agent| position(society.living(), agent);
            let distance = |agent, other| links.distance(node(agent)?, node(other)?);
            read.each_pair(|agent, other| distance(agent, other).unwrap_or(links.count()) as f64);
        },
    );
}

fn read_measure(read: FieldReading<'_>) {
    let (name, subject, _, algorithm) = MEASURES[read.index].clone();
    let society = read.society;
    let taken = society.resource::<TakenMeasures>();
    let current;
    let (agents, values) = match taken.0.get(name) {
        Some(TakenMeasure { agents, values, .. }) => (&agents[..], values),
        None => {
            current = CurrentNetwork::of(society);
            let values = current.values[algorithm as usize]
                .get_or_init(|| algorithm.run(society, &current, false));
            (society.living(), &values[name])
        }
    };
    match subject {
        FieldSubject::Society => read.each(|_| values[0]),
        _ => read.each(|agent| position(agents, agent).map_or(0.0, |at| values[at])),
    }
}

/// Takes the measures that the world uses.
pub(crate) struct NetworkMeasures {
    algorithms: Vec<GraphAlgorithm>,
    every: u32,
}

impl NetworkMeasures {
    /// Call this once every expression of the world is compiled.
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &NetworkConfig) -> Self {
        let used = MEASURES.into_iter().filter(|(name, ..)| compiler.names.is_used(name));
        let mut algorithms: Vec<_> = used.map(|(.., algorithm)| algorithm).collect();
        algorithms.dedup();
        let upkeep = config.every.as_ref().map_or(1, |every| (*every.get_ref()).max(1));
        Self { algorithms, every: compiler.count_or(&config.measure_every, upkeep, 1..=u32::MAX) }
    }

    /// A run may have gone on in a world that uses other measures. A new one is taken at once, and
    /// must not move the rest off their schedule, or an arm that only measures would have an effect.
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let society = tick.society();
        let taken = &society.resource::<TakenMeasures>().0;
        let is_due = tick.now().is_multiple_of(self.every);
        let fingerprint = LazyCell::new(|| fingerprint(&society));
        let is_stale =
            |name| taken.get(name).is_none_or(|taken| is_due && taken.fingerprint != *fingerprint);
        let current = CurrentNetwork::default();
        let stale = self.algorithms.iter().filter(|algorithm| algorithm.names().any(is_stale));
        let fresh = stale.flat_map(|algorithm| algorithm.run(&society, &current, true));
        let fresh: Vec<_> = fresh
            .map(|(name, values)| {
                let agents = society.living().to_vec();
                (name, TakenMeasure { fingerprint: *fingerprint, agents, values })
            })
            .collect();
        let is_used = |name: &str| {
            self.algorithms.iter().any(|algorithm| algorithm.names().any(|used| used == name))
        };
        if !fresh.is_empty() || !taken.keys().all(|name| is_used(name)) {
            let taken = &mut tick.resource_mut::<TakenMeasures>().0;
            taken.retain(|name, _| is_used(name));
            taken.extend(fresh);
        }
        Ok(())
    }
}

fn fingerprint(society: &SocietyView<'_>) -> u64 {
    let mut hasher = Xxh3Default::new();
    let mut bytes = Vec::new();
    for &agent in society.living() {
        let others = society.network.others(agent);
        bytes.clear();
        bytes.extend(
            [agent.0, others.len() as u32]
                .into_iter()
                .chain(others.iter().map(|other| other.0))
                .flat_map(u32::to_le_bytes),
        );
        hasher.update(&bytes);
    }
    hasher.digest()
}

impl Plugin for NetworkMeasures {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.add_resource(LatestNetwork::default());
        engine.add_saved_resource(TakenMeasures::default());
        engine.add_opening_system(
            Phase::NetworkMeasures,
            tick_system("network measures", &self, Self::run),
        );
        engine
            .add_system(Phase::NetworkMeasures, tick_system("network measures", &self, Self::run));
    }
}
