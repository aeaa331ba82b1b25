//! Reads what is known of each agent's circumstances: its row of `states`, and how others feel about
//! it in `ties`.
//!
//! Attributes that never change are left out. One that marks a way of behaving, such as an arm of a
//! study, would have that behaviour count as circumstance.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexSet;
use sim_data::{Cell, Error, StoredRun, TableCursor};

/// The most columns of `states` that are read.
const MAX_COLUMNS: usize = 128;
/// The most values of a category that are told apart.
const MAX_CATEGORY_VALUES: usize = 32;
const TIE_COLUMNS: &[&str] = &["other", "affection", "respect"];

/// The columns of a row that have the number of ties to the agent, and the sums of their affection and
/// respect. The tick comes before them. After them come the same sums in the agent's first sample,
/// and then the columns of `states`.
pub(super) const STANDING: Range<usize> = 1..4;
const FIRST_STANDING: Range<usize> = 4..7;

/// An agent's state, as one number for each column. A category's value is its index among those
/// seen, and a missing value is NaN.
pub(super) type StateRow = Vec<f32>;

/// A reader that keeps the latest sampled state of each agent.
pub(super) struct AgentStates {
    states: TableCursor,
    ties: TableCursor,
    /// The position and the name of each column of `states` that is read.
    columns: Vec<(usize, String)>,
    /// The values seen so far in each column of a row that is a category.
    categories: BTreeMap<usize, IndexSet<String>>,
    latest: Vec<StateRow>,
    /// The ticks up to this one have been read.
    next_tick: u32,
}

impl AgentStates {
    pub(super) fn new(run: &StoredRun, agent_count: usize) -> Result<Self, Error> {
        let wanted = run.state_columns()?;
        let columns = run.columns("states")?.into_iter().enumerate().skip(2);
        Ok(Self {
            states: TableCursor::new(run, "states", 0),
            ties: TableCursor::new(run, "ties", 0).only(TIE_COLUMNS),
            columns: columns.filter(|(_, name)| wanted.contains(name)).take(MAX_COLUMNS).collect(),
            categories: BTreeMap::new(),
            latest: vec![StateRow::new(); agent_count],
            next_tick: 0,
        })
    }

    /// Reads the samples that were taken before `tick`.
    pub(super) fn read_before(&mut self, tick: u32) -> Result<(), Error> {
        while self.next_tick < tick {
            self.read_sample(self.next_tick)?;
            self.next_tick += 1;
        }
        Ok(())
    }

    fn read_sample(&mut self, tick: u32) -> Result<(), Error> {
        let Self { states, ties, columns, categories, latest, .. } = self;
        let mut newcomers = Vec::new();
        states.each_row(tick, |cells| {
            let [_tick, agent, ..] = cells else { return None };
            let row = latest.get_mut(agent.id()? as usize)?;
            if row.is_empty() {
                newcomers.push(agent.id()?);
            }
            row.resize(FIRST_STANDING.end, 0.0);
            row[0] = tick as f32;
            row[STANDING].fill(0.0);
            for (position, name) in &*columns {
                let cell = *cells.get(*position)?;
                row.push(match name.as_str() {
                    "household" => f32::NAN,
                    "partner" => cell.integer().is_some().into(),
                    _ => number_of(cell, row.len(), categories),
                });
            }
            Some(())
        })?;
        ties.each(tick, |[other, affection, respect]| {
            let sums = latest.get_mut(other.id()? as usize)?.iter_mut().skip(STANDING.start);
            let terms = [1.0, affection.number()?, respect.number()?];
            sums.zip(terms).for_each(|(sum, term)| *sum += term as f32);
            Some(())
        })?;
        for agent in newcomers {
            latest[agent as usize].copy_within(STANDING, FIRST_STANDING.start);
        }
        Ok(())
    }

    /// Returns an agent's latest state, which is empty if it has not been sampled yet.
    pub(super) fn of(&self, agent: u32) -> &StateRow {
        &self.latest[agent as usize]
    }

    /// Returns the number of values of each column that is a category.
    pub(super) fn category_sizes(&self) -> BTreeMap<usize, usize> {
        self.categories.iter().map(|(&column, values)| (column, values.len())).collect()
    }
}

fn number_of(
    cell: Cell<'_>,
    column: usize,
    categories: &mut BTreeMap<usize, IndexSet<String>>,
) -> f32 {
    let Some(text) = cell.text() else {
        return cell.number().or(cell.boolean().map(f64::from)).unwrap_or(f64::NAN) as f32;
    };
    let values = categories.entry(column).or_default();
    if values.len() < MAX_CATEGORY_VALUES && !values.contains(text) {
        values.insert(text.into());
    }
    values.get_index_of(text).map_or(f32::NAN, |index| index as f32)
}
