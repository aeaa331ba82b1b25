//! The network at some ticks, laid out to be drawn. Of a large one it has a neighbourhood, since a
//! random sample of people would have hardly any ties among them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fjadra::{Link, ManyBody, Node, PositionX, PositionY, SimulationBuilder};
use serde::Serialize;
use serde_json::Value;
use sim_data::StoredRun;
use sim_runner::Error;

use crate::sampling::{Named, entry, evenly, rounded};

const FRAMES: usize = 21;
/// With more people than the first, a frame has the second.
const PEOPLE: (usize, usize) = (1300, 600);
/// The most pairs in a frame. The strongest are kept.
const PAIRS: usize = 10_000;
/// The first columns of `states` that people can be coloured by, besides money.
const COLOURS: usize = 4;

#[derive(Serialize)]
pub(crate) struct Network {
    /// The kinds of tie, with how many directed ties of each the frames' ticks have in all.
    kinds: Named<u64>,
    frames: Vec<Frame>,
}

#[derive(Default, Serialize)]
struct Frame {
    tick: u32,
    /// These two count the whole society.
    population: usize,
    ties: usize,
    /// The rest is of those who are drawn.
    agents: Vec<u32>,
    x: Vec<i32>,
    y: Vec<i32>,
    colours: Named<Vec<Value>>,
    /// How many pairs of them have a tie, drawn or not.
    pairs: usize,
    /// For each pair: two places in `agents`, and the kind of the stronger of its ties.
    lines: [Vec<usize>; 3],
}

struct Tie {
    agent: u32,
    other: u32,
    kind: u16,
    strength: f32,
}

impl Network {
    pub(crate) fn read(run: &StoredRun, ticks: &[u32]) -> Result<Self, Error> {
        let mut network = Self { kinds: Named::default(), frames: Vec::new() };
        for tick in evenly(ticks, FRAMES) {
            let frame = network.frame(run, tick)?;
            network.frames.push(frame);
        }
        Ok(network)
    }

    /// All who are drawn at any time.
    pub(crate) fn agents(&self) -> BTreeSet<u32> {
        self.frames.iter().flat_map(|frame| frame.agents.iter().copied()).collect()
    }

    fn frame(&mut self, run: &StoredRun, tick: u32) -> Result<Frame, Error> {
        let (mut living, mut ties) = (Vec::new(), Vec::new());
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
            ties.push(Tie {
                agent,
                other,
                kind,
                strength: affection.number().unwrap_or(0.0).abs() as f32,
            });
        })?;
        let before = self.frames.last();
        let agents = match living.len() <= PEOPLE.0 {
            true => living.clone(),
            false => neighbourhood(&living, &ties, before.map_or(&[], |frame| &frame.agents)),
        };

        let mut pairs = BTreeMap::<(usize, usize), &Tie>::new();
        for tie in &ties {
            if let (Ok(a), Ok(b)) =
                (agents.binary_search(&tie.agent), agents.binary_search(&tie.other))
            {
                let held = pairs.entry((a.min(b), a.max(b))).or_insert(tie);
                *held = if tie.strength > held.strength { tie } else { *held };
            }
        }
        let mut drawn: Vec<_> = pairs.iter().map(|(&pair, &tie)| (pair, tie)).collect();
        drawn.sort_by(|a, b| b.1.strength.total_cmp(&a.1.strength));
        drawn.truncate(PAIRS);
        drawn.sort_by_key(|&(pair, _)| pair);
        let (x, y) = lay_out(&agents, drawn.iter().map(|it| it.0).collect(), before);
        let ends = drawn.iter().map(|&((from, to), tie)| (from, to, usize::from(tie.kind)));
        let lines: (Vec<_>, Vec<_>, Vec<_>) = ends.collect();
        Ok(Frame {
            tick,
            population: living.len(),
            ties: ties.len(),
            colours: colours(run, tick, &agents)?,
            pairs: pairs.len(),
            lines: lines.into(),
            agents,
            x,
            y,
        })
    }
}

/// Those of `before` who are still there, and then whoever is nearest to them. `living` and `ties` are
/// sorted by agent, and so is the result.
fn neighbourhood(living: &[u32], ties: &[Tie], before: &[u32]) -> Vec<u32> {
    let is_there = |agent: &u32| living.binary_search(agent).is_ok();
    let mut chosen: BTreeSet<u32> =
        before.iter().copied().filter(is_there).take(PEOPLE.1).collect();
    let (mut queue, mut rest): (VecDeque<u32>, _) =
        (chosen.iter().copied().collect(), living.iter());
    while chosen.len() < PEOPLE.1 {
        let Some(agent) = queue.pop_front().or_else(|| rest.next().copied()) else { break };
        let own = ties[ties.partition_point(|tie| tie.agent < agent)..].iter();
        let others = own.take_while(|tie| tie.agent == agent).map(|tie| tie.other);
        for next in [agent].into_iter().chain(others).filter(is_there) {
            if chosen.len() < PEOPLE.1 && chosen.insert(next) {
                queue.push_back(next);
            }
        }
    }
    chosen.into_iter().collect()
}

/// People start where they were `before`, so that the picture changes only as the network does.
fn lay_out(
    agents: &[u32],
    pairs: Vec<(usize, usize)>,
    before: Option<&Frame>,
) -> (Vec<i32>, Vec<i32>) {
    let node = |agent: &u32| {
        let known = before.and_then(|frame| Some((frame, frame.agents.binary_search(agent).ok()?)));
        known.map_or_else(Node::default, |(frame, at)| {
            Node::default().position(frame.x[at].into(), frame.y[at].into())
        })
    };
    let (heat, steps) = if before.is_some() { (0.4, 50) } else { (1.0, 200) };
    let mut forces = SimulationBuilder::new()
        .with_alpha(heat)
        .with_alpha_decay(4.0 / steps as f64)
        .build(agents.iter().map(node))
        .add_force("ties", Link::new(pairs))
        .add_force("room", ManyBody::new())
        .add_force("x", PositionX::new().strength(0.03))
        .add_force("y", PositionY::new().strength(0.03));
    forces.tick(steps);
    forces.positions().map(|[x, y]| (x.round() as i32, y.round() as i32)).unzip()
}

fn colours(run: &StoredRun, tick: u32, agents: &[u32]) -> Result<Named<Vec<Value>>, Error> {
    let names = run.columns("states")?.into_iter().skip(2).enumerate();
    let is_id = |name: &str| ["partner", "household"].contains(&name);
    let names = names.filter(|(at, name)| (*at < COLOURS || name == "money") && !is_id(name));
    let (names, mut colours): (Vec<_>, Named<Vec<Value>>) =
        (names.map(|it| it.1).collect(), Named::default());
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
