//! Runs a world, tick after tick, and writes the rows to the run's folder.

use std::path::Path;
use std::time::{Duration, Instant};

use sim_agents::ModelMind;
use sim_core::QuestionKind;
use sim_data::{
    Digest, Leg, LegInputs, Manifest, PendingRows, RunFolder, RunStatus, ServerRecord, TickRows,
};
use sim_llm::UsageReport;
use sim_worlds::{MindKind, PackedWorld, Treatments};

use crate::error::Error;
use crate::memory_guard::MemoryGuard;
use crate::minds::external_api::ExternalMind;
use crate::minds::external_driver::{self, ExternalAnswers};
use crate::minds::models::{Models, server_record};
use crate::minds::setup;
use crate::minds::setup::mind_settings;
use crate::minds::stored::stored_students;
use crate::run_spec::RunSpec;
use crate::simulation::Simulation;
use crate::summary::run_summary::RunSummary;
use crate::watcher::{Stage, Watcher};

/// The shortest gap between checkpoints, when the elapsed time decides them.
const MIN_CHECKPOINT_GAP: Duration = Duration::from_secs(30);
/// The longest such gap, unless checkpoints are slow.
const MAX_CHECKPOINT_GAP: Duration = Duration::from_secs(600);
/// Between those limits, the gap is the time so far divided by this. The gap is also at least this
/// many times as long as the last checkpoint took.
const CHECKPOINT_RATIO: u32 = 20;

impl RunSpec {
    /// Runs the world into the folder `out`, which must be new or empty.
    pub fn run_with(
        &self,
        out: &Path,
        models: Models,
        watcher: &dyn Watcher,
    ) -> Result<RunSummary, Error> {
        self.check_external_mind()?;
        self.start(out, models, None, watcher)
    }

    /// Fails if the world has external agents and no mind is registered to answer for them.
    pub fn check_external_mind(&self) -> Result<(), Error> {
        let message = "`mind.external` names agents that another program must answer, as through \
                       `populace play`; to have their own mind answer, add --set 'mind.external=[]', \
                       and to `resume` add --allow-changes too";
        let is_answered = self.world.mind.external.is_empty() || external_driver::is_registered();
        is_answered.then_some(()).ok_or_else(|| Error::Usage(message.into()))
    }

    /// Starts a new run in `out`. `mind` answers for the external agents, in place of a registered
    /// mind.
    pub(crate) fn start(
        &self,
        out: &Path,
        models: Models,
        mind: Option<Box<dyn ExternalMind>>,
        watcher: &dyn Watcher,
    ) -> Result<RunSummary, Error> {
        self.check_memory()?;
        watcher.started(Stage::new("making the starting state", 0, 0));
        self.pool.install(|| {
            let began = Instant::now();
            let mut simulation = Simulation::new(self.world.clone(), self.seed)?;
            simulation.external =
                mind.map(|mind| ExternalAnswers::connect(mind, &self.world, &simulation.engine));
            let mut manifest =
                Manifest::new(self.seed, self.world.agents(), self.source.is_first_format);
            let inputs = self.begin_leg(&mut simulation, &manifest, &models, None)?;
            self.update_manifest(&mut manifest, &inputs.leg);
            let opening = simulation.open()?;
            let folder = RunFolder::create(out, manifest, inputs)?;
            self.run_to_end(simulation, Some(opening), folder, models, watcher, began)
        })
    }

    /// Starts the leg that a stored run needs before it can go on, if it needs one.
    ///
    /// A change of world or model starts a leg with the world's whole budget. Minds that could not
    /// follow the stored ticks start one too, which goes on with the old leg's budget.
    pub(crate) fn begin_leg_if_needed(
        &self,
        simulation: &mut Simulation,
        manifest: &Manifest,
        models: &Models,
        is_change: bool,
    ) -> Result<Option<LegInputs>, Error> {
        let lost_at = simulation.minds_lost_at.filter(|_| self.ticks > manifest.tick);
        if let Some(tick) = lost_at {
            tracing::warn!(
                "this version's mind cannot follow the run from tick {tick}, so it goes on in a new \
                 leg. It keeps any saved students that still fit, which may have learned from later \
                 ticks, and trains the others again"
            );
        }
        let budget = match lost_at {
            _ if is_change => None,
            Some(_) => setup::rest_of_budget(&self.world, manifest, self.ticks),
            None => return Ok(None),
        };
        self.begin_leg(simulation, manifest, models, budget).map(Some)
    }

