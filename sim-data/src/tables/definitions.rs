//! Makes a tick's rows for every table. `docs/tables.md` says what the columns mean.
//!
//! Rows are made in two stages, so that most of the work can go on beside the next tick. The first
//! takes what is needed from the society, and the second builds the other tables and hashes all.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use rayon::prelude::*;
use sim_core::{AgentId, Catalog, DecisionRound, SocietyView, TickLog, parallel};
use tracing::trace_span;

use super::builder::TableResult;
use super::chunks::{ChunkedResult, ChunkedRows};
use super::digest::Digest;
use super::log_tables::{self, TickRecord};
use super::place_tables;
use super::society_tables::{self, AgentRows};
use crate::error::Error;

/// The names of a run's tables. Each is also the name of a folder.
///
/// Only a world with places has `places`, `place_states` and `visits`, and only one with open
/// actions has `inventions`.
pub const TABLES: [&str; 15] = [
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
    "places",
    "place_states",
    "visits",
    "inventions",
];

/// The number of tables that every run has.
pub(crate) const COMMON_TABLES: usize = 11;
/// The positions of the tables about places.
pub(crate) const PLACE_TABLES: Range<usize> = 11..14;

fn has_table(catalog: &Catalog, index: usize) -> bool {
    match index {
        ..COMMON_TABLES => true,
        _ if PLACE_TABLES.contains(&index) => catalog.places.is_some(),
        _ => catalog.has_inventions(),
    }
}

/// From this many agents on, a sample's rows are what sets a run's peak of memory.
const LARGE_SAMPLE: usize = 100_000;

/// How a table's rows are made.
#[derive(Clone, Copy)]
enum TableSource {
    Arrivals(AgentRows),
    /// The living, at the ticks that are sampled.
    Sample(AgentRows),
    NewPlaces,
    /// The places, at the ticks that are sampled.
    PlaceSample,
    Decisions,
    Log(fn(&TickRecord) -> TableResult),
}

/// The source of each of [`TABLES`], in the same order.
const SOURCES: [TableSource; TABLES.len()] = [
    TableSource::Arrivals(society_tables::agents),
    TableSource::Decisions,
    TableSource::Log(log_tables::calls),
    TableSource::Log(log_tables::events),
    TableSource::Log(log_tables::transfers),
    TableSource::Log(log_tables::utterances),
    TableSource::Sample(society_tables::states),
    TableSource::Sample(society_tables::ties),
    TableSource::Log(log_tables::memories),
    TableSource::Log(log_tables::rewards),
    TableSource::Log(log_tables::metrics),
    TableSource::NewPlaces,
    TableSource::PlaceSample,
    TableSource::Log(place_tables::visits),
    TableSource::Log(log_tables::inventions),
];

/// The rows of decisions that were built while their tick ran. A round takes three times the memory
/// of its rows, and is still in the processor's cache when it ends.
#[derive(Default)]
pub struct EarlyDecisions(Vec<ChunkedResult>);

impl EarlyDecisions {
    /// Returns whether these rounds are enough to make chunks of their own.
    pub fn are_due(rounds: &[DecisionRound]) -> bool {
        rounds.iter().map(|round| round.picks.len()).sum::<usize>() >= 2048
    }

    pub fn add(&mut self, tick: u32, decisions: Vec<DecisionRound>, society: &SocietyView<'_>) {
        let _span = trace_span!("sample").entered();
        let record = TickRecord::new(TickLog { tick, decisions, ..TickLog::default() }, society);
        self.0.push(log_tables::decisions(&record));
        for round in record.log.decisions {
            parallel::free(round.questions);
            parallel::free(round.answers);
        }
    }
}

/// All that one tick's rows are made from. It has no more need of the society.
pub struct PendingRows {
    record: TickRecord,
    /// The rows of each table that has been built already.
    built: Vec<Option<ChunkedRows>>,
    /// The first chunks of `decisions`.
    early: Vec<RecordBatch>,
    is_large: bool,
}

fn rows_of_agents(
    rows: AgentRows,
    agents: &[AgentId],
    log: &TickLog,
    society: &SocietyView<'_>,
) -> ChunkedResult {
    ChunkedRows::build(agents.len(), 1024, |range| rows(&agents[range], log, society))
}

