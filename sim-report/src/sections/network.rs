//! Reads the network at some ticks, and lays it out for drawing. For a large network it keeps one
//! neighbourhood, since a random sample of people would have hardly any ties among them.

use std::collections::{BTreeMap, BTreeSet};

use fjadra::{Link, ManyBody, Node, PositionX, PositionY, SimulationBuilder};
use petgraph::adj::List;
use petgraph::visit::{Bfs, VisitMap, Visitable};
use serde::Serialize;
use serde_json::Value;
use sim_data::StoredRun;
use sim_runner::Error;

use crate::name_map::{NameMap, entry};
use crate::rounding::rounded;
use crate::sampling::evenly_spaced;

/// The most ticks that are drawn.
const MAX_FRAMES: usize = 21;
/// The largest population that is drawn whole.
const MAX_WHOLE_POPULATION: usize = 1300;
/// The number of people that are drawn from a larger population.
const NEIGHBOURHOOD_SIZE: usize = 600;
/// The most pairs in a frame. Those with the strongest ties are kept.
const MAX_PAIRS: usize = 10_000;
/// How many of the first columns of `states` people can be coloured by, besides `money`.
const COLOUR_COLUMNS: usize = 4;

#[derive(Serialize)]
pub(super) struct NetworkPictures {
    /// The number of directed ties of each kind, summed over the frames' ticks.
    kinds: NameMap<u64>,
    frames: Vec<NetworkFrame>,
}

/// The picture of the network at one tick.
#[derive(Default, Serialize)]
struct NetworkFrame {
    tick: u32,
    /// The number of people in the whole society.
    population: usize,
    /// The number of directed ties in the whole society.
    ties: usize,
    /// The people who are drawn, sorted by id. The fields below describe only them.
    agents: Vec<u32>,
    x: Vec<i32>,
    y: Vec<i32>,
    /// Each person's value in each column that they can be coloured by.
    colours: NameMap<Vec<Value>>,
    /// The number of pairs that have a tie, whether or not their line is drawn.
    pairs: usize,
    /// Three columns with a row for each line: its two ends, as indices into `agents`, and the kind
    /// of the pair's stronger tie.
    lines: [Vec<usize>; 3],
}

struct TieRow {
    agent: u32,
    other: u32,
    /// An index into [`NetworkPictures::kinds`].
    kind: u16,
    /// The absolute value of the tie's affection.
    strength: f32,
}

impl NetworkPictures {
    pub(super) fn read(run: &StoredRun, ticks: &[u32]) -> Result<Self, Error> {
        let mut network = Self { kinds: NameMap::default(), frames: Vec::new() };
        for tick in evenly_spaced(ticks, MAX_FRAMES) {
            let frame = network.read_frame(run, tick)?;
            network.frames.push(frame);
        }
        Ok(network)
    }

    /// Returns everyone who is drawn in any frame.
    pub(super) fn agents(&self) -> BTreeSet<u32> {
        self.frames.iter().flat_map(|frame| frame.agents.iter().copied()).collect()
    }

    fn read_frame(&mut self, run: &StoredRun, tick: u32) -> Result<NetworkFrame, Error> {
        let mut living = Vec::new();
        let mut ties = Vec::new();
        run.scan("states")
            .during(tick..=tick)
            .each(["agent"], |[agent]| living.extend(agent.id()))?;
        let columns = ["agent", "other", "kind", "affection"];
        run.scan("ties").during(tick..=tick).each(columns, |[agent, other, kind, affection]| {
            let (Some(agent), Some(other), Some(kind)) = (agent.id(), other.id(), kind.text())
            else {
                return;
            };
            *entry(&mut self.kinds, kind) += 1;
            let kind = self.kinds.get_index_of(kind).unwrap_or(0) as u16;
            ties.push(TieRow {
                agent,
                other,
                kind,
                strength: affection.number().unwrap_or(0.0).abs() as f32,
            });
        })?;
        let previous = self.frames.last();
        let agents = match living.len() <= MAX_WHOLE_POPULATION {
            true => living.clone(),
            false => neighbourhood(&living, &ties, previous.map_or(&[], |frame| &frame.agents)),
        };

        let mut pairs = BTreeMap::<(usize, usize), &TieRow>::new();
        for tie in &ties {
            if let (Ok(a), Ok(b)) =
                (agents.binary_search(&tie.agent), agents.binary_search(&tie.other))
            {
                let strongest = pairs.entry((a.min(b), a.max(b))).or_insert(tie);
                *strongest = if tie.strength > strongest.strength { tie } else { *strongest };
            }
        }
        let mut drawn: Vec<_> = pairs.iter().map(|(&pair, &tie)| (pair, tie)).collect();
        drawn.sort_by(|(_, a), (_, b)| b.strength.total_cmp(&a.strength));
        drawn.truncate(MAX_PAIRS);
        drawn.sort_by_key(|&(pair, _)| pair);
        let (x, y) = lay_out(&agents, drawn.iter().map(|&(pair, _)| pair).collect(), previous);
        let ends = drawn.iter().map(|&((from, to), tie)| (from, to, usize::from(tie.kind)));
        let lines: (Vec<_>, Vec<_>, Vec<_>) = ends.collect();
        Ok(NetworkFrame {
            tick,
            population: living.len(),
            ties: ties.len(),
            colours: read_colours(run, tick, &agents)?,
            pairs: pairs.len(),
            lines: lines.into(),
            agents,
            x,
            y,
        })
    }
}