    /// Starts a leg under this spec's world, at the tick that `manifest` has reached. Without an
    /// `inherited_budget`, the leg has the world's own.
    pub(crate) fn begin_leg(
        &self,
        simulation: &mut Simulation,
        manifest: &Manifest,
        models: &Models,
        inherited_budget: Option<u64>,
    ) -> Result<LegInputs, Error> {
        let tick = manifest.tick;
        let tokens_before = manifest.model_tokens;
        let leg = Leg {
            after: tick,
            budget_until: self.ticks,
            inherited_budget,
            tokens_before,
            ..self.new_leg(models)
        };
        let given = self.students.as_ref();
        let begun = &simulation.engine.society().resource::<Treatments>().0;
        if let Some((name, at)) = self
            .world
            .scheduled_interventions()
            .find(|&(name, at)| at <= tick && !begun.contains_key(name))
        {
            return Err(Error::Usage(format!(
                "the intervention `{name}` is for tick {at}, and this goes on after tick {tick}; \
                 give it a later `at`, or none"
            )));
        }
        for (name, _) in self
            .world
            .redefined_interventions(&simulation.world)
            .filter(|&(name, _)| begun.contains_key(name))
        {
            tracing::warn!(
                "the intervention `{name}` has begun already, so the change counts only if it applies to \
                 the same people again; to begin it anew, give it another name"
            );
        }
        let untaught = simulation.begin_leg(self.world.clone(), &leg, given)?;
        let needs_none = self.world.mind.kind == MindKind::Model && !self.world.mind.calibrate;
        let used = given.filter(|students| !(students.is_shared() && needs_none));
        if let (Some(given), Some(model)) = (used, &leg.model) {
            let refuse = |why: &str| Err(Error::Usage(format!("cannot use these students: {why}")));
            // Shared students cannot be trained again, so without them the rules would answer.
            let needs_one = !given.is_shared()
                || (self.world.mind.kind == MindKind::Hybrid && !given.students.is_empty());
            if !given.teachers().contains(&model.sha256) {
                return refuse(&format!("another model than {} taught them", model.reference));
            } else if given.contradict(&model.sha256, self.world.mind.sft) {
                return refuse("they were calibrated with the other value of `mind.sft`");
            } else if needs_one && untaught.len() == self.world.catalog.questions.len() {
                return refuse("none was taught a question as this world words it");
            }
            let settings = mind_settings(&self.world, &self.world.mind, model, self.seed, None);
            let kinds = self.world.catalog.questions.iter();
            let taught_afresh =
                kinds.filter(|kind| untaught.contains(&kind.name) && !settings.leaves_to_fit(kind));
            for QuestionKind { name: question, .. } in taught_afresh.filter(|_| !given.is_shared())
            {
                tracing::warn!("no saved student fits `{question}`, so it is taught afresh");
            }
        }
        let students = self.students.clone().map(stored_students);
        let PackedWorld { text: world, files } = self.packed_world()?;
        Ok(LegInputs { leg, world, files, students })
    }

    /// Writes this spec's settings into the manifest. `leg` is the leg that will run the next
    /// ticks.
    pub(crate) fn update_manifest(&self, manifest: &mut Manifest, leg: &Leg) {
        manifest.record_writer();
        manifest.world.clone_from(&self.world.name);
        manifest.mind = self.world.mind.kind.name().into();
        manifest.model.clone_from(&leg.model);
        manifest.ticks = self.ticks;
        manifest.checkpoint_every = self.checkpoint_every;
        let budget = setup::token_limit(&self.world, leg, self.ticks);
        manifest.budget = budget.map(|tokens| leg.tokens_before.saturating_add(tokens));
    }

    /// Runs to the last tick, and records in the folder how the run ended. `opening` holds the rows
    /// of tick 0, if the folder lacks them.
    pub(crate) fn run_to_end(
        &self,
        mut simulation: Simulation,
        opening: Option<TickRows>,
        mut folder: RunFolder,
        models: Models,
        watcher: &dyn Watcher,
        began: Instant,
    ) -> Result<RunSummary, Error> {
        simulation.use_models(models);
        if !matches!(simulation.external, Some(ExternalAnswers::Connected(_))) {
            let mind = external_driver::make_registered_mind()
                .filter(|_| !self.world.mind.external.is_empty());
            simulation.external =
                mind.map(|mind| ExternalAnswers::connect(mind, &self.world, &simulation.engine));
        }
        let Manifest { tick, budget, model_tokens, .. } = *folder.manifest();
        let tokens = budget.map(|budget| budget.saturating_sub(model_tokens));
        watcher.started(Stage { tokens, ..Stage::new("running", tick, self.ticks) });
        let opened =
            opening.map_or(Ok(()), |rows| folder.add_tick(rows).and_then(|()| folder.commit()));
        let outcome = opened.map_err(Error::from).and_then(|()| {
            let status = self.run_ticks(&mut simulation, &mut folder, watcher);
            record_server_usage(&mut simulation, &mut folder);
            let status = status?;
            save_snapshot(&simulation, &mut folder)?;
            simulation
                .students()
                .map_or(Ok(()), |students| folder.save_students(&stored_students(students)))?;
            Ok(folder.finish(Some(&simulation.engine.society()), status, None)?)
        });
        let ending = match outcome {
            Err(error) if error.is_interruption() => {
                folder.finish(None, RunStatus::Interrupted, None).map_err(Error::from)
            }
            other => other,
        };
        let Err(error) = ending else {
            let manifest = folder.manifest();
            let out = &folder.current_path().unwrap_or_default();
            if out != folder.path() {
                tracing::warn!(
                    "{} was moved, and the run went on in the moved folder",
                    folder.path().display()
                );
            }
            return Ok(simulation.counters.summary(&self.world, manifest, out, began.elapsed()));
        };
        // The ticks before a failure are kept, unless it is the folder itself that failed.
        let cause = error.to_string();
        if matches!(error, Error::Data(_))
            || folder.finish(None, RunStatus::Failed, Some(cause.clone())).is_err()
        {
            folder.abandon(cause);
        }
        Err(error)
    }

