//! Reads a person's life: their attributes, their state over time, their ties and their story.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use sim_data::{Cell, StoredRun};
use sim_runner::{AgentNames, Error, open_run};

use super::life_story::{StoryEntry, read_stories};
use crate::rounding::rounded;
use crate::sampling::{evenly_spaced, sampled_ticks};

/// The limits for a life that is shown by itself, outside a report.
const SINGLE_LIFE_LIMITS: LifeLimits = LifeLimits { chart_points: usize::MAX, story_lines: 100 };

/// One person's life. Its decimal numbers are rounded to four significant digits.
#[derive(Debug, Default, Serialize)]
pub struct LifeSummary {
    pub agent: u32,
    pub name: String,
    /// The tick at which the person arrived or was born.
    pub arrived: u32,
    /// The tick at which the person died or moved away.
    pub left: Option<u32>,
    /// The person's attributes on arrival.
    pub attributes: IndexMap<String, Value>,
    /// The person's values in each column of `states`, including `tick`.
    pub states: IndexMap<String, Vec<Value>>,
    /// The number of rows that the person has in `states`, which may be more than are kept here.
    pub samples: usize,
    /// The person's ties at their last sampled tick, with the highest affection first.
    pub ties: Vec<TieSummary>,
    /// How often the person was the actor of each kind of event, with the most common first.
    pub events: Vec<(String, u64)>,
    /// The number of memories that the person formed.
    pub memories: u64,
    /// The number of things that the person said or wrote in words.
    pub lines: u64,
    /// A selection of what happened to the person, in order of time.
    pub story: Vec<StoryEntry>,
}

/// A person's tie to someone else.
#[derive(Debug, Serialize)]
pub struct TieSummary {
    pub other: u32,
    pub name: String,
    pub kind: String,
    pub affection: Value,
    pub respect: Value,
}

/// How much of a life is kept.
#[derive(Clone, Copy)]
pub(super) struct LifeLimits {
    /// The most ticks whose states are kept. The first and the last are always among them.
    pub(super) chart_points: usize,
    /// The approximate limit on the lines of the story.
    pub(super) story_lines: usize,
}

/// Reads one person's life from the stored run at `path`. `agent` is an id or a name.
pub fn read_life(path: &Path, agent: &str) -> Result<LifeSummary, Error> {
    let run = open_run(path)?;
    let agent_names = AgentNames::read(&run)?;
    let agents = [agent_names.find(agent)?];
    let ticks = sampled_ticks(&run)?;
    Ok(read_lives(&run, &agent_names, &agents, &ticks, SINGLE_LIFE_LIMITS)?.swap_remove(0))
}

/// Reads the lives of `agents`, which must be sorted. `ticks` are the run's sampled ticks.
pub(super) fn read_lives(
    run: &StoredRun,
    agent_names: &AgentNames,
    agents: &[u32],
    ticks: &[u32],
    limits: LifeLimits,
) -> Result<Vec<LifeSummary>, Error> {
    let mut lives: Vec<LifeSummary> = agents
        .iter()
        .map(|&agent| LifeSummary {
            agent,
            name: agent_names.name(agent).into(),
            ..LifeSummary::default()
        })
        .collect();
    let index_of = |agent: Cell<'_>| agents.binary_search(&agent.id()?).ok();
    let scan_agents = |table| run.scan(table).among("agent", agents.iter().copied());

    let names = with_first(["agent", "arrived", "name"], run.columns("agents")?);
    scan_agents("agents").each_row(&names, |row| {
        let Some(life) = index_of(row[0]).map(|index| &mut lives[index]) else { return };
        life.arrived = row[1].id().unwrap_or(0);
        let columns = names.iter().zip(row).skip(3).filter(|(_, cell)| cell.list().is_none());
        life.attributes = columns.map(|(name, &cell)| (name.clone(), rounded(cell))).collect();
    })?;

    scan_agents("states").each(["agent"], |[agent]| {
        if let Some(index) = index_of(agent) {
            lives[index].samples += 1;
        }
    })?;
    // A person is in every sample from their arrival until they die or leave.
    let ticks_to_show = |life: &LifeSummary| {
        let since = &ticks[ticks.partition_point(|&tick| tick < life.arrived)..];
        evenly_spaced(&since[..life.samples.min(since.len())], limits.chart_points)
    };
    let shown: Vec<Vec<u32>> = lives.iter().map(ticks_to_show).collect();
    let names = with_first(["agent", "tick"], run.state_columns()?);
    let mut last_ticks = BTreeMap::new();
    let states = scan_agents("states").among("tick", shown.iter().flatten().copied());
    states.each_row(&names, |row| {
        let is_shown = |index: &usize| {
            row[1].id().is_some_and(|tick| shown[*index].binary_search(&tick).is_ok())
        };
        let Some(index) = index_of(row[0]).filter(is_shown) else { return };
        let states = &mut lives[index].states;
        if states.is_empty() {
            *states = names[1..].iter().map(|name| (name.clone(), Vec::new())).collect();
        }
        states.values_mut().zip(&row[1..]).for_each(|(column, &cell)| column.push(rounded(cell)));
        last_ticks.extend(row[1].id().map(|tick| (index, tick)));
    })?;

    let ties = run
        .scan("ties")
        .among("tick", last_ticks.values().copied())
        .among("agent", agents.iter().copied());
    let columns = ["tick", "agent", "other", "kind", "affection", "respect"];
    ties.each(columns, |[tick, agent, other, kind, affection, respect]| {
        let (Some(index), Some(other)) = (index_of(agent), other.id()) else { return };
        if last_ticks.get(&index).copied() == tick.id() {
            lives[index].ties.push(TieSummary {
                other,
                name: agent_names.name(other).into(),
                kind: kind.text().unwrap_or("").into(),
                affection: rounded(affection),
                respect: rounded(respect),
            });
        }
    })?;
    for life in &mut lives {
        let affection = |tie: &TieSummary| tie.affection.as_f64().unwrap_or(0.0);
        life.ties.sort_by(|a, b| affection(b).total_cmp(&affection(a)));
    }
    let stories = read_stories(run, agent_names, agents, limits.story_lines)?;
    for (life, story) in lives.iter_mut().zip(stories) {
        life.left = story.left;
        life.events = story.event_counts;
        life.memories = story.memory_count;
        life.lines = story.line_count;
        life.story = story.entries;
    }
    Ok(lives)
}

/// Reorders the column names in `all` so that those in `first` come first.
fn with_first<const N: usize>(first: [&str; N], all: Vec<String>) -> Vec<String> {
    let rest = all.into_iter().filter(|name| !first.contains(&name.as_str()));
    first.map(String::from).into_iter().chain(rest).collect()
}