/// Chooses the people to draw: those of `previous` who are still alive, then their neighbours, by
/// breadth-first search. `living` and `ties` must be sorted by agent, and the result is too.
fn neighbourhood(living: &[u32], ties: &[TieRow], previous: &[u32]) -> Vec<u32> {
    let node = |agent: &u32| living.binary_search(agent).ok();
    let mut graph = List::<(), usize>::with_capacity(living.len());
    living.iter().for_each(|_| _ = graph.add_node());
    for (from, to) in ties.iter().filter_map(|tie| node(&tie.agent).zip(node(&tie.other))) {
        graph.add_edge(from, to, ());
    }
    let mut search =
        Bfs { stack: previous.iter().filter_map(node).collect(), discovered: graph.visit_map() };
    search.discovered.extend(search.stack.iter().copied());
    let mut rest = 0..living.len();
    let next = || {
        if search.stack.is_empty() {
            search.stack.extend(rest.find(|&node| search.discovered.visit(node)));
        }
        search.next(&graph)
    };
    let mut chosen: Vec<u32> =
        std::iter::from_fn(next).take(NEIGHBOURHOOD_SIZE).map(|node| living[node]).collect();
    chosen.sort_unstable();
    chosen
}

/// Computes a force-directed layout. People start where they were in the `previous` frame, so that
/// the picture changes only as the network does.
fn lay_out(
    agents: &[u32],
    pairs: Vec<(usize, usize)>,
    previous: Option<&NetworkFrame>,
) -> (Vec<i32>, Vec<i32>) {
    let node = |agent: &u32| {
        let known =
            previous.and_then(|frame| Some((frame, frame.agents.binary_search(agent).ok()?)));
        known.map_or_else(Node::default, |(frame, index)| {
            Node::default().position(frame.x[index].into(), frame.y[index].into())
        })
    };
    let alpha = if previous.is_some() { 0.4 } else { 1.0 };
    let steps = if previous.is_some() { 50 } else { 200 };
    let mut forces = SimulationBuilder::new()
        .with_alpha(alpha)
        .with_alpha_decay(4.0 / steps as f64)
        .build(agents.iter().map(node))
        .add_force("ties", Link::new(pairs))
        .add_force("room", ManyBody::new())
        .add_force("x", PositionX::new().strength(0.03))
        .add_force("y", PositionY::new().strength(0.03));
    forces.tick(steps);
    forces.positions().map(|[x, y]| (x.round() as i32, y.round() as i32)).unzip()
}

/// Reads the agents' values at `tick`, in the columns of `states` that they can be coloured by.
fn read_colours(run: &StoredRun, tick: u32, agents: &[u32]) -> Result<NameMap<Vec<Value>>, Error> {
    let names = run.state_columns()?.into_iter().skip(2).enumerate();
    let is_id = |name: &str| ["partner", "household"].contains(&name);
    let names =
        names.filter(|(index, name)| (*index < COLOUR_COLUMNS || name == "money") && !is_id(name));
    let names: Vec<_> = names.map(|(_, name)| name).collect();
    let mut colours = NameMap::<Vec<Value>>::default();
    if !names.is_empty() {
        let rows = run.scan("states").during(tick..=tick).among("agent", agents.iter().copied());
        rows.each_row(&names, |row| {
            names
                .iter()
                .zip(row)
                .for_each(|(name, &cell)| entry(&mut colours, name).push(rounded(cell)));
        })?;
    }
    Ok(colours)
}
