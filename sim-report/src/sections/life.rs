//! One person: who they were, how they fared, and whom they knew.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use sim_data::StoredRun;
use sim_runner::{Error, Roster};

use super::life_story;
use super::life_story::Moment;
use crate::sampling::{evenly, rounded};

/// Its decimal numbers have four significant digits.
#[derive(Debug, Default, Serialize)]
pub struct Life {
    pub agent: u32,
    pub name: String,
    pub arrived: u32,
    /// The tick at which they died or moved away.
    pub left: Option<u32>,
    /// As on arrival.
    pub attributes: IndexMap<String, Value>,
    /// Their columns of `states`, `tick` among them.
    pub states: IndexMap<String, Vec<Value>>,
    /// How many rows they have in that table, which may be more.
    pub samples: usize,
    /// At the last of those ticks, the dearest first.
    pub ties: Vec<Tie>,
    /// How often they were the actor of each kind of event, the commonest first.
    pub events: Vec<(String, u64)>,
    /// How many memories they formed, and how many things they said or wrote in words.
    pub memories: u64,
    pub lines: u64,
    /// A selection, in the order of time.
    pub story: Vec<Moment>,
}

#[derive(Debug, Serialize)]
pub struct Tie {
    pub other: u32,
    pub name: String,
    pub kind: String,
    pub affection: Value,
    pub respect: Value,
}

/// `agents` is sorted, and `ticks` are the sampled ones. A life has its states at up to `points` of
/// them, its first and last included, and a story of about `lines` at most.
pub(crate) fn lives(
    run: &StoredRun,
    roster: &Roster,
    agents: &[u32],
    ticks: &[u32],
    (points, lines): (usize, usize),
) -> Result<Vec<Life>, Error> {
    let mut lives: Vec<Life> = agents
        .iter()
        .map(|&agent| Life { agent, name: roster.name(agent).into(), ..Life::default() })
        .collect();
    let place = |agent: sim_data::Cell<'_>| agents.binary_search(&agent.id()?).ok();
    let theirs = |table| run.scan(table).among("agent", agents.iter().copied());

    let names = leading(["agent", "arrived", "name"], run.columns("agents")?);
    theirs("agents").each_row(&names, |row| {
        let Some(life) = place(row[0]).map(|at| &mut lives[at]) else { return };
        life.arrived = row[1].id().unwrap_or(0);
        let columns = names.iter().zip(row).skip(3).filter(|(_, cell)| cell.list().is_none());
        life.attributes = columns.map(|(name, &cell)| (name.clone(), rounded(cell))).collect();
    })?;

    theirs("states").each(["agent"], |[agent]| {
        place(agent).into_iter().for_each(|at| lives[at].samples += 1)
    })?;
    // Someone is in every sample from their arrival until they go.
    let shown = |life: &Life| {
        let since = &ticks[ticks.partition_point(|&tick| tick < life.arrived)..];
        evenly(&since[..life.samples.min(since.len())], points)
    };
    let shown: Vec<Vec<u32>> = lives.iter().map(shown).collect();
    let names = leading(["agent", "tick"], run.columns("states")?);
    let mut last_ticks = BTreeMap::new();
    let states = theirs("states").among("tick", shown.iter().flatten().copied());
    states.each_row(&names, |row| {
        let is_shown =
            |at: &usize| row[1].id().is_some_and(|tick| shown[*at].binary_search(&tick).is_ok());
        let Some(at) = place(row[0]).filter(is_shown) else { return };
        let states = &mut lives[at].states;
        if states.is_empty() {
            *states = names[1..].iter().map(|name| (name.clone(), Vec::new())).collect();
        }
        states.values_mut().zip(&row[1..]).for_each(|(column, &cell)| column.push(rounded(cell)));
        last_ticks.extend(row[1].id().map(|tick| (at, tick)));
    })?;

    let ties = run
        .scan("ties")
        .among("tick", last_ticks.values().copied())
        .among("agent", agents.iter().copied());
    let columns = ["tick", "agent", "other", "kind", "affection", "respect"];
    ties.each(columns, |[tick, agent, other, kind, affection, respect]| {
        let (Some(at), Some(other)) = (place(agent), other.id()) else { return };
        if last_ticks.get(&at).copied() == tick.id() {
            let (name, kind) = (roster.name(other).into(), kind.text().unwrap_or("").into());
            let (affection, respect) = (rounded(affection), rounded(respect));
            lives[at].ties.push(Tie { other, name, kind, affection, respect });
        }
    })?;
    for life in &mut lives {
        let liking = |tie: &Tie| tie.affection.as_f64().unwrap_or(0.0);
        life.ties.sort_by(|a, b| liking(b).total_cmp(&liking(a)));
    }
    life_story::tell(run, roster, &mut lives, lines)?;
    Ok(lives)
}

/// `all`, with these first.
fn leading<const N: usize>(first: [&str; N], all: Vec<String>) -> Vec<String> {
    let rest = all.into_iter().filter(|name| !first.contains(&name.as_str()));
    first.map(String::from).into_iter().chain(rest).collect()
}
