//! Refuses a run that cannot fit in memory, and stops one that is about to outgrow it.

use std::mem::replace;
use std::time::{Duration, Instant};

use sim_agents::RulesMind;
use sim_core::{SocietyView, TickError};
use sim_worlds::World;

use crate::error::Error;
use crate::machine::{FreeMemory, resident_bytes, size_text};

/// A larger world is tried with these two numbers of agents, to estimate what each one more takes.
const SAMPLE_AGENTS: [usize; 2] = [2000, 4000];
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

/// Setting this environment variable turns both checks off.
const IGNORE_MEMORY: &str = "POPULACE_IGNORE_MEMORY";

/// Returns what is left, if that is less than `needed` bytes and the user wants to be stopped.
fn shortage(needed: f64) -> Option<FreeMemory> {
    std::env::var_os(IGNORE_MEMORY).is_none().then(|| FreeMemory::short_of(needed as u64)).flatten()
}

/// Estimates the bytes that the living agents take, from the ties and memories of about `looks`.
fn state_bytes(society: &SocietyView<'_>, looks: usize) -> f64 {
    let living = society.living();
    let numbers = society.catalog.attributes.len() + society.catalog.stats.len();
    let sample = living.iter().step_by((living.len() / looks).max(1));
    let own_bytes = |&agent| {
        let memories = society.memories(agent);
        society.network.others(agent).len() as f64 * TIE_BYTES
            + (memories.count() + memories.history.len()) as f64 * MEMORY_BYTES
    };
    let mean = sample.clone().map(own_bytes).sum::<f64>() / sample.count().max(1) as f64;
    living.len() as f64 * (AGENT_BYTES + numbers as f64 * NUMBER_BYTES + mean)
}

/// Estimates the most bytes that a world takes with this many agents, up to its first tick.
fn sample_bytes(world: &World, agents: usize, has_ticks: bool) -> Result<f64, TickError> {
    let mut engine = world.with_agents(agents).start(0)?;
    engine.open(&mut RulesMind)?;
    let log = has_ticks.then(|| engine.step(&mut RulesMind)).transpose()?.unwrap_or_default();
    let events = log.events.len() + log.memories.len() + log.transfers.len();
    let log_bytes = log.decision_count() as f64 * DECISION_BYTES + events as f64 * EVENT_BYTES;
    Ok(state_bytes(&engine.society(), agents) * (1.0 + COPY_SHARE) + log_bytes)
}

/// Fails if a world's founders, and a tick if it `has_ticks`, cannot fit in the memory that is free.
pub(crate) fn check_fits(world: &World, has_ticks: bool) -> Result<(), Error> {
    let agents = world.agents();
    if agents <= MAX_UNCHECKED_AGENTS {
        return Ok(());
    }
    // A sample may break a rule that the whole world keeps, and then there is no estimate.
    let [Ok(small), Ok(large)] = SAMPLE_AGENTS.map(|agents| sample_bytes(world, agents, has_ticks))
    else {
        return Ok(());
    };
    let [few, more] = SAMPLE_AGENTS;
    let needed = large + (large - small) * (agents - more) as f64 / (more - few) as f64;
    shortage(needed).map_or(Ok(()), |free| {
        Err(Error::Memory(format!(
            "{agents} agents need about {} of memory, and {free}; use fewer agents or ties, or set \
             {IGNORE_MEMORY}=1 to try anyway",
            size_text(needed as u64)
        )))
    })
}

/// Follows a society's size from tick to tick. Growth counts only if it has happened twice in a
/// row, since one jump, such as an intervention's, says nothing of the next tick.
pub(crate) struct MemoryGuard {
    /// The state's bytes after the last tick, and the factor by which that tick grew them.
    last_bytes: f64,
    last_growth: f64,
    /// When free memory was last measured, with the state's and the process's bytes then, and how
    /// many more the process had than the time before.
    measured_at: Instant,
    measured_bytes: f64,
    measured_resident: u64,
    measured_increase: u64,
}

impl MemoryGuard {
    /// A tick's estimate looks at this many agents.
    const LOOKS: usize = 256;

    pub(crate) fn new(society: &SocietyView<'_>) -> Self {
        let bytes = state_bytes(society, Self::LOOKS);
        Self {
            last_bytes: bytes,
            last_growth: 1.0,
            measured_at: Instant::now(),
            measured_bytes: bytes,
            measured_resident: resident_bytes(),
            measured_increase: 0,
        }
    }

    /// Fails if another tick like `tick`, and a snapshot after it, would not fit.
    pub(crate) fn check(&mut self, society: &SocietyView<'_>, tick: u32) -> Result<(), Error> {
        let bytes = state_bytes(society, Self::LOOKS);
        let growth = bytes / replace(&mut self.last_bytes, bytes).max(1.0);
        let growth = growth.min(replace(&mut self.last_growth, growth)).max(1.0);
        let has_grown = bytes > self.measured_bytes * 1.05 && bytes > 1e6;
        if !has_grown && self.measured_at.elapsed() < MEASURE_EVERY {
            return Ok(());
        }
        self.measured_bytes = bytes;
        self.measured_at = Instant::now();
        // Rows that wait to be written grow too. The cap leaves out a model's cache.
        let resident = resident_bytes();
        let measured = resident.saturating_sub(replace(&mut self.measured_resident, resident));
        let measured = measured.min(replace(&mut self.measured_increase, measured)) as f64;
        let increase = (bytes * (growth - 1.0)).max(measured.min(bytes));
        // A list that grows is copied, so for a moment the increase counts twice.
        let needed = 2.0 * increase + bytes * growth * COPY_SHARE;
        shortage(needed).map_or(Ok(()), |free| {
            Err(Error::Memory(format!(
                "out of memory after tick {tick}: {} agents hold {}, going on needs about {} more, \
                 and {free}",
                society.living().len(),
                size_text(resident),
                size_text(needed as u64),
            )))
        })
    }
}
