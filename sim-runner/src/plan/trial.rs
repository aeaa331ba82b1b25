//! Makes one of `plan`'s trial runs: the real run in a temporary folder, with fewer agents or
//! ticks.

use std::num::NonZeroU32;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;
use sim_data::{Manifest, RunStatus, StoredRun};
use sim_llm::Progress;

use super::dry_run_model::DryRunModel;
use crate::error::Error;
use crate::machine::resident_bytes;
use crate::minds::setup::world_budget;
use crate::run_spec::RunSpec;
use crate::summary::run_summary::RunSummary;
use crate::watcher::{Stage, Watcher};

/// The number of ticks that ties and memories need to reach a steady state.
const STEADY_STATE_TICKS: f64 = 400.0;
/// A budget is not scaled down below this, so that a trial starts as the real run does.
const MIN_TRIAL_BUDGET: u64 = 60_000;
const MEMORY_READ_EVERY: Duration = Duration::from_millis(40);

/// The size of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RunSize {
    pub agents: usize,
    pub ticks: u32,
}

impl RunSize {
    /// Shrinks the run to about `size` agents times ticks. Once a trial has enough ticks, the rest
    /// of its size goes to agents.
    pub(crate) fn shrunk_to(self, size: f64) -> Self {
        let ticks = (size / self.agents as f64).max(size.sqrt().min(STEADY_STATE_TICKS)) as u32;
        let ticks = ticks.min(self.ticks);
        Self { agents: self.agents.min((size / f64::from(ticks.max(1))).ceil() as usize), ticks }
    }

    fn agent_ticks(self) -> f64 {
        self.agents as f64 * f64::from(self.ticks)
    }
}

/// The measurements of one trial run.
pub(crate) struct TrialRun {
    pub(crate) run_size: RunSize,
    /// The tick of a checkpoint near the middle.
    pub(crate) middle: u32,
    /// Whether the trial has checkpoints as often as the real run, rather than only the middle one.
    pub(crate) has_all_checkpoints: bool,
    pub(crate) summary: RunSummary,
    pub(crate) seconds: f64,
    /// The trial's manifest. The parts' sizes leave out their footers, which do not grow with the
    /// rows.
    pub(crate) manifest: Manifest,
    /// The bytes in the footers of one part of each table.
    pub(crate) footer_bytes: u64,
    /// The bytes in the files that the manifest does not list, such as the students.
    pub(crate) loose_bytes: u64,
    /// The elapsed seconds at the end of each tick from 0, and then at the end of the run. They
    /// leave out the dry-run models' time.
    pub(crate) clock: Vec<f64>,
    pub(crate) peak_memory: u64,
}

impl TrialRun {
    pub(crate) fn run(
        spec: &RunSpec,
        run_size: RunSize,
        dry_run_models: &[Option<DryRunModel>],
        watcher: &dyn Watcher,
    ) -> Result<Self, Error> {
        let full_size = RunSize { agents: spec.world.agents(), ticks: spec.ticks };
        let mut world = spec.world.with_agents(run_size.agents);
        let (budget, _) = world_budget(&spec.world, spec.ticks);
        let share = (budget as f64 * run_size.agent_ticks() / full_size.agent_ticks()) as u64;
        world.mind.budget = Some(budget.min(share.max(MIN_TRIAL_BUDGET)));
        let middle = run_size.ticks.div_ceil(2).min(run_size.ticks.saturating_sub(1));
        let own = spec.checkpoint_every.filter(|every| every.get() <= middle / 2);
        let middle = own.map_or(middle, |every| middle - middle % every);
        let checkpoint_every = own.or(NonZeroU32::new(middle));
        let spec = RunSpec {
            world: Arc::new(world),
            ticks: run_size.ticks,
            checkpoint_every,
            ..spec.clone()
        };

        let folder = tempfile::Builder::new().prefix("populace-plan-").tempdir();
        let folder = folder
            .map_err(|source| sim_data::Error::Write { path: std::env::temp_dir(), source })?;
        dry_run_models.iter().flatten().for_each(DryRunModel::reset);
        let stopwatch =
            Stopwatch { began: Instant::now(), dry_run_models, watcher, clock: Mutex::default() };
        let models =
            dry_run_models.iter().map(|model| Some(Box::new(model.clone()?) as _)).collect();
        let (summary, peak_memory) =
            with_peak_memory(|| spec.run_with(folder.path(), models, &stopwatch));
        stopwatch.record_time();
        let summary = summary?;
        if summary.status == RunStatus::Interrupted {
            return Err(Error::Interrupted);
        }
        let run = StoredRun::open(folder.path())?;
        let mut manifest = run.manifest().clone();
        let mut footer_bytes = 0;
        for (table, record) in &mut manifest.tables {
            let mut footer = 0;
            for part in &mut record.parts {
                footer = part.bytes.saturating_sub(run.row_bytes(table, part)?);
                part.bytes -= footer;
            }
            footer_bytes += footer;
        }
        let entries = folder.path().read_dir().into_iter().flatten().flatten();
        let files =
            entries.filter_map(|entry| entry.metadata().ok().filter(|metadata| metadata.is_file()));
        Ok(Self {
            run_size,
            middle,
            has_all_checkpoints: own.is_some(),
            seconds: summary.seconds.unwrap_or_default(),
            summary,
            manifest,
            footer_bytes,
            loose_bytes: files.map(|file| file.len()).sum(),
            clock: stopwatch.clock.into_inner().unwrap_or_else(PoisonError::into_inner),
            peak_memory,
        })
    }

    pub(crate) fn engine_seconds(&self) -> f64 {
        self.clock.last().copied().unwrap_or(0.0)
    }
}

/// A watcher that records the time at the end of each tick.
struct Stopwatch<'a> {
    began: Instant,
    dry_run_models: &'a [Option<DryRunModel>],
    watcher: &'a dyn Watcher,
    clock: Mutex<Vec<f64>>,
}

impl Stopwatch<'_> {
    fn record_time(&self) {
        let busy = self.dry_run_models.iter().flatten().map(DryRunModel::busy).sum();
        let seconds = self.began.elapsed().saturating_sub(busy).as_secs_f64();
        self.clock.lock().unwrap_or_else(PoisonError::into_inner).push(seconds);
    }
}

impl Progress for Stopwatch<'_> {}

impl Watcher for Stopwatch<'_> {
    fn started(&self, stage: Stage) {
        self.watcher.started(Stage::new("trying a smaller run", stage.from, stage.to));
        self.record_time();
    }

    fn ticked(&self, tick: u32) {
        self.watcher.ticked(tick);
        self.record_time();
    }

    fn stopping(&self) -> bool {
        self.watcher.stopping()
    }
}

/// Does the `work`, and returns its result with the most memory that the process held meanwhile.
fn with_peak_memory<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || {
            let mut peak = 0;
            while done.recv_timeout(MEMORY_READ_EVERY) == Err(RecvTimeoutError::Timeout) {
                peak = resident_bytes().max(peak);
            }
            resident_bytes().max(peak)
        });
        let result = work();
        drop(working);
        (result, reader.join().unwrap_or(0))
    })
}
