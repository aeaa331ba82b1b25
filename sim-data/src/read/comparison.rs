//! Compares recomputed rows with a run's stored ones.

use rayon::prelude::*;
use serde::Serialize;
use sim_core::SocietyView;

use super::cursor::TableCursor;
use crate::error::Error;
use crate::layout::LAST_PART;
use crate::run::stored_run::StoredRun;
use crate::tables::chunks::ChunkedRows;
use crate::tables::definitions::{TABLES, TickRows};

/// A comparison that goes through a run's stored tables, one tick at a time.
pub struct Comparison {
    cursors: Vec<TableCursor>,
    last_tick: u32,
    /// Whether the last tick has a sample that is off the schedule, and is compared too.
    has_last_sample: bool,
    /// The manifest's totals (the rows of each table, and the tokens), less what has been
    /// recomputed. They are checked only in a comparison of the whole run.
    remaining_totals: Option<(Vec<u64>, u64)>,
    /// The tick up to which the stored rows must still be skipped.
    after: Option<u32>,
}

/// A tick at which the recomputed rows differ from the stored ones.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub tick: u32,
    pub problem: String,
}

impl Comparison {
    /// Starts a comparison of the whole run, including its last sample and its totals.
    pub fn new(run: &StoredRun) -> Self {
        let manifest = run.manifest();
        let has_last_sample = manifest.parts("states").iter().any(|part| part.file == LAST_PART);
        let cursors = TABLES.iter().map(|table| TableCursor::new(run, table, 0)).collect();
        let rows = TABLES.map(|table| manifest.tables.get(table).map_or(0, |record| record.rows));
        Self {
            cursors,
            last_tick: manifest.tick,
            has_last_sample,
            remaining_totals: Some((rows.into(), manifest.model_tokens)),
            after: None,
        }
    }

    /// Starts a comparison of only the rows that the digest covers, from the tick after `after` or
    /// else from tick 0. A part that cannot be read is then an error, not a difference.
    pub fn partial(run: &StoredRun, after: Option<u32>) -> Self {
        let first = after.map_or(0, |tick| tick + 1);
        let cursors = TABLES.map(|table| TableCursor::new(run, table, first).without_last_sample());
        Self {
            cursors: cursors.into(),
            last_tick: run.manifest().tick,
            has_last_sample: false,
            remaining_totals: None,
            after,
        }
    }

    /// Compares the next tick's rows. `society` is the state at the end of that tick.
    pub fn check(
        &mut self,
        rows: &TickRows,
        society: &SocietyView<'_>,
    ) -> Result<Option<Difference>, Error> {
        let tick = rows.tick;
        let mut tables = rows.tables.clone();
        if self.has_last_sample && tick == self.last_tick {
            let sample = TickRows::sample(tick, society)?.tables.into_iter();
            let filled = tables.iter_mut().zip(sample).filter(|(_, sample)| sample.count() > 0);
            filled.for_each(|(table, sample)| *table = sample);
        }
        let adds_up = self.remaining_totals.as_mut().is_none_or(|(counts, tokens)| {
            for (count, table) in counts.iter_mut().zip(&tables) {
                *count = count.wrapping_sub(table.count() as u64);
            }
            *tokens = tokens.wrapping_sub(rows.model_tokens);
            tick < self.last_tick || (*tokens == 0 && counts.iter().all(|&count| count == 0))
        });
        // In the last tick, any later row is one too many.
        let through = if tick == self.last_tick { u32::MAX } else { tick };
        let by_table = self.cursors.par_iter_mut().zip(tables).zip(TABLES).with_max_len(1);
        let after = self.after.take();
        let is_whole = self.remaining_totals.is_some();
        let problem = by_table.find_map_first(|((cursor, expected), table)| {
            let skipped = after.map_or(Ok(()), |tick| cursor.skip(tick));
            match skipped.and_then(|()| mismatch(cursor, through, &expected, table)) {
                Err(error) if is_whole => Some(Ok(error.to_string())),
                other => other.transpose(),
            }
        });
        let problem = problem.transpose()?;
        let totals = (!adds_up).then(|| "the manifest's `rows` or `model_tokens` are wrong".into());
        Ok(problem.or(totals).map(|problem| Difference { tick, problem }))
    }
}

/// Describes how a table's stored rows, up to the tick `through`, differ from the `expected` ones.
fn mismatch(
    cursor: &mut TableCursor,
    through: u32,
    expected: &ChunkedRows,
    table: &str,
) -> Result<Option<String>, Error> {
    let mut count = 0;
    let mut differing = None;
    while let Some(stored) = cursor.next(through)? {
        let rows = count..count + stored.num_rows();
        count = rows.end;
        if differing.is_none() && count <= expected.count() {
            differing = differing_column(&stored.into(), &expected.slice(rows));
        }
    }
    Ok(match expected.count() {
        rows if rows != count => Some(format!("`{table}` has {count} rows, and the replay {rows}")),
        _ => differing.map(|column| format!("`{table}` differs in the column `{column}`")),
    })
}

fn differing_column(stored: &ChunkedRows, expected: &ChunkedRows) -> Option<String> {
    let digest =
        |rows: &ChunkedRows, name| rows.column_digest(rows.schema().index_of(name).ok()?).ok();
    let [schema, stored_schema] = [expected, stored].map(ChunkedRows::schema);
    let extra = stored_schema.fields().iter().skip(schema.fields().len());
    let mut names = schema.fields().iter().chain(extra).map(|field| field.name().as_str());
    names.find(|name| digest(stored, name) != digest(expected, name)).map(String::from)
}
