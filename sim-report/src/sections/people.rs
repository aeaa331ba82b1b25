//! Reads the searchable list of people, with their attributes on arrival.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use sim_data::{Cell, StoredRun};
use sim_runner::{Error, departure_ticks};

use crate::rounding::rounded;

/// The most attributes that are listed, after each person's id, name and tick of arrival.
const MAX_ATTRIBUTES: usize = 20;
/// The length in bytes after which a text is cut short.
const MAX_TEXT_BYTES: usize = 100;

#[derive(Serialize)]
pub(super) struct PeopleSection {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    /// The tick at which each agent died or moved away, for those that did.
    left: BTreeMap<u32, u32>,
}

impl PeopleSection {
    pub(super) fn read(run: &StoredRun, agents: impl Iterator<Item = u32>) -> Result<Self, Error> {
        let mut columns = run.columns("agents")?;
        columns.retain(|name| !["parents", "persona", "sampled", "_sampled"].contains(&&**name));
        columns.truncate(3 + MAX_ATTRIBUTES);
        let shortened = |&cell: &Cell<'_>| match cell.text() {
            Some(text) if text.len() > MAX_TEXT_BYTES => {
                format!("{}…", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]).into()
            }
            _ => rounded(cell),
        };
        let agents = BTreeSet::from_iter(agents);
        let left = departure_ticks(run, agents.iter().copied())?;
        let mut rows = Vec::new();
        run.scan("agents")
            .among("agent", agents)
            .each_row(&columns, |row| rows.push(row.iter().map(shortened).collect()))?;
        Ok(Self { columns, rows, left })
    }
}
