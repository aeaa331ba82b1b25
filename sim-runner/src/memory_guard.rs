//! Refuses a run that cannot fit in memory, and stops one that is about to outgrow it.

use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, HumanCount};
use sim_agents::RulesMind;
use sim_core::{Society, TickError};

use crate::error::Error;
use crate::machine::{FreeMemory, resident_bytes};
use crate::run_spec::RunSpec;

/// The starting state of a larger world is made with this many agents, to estimate its size.
const SAMPLE_AGENTS: usize = 2000;
/// Worlds of up to this many agents start without an estimate.
const MAX_UNCHECKED_AGENTS: usize = 20_000;
/// These are the bytes of an agent, of each of its numbers, of a tie and of a memory.
const AGENT_BYTES: f64 = 420.0;
const NUMBER_BYTES: f64 = 8.0;
const TIE_BYTES: f64 = 28.0;
const MEMORY_BYTES: f64 = 32.0;
/// These are the bytes of a decision and of an event, in a tick's log and its rows together.
const DECISION_BYTES: f64 = 450.0;
const EVENT_BYTES: f64 = 90.0;
/// A snapshot takes this share of the state's bytes again while it is written.
const COPY_SHARE: f64 = 1.1;
/// Free memory is measured this often, and whenever the society has grown by a twentieth.
const MEASURE_EVERY: Duration = Duration::from_millis(500);

/// Estimates the bytes that the living agents take.
fn state_bytes(society: &Society) -> f64 {
    let society = society.view();
    let living = society.living();
    let numbers = society.catalog.attributes.len() + society.catalog.stats.len();
    // A few agents are enough for the mean number of ties and memories.
    let sample = living.iter().step_by((living.len() / 64).max(1));
    let own_bytes = |&agent| {
        society.network.others(agent).len() as f64 * TIE_BYTES
            + society.memories(agent).held.len() as f64 * MEMORY_BYTES
    };
    let mean = sample.clone().map(own_bytes).sum::<f64>() / sample.count().max(1) as f64;
    living.len() as f64 * (AGENT_BYTES + numbers as f64 * NUMBER_BYTES + mean)
}

impl RunSpec {
    /// Fails if the starting state and its first tick cannot fit in the memory that is free.
    pub fn check_memory(&self) -> Result<(), Error> {
        let agents = self.world.agents();
        if agents <= MAX_UNCHECKED_AGENTS {
            return Ok(());
        }
        // A sample may break a rule that the whole world keeps, and then there is no estimate.
        let Ok(sample_bytes) = self.pool.install(|| self.sample_bytes()) else { return Ok(()) };
        let needed = sample_bytes * agents as f64 / SAMPLE_AGENTS as f64;
        if let Some(free) = FreeMemory::short_of(needed as u64) {
            return Err(Error::Memory(format!(
                "{} agents need about {} of memory, and {free}; use fewer agents or ties",
                HumanCount(agents as u64),
                DecimalBytes(needed as u64)
            )));
        }
        Ok(())
    }

    /// Estimates the most bytes that a sample of the world takes in its first tick.
    fn sample_bytes(&self) -> Result<f64, TickError> {
        let mut engine = self.world.with_agents(SAMPLE_AGENTS).start(self.seed)?;
        engine.open(&mut RulesMind)?;
        let log =
            (self.ticks > 0).then(|| engine.step(&mut RulesMind)).transpose()?.unwrap_or_default();
        let events = log.events.len() + log.memories.len() + log.transfers.len();
        let log_bytes =
            log.each_decision().count() as f64 * DECISION_BYTES + events as f64 * EVENT_BYTES;
        Ok(state_bytes(engine.society()) * (1.0 + COPY_SHARE) + log_bytes)
    }
}

/// Follows a society's size from tick to tick.
pub(crate) struct MemoryGuard {
    /// The state's bytes after the last tick, and when free memory was last measured.
    last_bytes: f64,
    measured_bytes: f64,
    measured_at: Instant,
    measured_resident: u64,
}

impl MemoryGuard {
    pub(crate) fn new(society: &Society) -> Self {
        let bytes = state_bytes(society);
        Self {
            last_bytes: bytes,
            measured_bytes: bytes,
            measured_at: Instant::now(),
            measured_resident: resident_bytes(),
        }
    }

    /// Fails if another tick like `tick`, and a snapshot after it, would not fit.
    pub(crate) fn check(&mut self, society: &Society, tick: u32) -> Result<(), Error> {
        let bytes = state_bytes(society);
        let growth =
            (bytes / std::mem::replace(&mut self.last_bytes, bytes).max(1.0)).clamp(1.0, 3.0);
        let has_grown = bytes > self.measured_bytes * 1.05 && bytes > 1e6;
        if !has_grown && self.measured_at.elapsed() < MEASURE_EVERY {
            return Ok(());
        }
        self.measured_bytes = bytes;
        self.measured_at = Instant::now();
        let resident = resident_bytes();
        // Rows that wait to be written grow too. The cap leaves out a model that has just loaded.
        let measured =
            resident.saturating_sub(std::mem::replace(&mut self.measured_resident, resident));
        let increase = (bytes * (growth - 1.0)).max((measured as f64).min(bytes));
        // A list that grows is copied, so for a moment the increase counts twice.
        let needed = 2.0 * increase + bytes * growth * COPY_SHARE;
        match FreeMemory::short_of(needed as u64) {
            Some(free) => Err(Error::Memory(format!(
                "out of memory after tick {tick}: {} agents hold {}, going on needs about {} more, and {free}",
                HumanCount(society.view().living().len() as u64),
                DecimalBytes(resident),
                DecimalBytes(needed as u64),
            ))),
            None => Ok(()),
        }
    }
}
