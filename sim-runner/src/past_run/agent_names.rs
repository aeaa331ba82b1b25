//! Finds a run's agents by id or name, and says when they were present.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use sim_data::StoredRun;

use crate::error::Error;

/// The name of every agent of a run, by id.
pub struct AgentNames(Vec<String>);

impl AgentNames {
    pub fn read(run: &StoredRun) -> Result<Self, Error> {
        let mut names = Vec::new();
        run.scan("agents").each(["name"], |[name]| names.push(name.text().unwrap_or("").into()))?;
        Ok(Self(names))
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn name(&self, agent: u32) -> &str {
        self.0.get(agent as usize).map_or("", String::as_str)
    }

    /// Finds the one agent that has `wanted` as its id, its name, or a word of its name.
    pub fn find(&self, wanted: &str) -> Result<u32, Error> {
        find_agent(&self.0.iter().map(String::as_str).collect::<Vec<_>>(), wanted)
    }
}

/// Finds one agent among `names`. `wanted` is an id, a whole name or one word of a name, in any
/// letter case.
pub(crate) fn find_agent(names: &[&str], wanted: &str) -> Result<u32, Error> {
    let everyone = 0..names.len() as u32;
    let lower = wanted.trim().to_lowercase();
    let called = |matches: &dyn Fn(&str) -> bool| -> Vec<u32> {
        everyone.clone().filter(|&agent| matches(&names[agent as usize].to_lowercase())).collect()
    };
    let mut found = match lower.parse::<u32>() {
        Ok(id) => everyone.contains(&id).then_some(id).into_iter().collect(),
        Err(_) => called(&|name| name == lower),
    };
    if found.is_empty() {
        found = called(&|name| name.split(' ').any(|part| part == lower));
    }
    let list_some = |agents: &mut dyn Iterator<Item = u32>| {
        let each = agents.take(5).map(|agent| format!("{agent} ({})", names[agent as usize]));
        each.collect::<Vec<_>>().join(", ")
    };
    match found[..] {
        [agent] => Ok(agent),
        [] => Err(format!(
            "there is no agent `{wanted}`; the ids go from 0 to {}, and the first are {}",
            names.len().saturating_sub(1),
            list_some(&mut everyone.clone())
        )),
        _ => Err(format!(
            "several agents are called `{wanted}`; give the id of one, such as {}",
            list_some(&mut found.into_iter())
        )),
    }
    .map_err(Error::Usage)
}

/// Returns the ticks at whose end the agent was in the society.
pub fn ticks_present(run: &StoredRun, agent: u32) -> Result<RangeInclusive<u32>, Error> {
    let mut first = 0;
    let arrival = run.scan("agents").among("agent", [agent]);
    arrival.each(["arrived"], |[tick]| first = tick.id().unwrap_or(first))?;
    let left = departure_ticks(run, [agent])?.remove(&agent);
    Ok(first..=left.map_or(run.manifest().tick, |tick| tick.saturating_sub(1)).max(first))
}

/// Returns the tick at which each of `agents` died or moved away, for those that did.
pub fn departure_ticks(
    run: &StoredRun,
    agents: impl IntoIterator<Item = u32>,
) -> Result<BTreeMap<u32, u32>, Error> {
    let agents = BTreeSet::from_iter(agents);
    let mut left = BTreeMap::new();
    run.scan("events").each(["tick", "kind", "actor"], |[tick, kind, actor]| {
        if let Some("death" | "departure") = kind.text() {
            left.extend(actor.id().filter(|agent| agents.contains(agent)).zip(tick.id()));
        }
    })?;
    Ok(left)
}
