//! Works out what an export will cost before it starts, and keeps the default within bounds.

use std::time::Instant;

use sim_agents::RulesMind;
use sim_data::StoredRun;
use sim_runner::{Error, leg_world};
use sim_worlds::World;

/// By default, rollouts cover at most this many decisions.
const DEFAULT_LIMIT: u64 = 500;
/// By default, rollouts simulate at most this many ticks of one agent, which takes some minutes.
const DEFAULT_AGENT_TICKS: f64 = 2e8;
/// The most agents in the trial that measures the machine's speed.
const TRIAL_AGENTS: usize = 300;
const TRIAL_TICKS: u32 = 7;
/// A replayed tick also reads and compares its tables, which makes it about this many times slower.
const REPLAY_FACTOR: f64 = 4.0;
const SECONDS_A_ROW: f64 = 1e-5;

/// The simulation that an export's candidates need, in ticks of one agent.
#[derive(Default)]
pub(super) struct ExportCost {
    pub(super) replayed: f64,
    /// The total for the rollouts of all the candidates that need them.
    pub(super) rolled_out: f64,
    /// The number of those candidates.
    pub(super) rollout_candidates: u64,
}

impl ExportCost {
    /// Returns the most decisions that are played out by default.
    pub(super) fn default_limit(&self) -> u64 {
        let affordable =
            self.rollout_candidates as f64 * DEFAULT_AGENT_TICKS / self.rolled_out.max(1.0);
        (affordable as u64).clamp(1, DEFAULT_LIMIT).min(self.rollout_candidates)
    }

    /// Describes the work for `wanted` of the `candidates`, with its time at the speed of `run`'s
    /// world on this machine. `played` is the share that is drawn of those that need rollouts.
    pub(super) fn describe(
        &self,
        run: &StoredRun,
        [wanted, candidates]: [u64; 2],
        played: f64,
    ) -> Result<String, Error> {
        let rolled_out = self.rolled_out * played;
        let work = REPLAY_FACTOR * self.replayed + rolled_out / rayon::current_num_threads() as f64;
        let seconds = work * seconds_an_agent_tick(run)? + SECONDS_A_ROW * wanted as f64;
        let time = match seconds / 60.0 {
            ..1.5 => "about a minute or less".into(),
            minutes @ ..120.0 => format!("about {minutes:.0} minutes"),
            minutes => format!("about {:.0} hours", minutes / 60.0),
        };
        let rollouts = match rolled_out / run.manifest().agents as f64 {
            0.0 => String::new(),
            ticks => format!(", and {ticks:.0} ticks of rollouts"),
        };
        Ok(format!(
            "Exporting {wanted} of {candidates} decisions needs a replay{rollouts}: {time}."
        ))
    }
}

/// Times a few ticks of a small copy of the run's world, under the rules.
fn seconds_an_agent_tick(run: &StoredRun) -> Result<f64, Error> {
    let world = World::load(&leg_world(run, &run.manifest().legs[0])?)?;
    let agents = world.agents().min(TRIAL_AGENTS);
    // A world's rules may fail at another size, or with other answers. That only ends the trial.
    let Ok(mut engine) = world.with_agents(agents).start(run.manifest().seed) else {
        return Ok(0.0);
    };
    let start = Instant::now();
    let ticks = (0..TRIAL_TICKS).take_while(|_| engine.step(&mut RulesMind).is_ok()).count();
    Ok(start.elapsed().as_secs_f64() / (agents * ticks).max(1) as f64)
}