    /// Runs the remaining ticks, and encodes each tick's rows while the next tick runs. However it
    /// ends, the folder has been given every tick that finished.
    fn run_ticks(
        &self,
        simulation: &mut Simulation,
        folder: &mut RunFolder,
        watcher: &dyn Watcher,
    ) -> Result<RunStatus, Error> {
        let began = Instant::now();
        let mut checkpoint_due = began + gap_after(Duration::ZERO);
        let mut pending_rows = None;
        let mut memory = MemoryGuard::new(&simulation.engine.society());
        // Returns the digest after the rows, given the digest `before` them.
        let record = |folder: &mut RunFolder, rows: Option<PendingRows>, before: Digest| {
            let Some(rows) = rows else { return Ok(before) };
            let (rows, _) = rows.build(before)?;
            let digest = rows.digest;
            folder.add_tick(rows).map(|()| digest)
        };
        let log_time =
            |tick| tracing::debug!(tick, seconds = began.elapsed().as_secs_f64(), "reached");
        for tick in simulation.engine.tick() + 1..=self.ticks {
            if watcher.stopping() {
                simulation.digest = record(folder, pending_rows, simulation.digest)?;
                return Ok(RunStatus::Interrupted);
            }
            // On one thread the rows come first, so that two ticks' logs are not held at once.
            let before = simulation.digest;
            let (recorded, rows) = rayon::join(
                || record(folder, pending_rows.take(), before),
                || simulation.step_to_pending_rows(),
            );
            simulation.digest = recorded?;
            pending_rows = Some(rows?);
            if let Some(rows) = pending_rows.take_if(|rows| rows.is_large()) {
                let society = &simulation.engine.society();
                simulation.digest = folder.add_large_tick(rows, society, simulation.digest)?;
            }
            let now = Instant::now();
            let has_room = if tick < self.ticks {
                memory.check(&simulation.engine.society(), tick)
            } else {
                Ok(())
            };
            let is_due =
                self.checkpoint_every.map_or(now >= checkpoint_due, |every| tick % every == 0);
            if tick < self.ticks && is_due || has_room.is_err() {
                simulation.digest = record(folder, pending_rows.take(), simulation.digest)?;
                save_snapshot(simulation, folder)?;
                record_server_usage(simulation, folder);
                folder.commit()?;
                log_time(tick);
                checkpoint_due = Instant::now()
                    + gap_after(began.elapsed()).max(now.elapsed() * CHECKPOINT_RATIO);
            }
            has_room.map_err(|error| {
                Error::Memory(format!(
                    "{error}; the run has stopped at a checkpoint, and `resume` goes on from there"
                ))
            })?;
            watcher.ticked(tick);
        }
        simulation.digest = record(folder, pending_rows, simulation.digest)?;
        log_time(self.ticks);
        Ok(RunStatus::Complete)
    }
}

fn record_server_usage(simulation: &mut Simulation, folder: &mut RunFolder) {
    for report in simulation.minds.iter_mut().flatten().filter_map(ModelMind::take_usage) {
        let UsageReport { model, usage, token_cap, fields } = report;
        folder.add_server_usage(model, ServerRecord { token_cap, fields, ..server_record(usage) });
    }
}

pub(crate) fn save_snapshot(simulation: &Simulation, folder: &mut RunFolder) -> Result<(), Error> {
    let _span = tracing::trace_span!("snapshot").entered();
    let warnings = simulation.counters.warnings(&simulation.world, folder.manifest());
    Ok(folder.save_snapshot(
        &simulation.snapshot(),
        warnings,
        simulation.calibration_distances(),
        simulation.is_calibrated_as_sft(),
    )?)
}

/// Returns the time until the next checkpoint of a run that has lasted `elapsed`.
fn gap_after(elapsed: Duration) -> Duration {
    (elapsed / CHECKPOINT_RATIO).clamp(MIN_CHECKPOINT_GAP, MAX_CHECKPOINT_GAP)
}

/// Returns the number of checkpoints in a run of `seconds`, when the elapsed time decides them.
pub(crate) fn checkpoints_in(seconds: f64) -> u32 {
    let times = std::iter::successors(Some(Duration::ZERO), |&time| Some(time + gap_after(time)));
    times.skip(1).take(1 << 20).take_while(|time| time.as_secs_f64() < seconds).count() as u32
}
