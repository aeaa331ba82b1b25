//! Makes a tick's rows for every table. `docs/tables.md` says what the columns mean.
//!
//! Rows are made in two stages, so that most of the work can go on beside the next tick. The first
//! takes what is needed from the society, and the second builds the other tables and hashes all.

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use rayon::prelude::*;
use sim_core::{SocietyView, TickLog, parallel};
use tracing::trace_span;

use super::builder::TableResult;
use super::digest::Digest;
use super::log_tables::{self, TickRecord};
use super::society_tables::{self, SocietySample};
use crate::error::Error;

/// The names of a run's tables. Each is also the name of a folder.
pub const TABLES: [&str; 11] = [
    "agents",
    "decisions",
    "calls",
    "events",
    "transfers",
    "utterances",
    "states",
    "ties",
    "memories",
    "rewards",
    "metrics",
];

/// How a table's rows are made.
#[derive(Clone, Copy)]
enum TableSource {
    Society(fn(SocietySample<'_>) -> TableResult),
    Log(fn(&TickRecord) -> TableResult),
}

/// The source of each of [`TABLES`], in the same order.
const SOURCES: [TableSource; 11] = [
    TableSource::Society(society_tables::agents),
    TableSource::Log(log_tables::decisions),
    TableSource::Log(log_tables::calls),
    TableSource::Log(log_tables::events),
    TableSource::Log(log_tables::transfers),
    TableSource::Log(log_tables::utterances),
    TableSource::Society(society_tables::states),
    TableSource::Society(society_tables::ties),
    TableSource::Log(log_tables::memories),
    TableSource::Log(log_tables::rewards),
    TableSource::Log(log_tables::metrics),
];

/// All that one tick's rows are made from. It has no more need of the society.
pub struct PendingRows {
    record: TickRecord,
    /// The rows of each table that is read from the society.
    sampled: Vec<Option<RecordBatch>>,
}

impl PendingRows {
    /// Takes what a tick's rows need from the society. `states` and `ties` get rows only if the
    /// tick is `sampled`.
    pub fn new(log: TickLog, society: &SocietyView<'_>, sampled: bool) -> Result<Self, Error> {
        let _span = trace_span!("sample").entered();
        let sample = SocietySample { log: &log, society, sampled };
        let build = |source| {
            if let TableSource::Society(build) = source {
                build(sample).map(Some)
            } else {
                Ok(None)
            }
        };
        let sampled =
            if sampled { parallel::map(SOURCES.into(), build) } else { SOURCES.map(build).into() };
        Ok(Self {
            sampled: sampled.into_iter().collect::<Result<_, _>>()?,
            record: TickRecord::new(log, society),
        })
    }

    /// Builds and hashes the rows, and gives the log back. `before` is the digest up to the previous
    /// tick.
    pub fn build(self, before: Digest) -> Result<(TickRows, TickLog), Error> {
        let Self { record, sampled } = self;
        let built = (SOURCES, TABLES, sampled).into_par_iter().with_max_len(1).map(
            |(source, name, sampled)| {
                let _span = trace_span!("build", name).entered();
                let rows = match source {
                    TableSource::Log(build) => build(&record)?,
                    TableSource::Society(_) => sampled.expect("the first stage built these rows"),
                };
                Ok((Digest::of(&rows)?, rows))
            },
        );
        let (digests, tables): (Vec<_>, _) = built.collect::<Result<_, ArrowError>>()?;
        let log = record.log;
        let rows = TickRows {
            tick: log.tick,
            tables,
            model_tokens: log.calls.iter().map(|call| u64::from(call.exchange.tokens)).sum(),
            digest: digests.into_iter().fold(before, Digest::then),
        };
        Ok((rows, log))
    }
}

/// One tick's rows, for each of [`TABLES`].
pub struct TickRows {
    pub(crate) tick: u32,
    pub(crate) tables: Vec<RecordBatch>,
    pub(crate) model_tokens: u64,
    /// The digest of the whole run, up to and including these rows.
    pub digest: Digest,
}

impl TickRows {
    /// Builds the rows of `states` and `ties` alone, for a tick after tick 0.
    pub(crate) fn sample(tick: u32, society: &SocietyView<'_>) -> Result<Self, Error> {
        let pending = PendingRows::new(TickLog { tick, ..TickLog::default() }, society, true)?;
        pending.build(Digest::default()).map(|(rows, _)| rows)
    }
}