impl PendingRows {
    /// Takes what a tick's rows need from the society. The sampled tables get rows only if the
    /// tick is `sampled`.
    pub fn new(log: TickLog, society: &SocietyView<'_>, sampled: bool) -> Result<Self, Error> {
        let _span = trace_span!("sample").entered();
        let built = SOURCES.into_iter().enumerate().map(|(index, source)| {
            let (rows, agents) = match source {
                _ if !has_table(society.catalog, index) => {
                    return Ok(Some(ChunkedRows(Vec::new())));
                }
                TableSource::Arrivals(rows) => (rows, &log.arrivals[..]),
                TableSource::Sample(rows) => (rows, if sampled { society.living() } else { &[] }),
                TableSource::NewPlaces => return place_tables::places(&log, society).map(Some),
                TableSource::PlaceSample => {
                    return place_tables::place_states(log.tick, society, sampled).map(Some);
                }
                TableSource::Decisions | TableSource::Log(_) => return Ok(None),
            };
            rows_of_agents(rows, agents, &log, society).map(Some)
        });
        Ok(Self {
            built: built.collect::<Result<_, _>>()?,
            record: TickRecord::new(log, society),
            early: Vec::new(),
            is_large: false,
        })
    }

    /// Does as [`new`](Self::new) for a tick whose first decisions are `early`, and whose log will
    /// not be wanted back. A large sample is left out, so that the other rows can be freed first.
    pub fn consuming(
        log: TickLog,
        early: EarlyDecisions,
        society: &SocietyView<'_>,
        sampled: bool,
    ) -> Result<Self, Error> {
        let is_large = sampled && society.living().len() >= LARGE_SAMPLE;
        let mut pending = Self { is_large, ..Self::new(log, society, sampled && !is_large)? };
        for rows in early.0 {
            pending.early.extend(rows?.0);
        }
        Ok(pending)
    }

    /// Returns whether the tick's sample has been left out. The rows must then go to
    /// [`add_large_tick`](crate::RunFolder::add_large_tick) before the society changes.
    pub fn is_large(&self) -> bool {
        self.is_large
    }

    /// Builds and hashes the rows, and gives the log back. `before` is the digest up to the previous
    /// tick.
    pub fn build(self, before: Digest) -> Result<(TickRows, TickLog), Error> {
        let Self { record, built, early, .. } = self;
        let built = (SOURCES, TABLES, built).into_par_iter().with_max_len(1).map(
            |(source, name, built)| {
                let _span = trace_span!("build", name).entered();
                let rows = match (built, source) {
                    (Some(rows), _) => rows,
                    (None, TableSource::Log(build)) => build(&record)?.into(),
                    (None, _) => {
                        ChunkedRows([&early[..], &log_tables::decisions(&record)?.0].concat())
                    }
                };
                Ok(((!rows.0.is_empty()).then(|| rows.digest()).transpose()?, rows))
            },
        );
        let (digests, tables): (Vec<_>, _) = built.collect::<Result<_, ArrowError>>()?;
        let log = record.log;
        let rows = TickRows {
            tick: log.tick,
            tables,
            model_tokens: log.calls.iter().map(|call| u64::from(call.exchange.tokens)).sum(),
            digest: digests.iter().flatten().copied().fold(before, Digest::then),
            table_digests: digests,
        };
        Ok((rows, log))
    }
}

/// One tick's rows, for each of the [`TABLES`]. One that the world lacks has no chunks and no digest.
pub struct TickRows {
    pub(crate) tick: u32,
    pub(crate) tables: Vec<ChunkedRows>,
    table_digests: Vec<Option<Digest>>,
    pub(crate) model_tokens: u64,
    /// The digest of the whole run, up to and including these rows.
    pub digest: Digest,
}

impl TickRows {
    /// Builds the rows of the sampled tables alone, for a tick after tick 0.
    pub(crate) fn sample(tick: u32, society: &SocietyView<'_>) -> Result<Self, Error> {
        let pending = PendingRows::new(TickLog { tick, ..TickLog::default() }, society, true)?;
        pending.build(Digest::default()).map(|(rows, _)| rows)
    }

    /// Returns the sample that these rows left out, with the digest that covers both. `before` is
    /// the digest up to the previous tick.
    pub(crate) fn late_sample(
        self,
        society: &SocietyView<'_>,
        before: Digest,
    ) -> Result<Self, Error> {
        let mut sample = Self::sample(self.tick, society)?;
        for (index, source) in SOURCES.into_iter().enumerate() {
            if !matches!(source, TableSource::Sample(_) | TableSource::PlaceSample) {
                sample.table_digests[index] = self.table_digests[index];
            }
        }
        let digest = sample.table_digests.iter().flatten().copied().fold(before, Digest::then);
        Ok(Self { digest, model_tokens: self.model_tokens, ..sample })
    }
}
