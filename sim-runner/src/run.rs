//! The main job: tick after tick, from the engine to the tables.

use std::path::Path;
use std::time::{Duration, Instant};

use sim_data::{Leg, LegInputs, Manifest, RunFolder, RunStatus, TickRows};
use sim_worlds::MindKind;

use crate::error::Error;
use crate::minds::external_api::{External, ExternalMind};
use crate::minds::models::Models;
use crate::minds::stored::stored_students;
use crate::minds::{external_api, setup};
use crate::run_spec::RunSpec;
use crate::simulation::Simulation;
use crate::summary::run_summary::RunSummary;
use crate::watcher::{Stage, Watcher};

/// The least and the most time between checkpoints, when they go by the clock.
const CHECKPOINT_GAP: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(600));
/// Between those, the gap is the time so far divided by this. It is never less than this many
/// times what the last checkpoint took.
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

    pub fn check_external_mind(&self) -> Result<(), Error> {
        let message = "`mind.external` names agents that another program must answer, as through \
                       `populace play`; to have their own mind answer, add --set 'mind.external=[]'";
        let is_answered = self.world.mind.external.is_empty() || external_api::is_registered();
        is_answered.then_some(()).ok_or_else(|| Error::Usage(message.into()))
    }

    pub(crate) fn start(
        &self,
        out: &Path,
        models: Models,
        mind: Option<Box<dyn ExternalMind>>,
        watcher: &dyn Watcher,
    ) -> Result<RunSummary, Error> {
        watcher.started(Stage::new("making the starting state", 0, 0));
        self.pool.install(|| {
            let began = Instant::now();
            let mut simulation = Simulation::new(self.world.clone(), self.seed)?;
            simulation.external =
                mind.map(|mind| External::live(mind, &self.world, &simulation.engine));
            let mut manifest = Manifest::new(self.seed, self.world.agents());
            let inputs = self.begin_leg(&mut simulation, &manifest, &models, None)?;
            self.describe(&mut manifest, &inputs.leg);
            let opening = simulation.open()?;
            let folder = RunFolder::create(out, manifest, inputs)?;
            self.live(simulation, Some(opening), folder, models, watcher, began)
        })
    }

    /// Starts the leg that a stored run needs before it can go on, if it needs one.
    ///
    /// A change of world or model starts a leg with the world's whole budget. Minds that could not
    /// follow the stored ticks start one too, but with only what the old leg had left.
    pub(crate) fn begin_leg_if_needed(
        &self,
        simulation: &mut Simulation,
        manifest: &Manifest,
        models: &Models,
        is_change: bool,
    ) -> Result<Option<LegInputs>, Error> {
        let budget = match simulation.minds_lost_at {
            _ if is_change => None,
            Some(tick) if self.ticks > manifest.tick => {
                tracing::warn!(
                    "this version's mind does not make the calls that the run made at tick {tick}, so it \
                     goes on in a new leg, with the students that the run saved and the rest of its budget"
                );
                setup::allowance_between(
                    &self.world,
                    manifest.last_leg(),
                    manifest.tick,
                    self.ticks,
                )
            }
            _ => return Ok(None),
        };
        self.begin_leg(simulation, manifest, models, budget).map(Some)
    }

    /// Starts a leg under this job's world, at the tick that `manifest` has reached. Without a
    /// `budget`, the leg has the world's own.
    pub(crate) fn begin_leg(
        &self,
        simulation: &mut Simulation,
        manifest: &Manifest,
        models: &Models,
        budget: Option<u64>,
    ) -> Result<LegInputs, Error> {
        let (tick, tokens_before) = (manifest.tick, manifest.model_tokens);
        let leg = Leg {
            after: tick,
            budget_until: self.ticks,
            budget,
            tokens_before,
            ..self.new_leg(models)
        };
        let given = self.students.as_ref();
        let begun = &simulation.engine.society().view().registry.treatments;
        if let Some((name, at)) = self
            .world
            .scheduled_interventions()
            .find(|it| it.1 <= tick && !begun.contains_key(it.0))
        {
            return Err(Error::Usage(format!(
                "the intervention `{name}` is for tick {at}, and this goes on after tick {tick}; \
                 give it a later `at`, or none"
            )));
        }
        for (name, _) in self
            .world
            .redefined_interventions(&simulation.world)
            .filter(|it| begun.contains_key(it.0))
        {
            tracing::warn!(
                "the intervention `{name}` has begun already, so the change counts only if it is to befall \
                 the same people again; to begin it anew, give it another name"
            );
        }
        let mut untaught = simulation.begin_leg(self.world.clone(), &leg, given)?;
        untaught.retain(|_| given.is_some_and(|it| !it.is_shared()));
        let needs_none = self.world.mind.kind == MindKind::Model && !self.world.mind.calibrate;
        let heeded = given.filter(|it| !(it.is_shared() && needs_none));
        if let (Some(given), Some(model)) = (heeded, &leg.model) {
            let refuse = |why: &str| Err(Error::Usage(format!("cannot use these students: {why}")));
            if !given.teachers().contains(&model.sha256) {
                return refuse(&format!("another model than {} taught them", model.reference));
            } else if !given.is_shared() && untaught.len() == self.world.catalog.questions.len() {
                return refuse("none was taught a question as this world words it");
            }
            for question in untaught {
                tracing::warn!("no saved student fits `{question}`, so it is taught afresh");
            }
        }
        let students = self.students.clone().map(stored_students);
        let sim_worlds::PackedWorld { text: world, files } = self.packed_world()?;
        Ok(LegInputs { leg, world, files, students })
    }

    /// Says in the manifest what this job is to do, in the leg that it will do it in.
    pub(crate) fn describe(&self, manifest: &mut Manifest, leg: &Leg) {
        manifest.sign();
        manifest.world.clone_from(&self.world.name);
        manifest.mind = self.world.mind.kind.name().into();
        manifest.model.clone_from(&leg.model);
        (manifest.ticks, manifest.checkpoint_every) = (self.ticks, self.checkpoint_every);
        let budget = setup::most_tokens(&self.world, leg, self.ticks);
        manifest.budget = budget.map(|tokens| leg.tokens_before.saturating_add(tokens));
    }

    /// Runs to the end, and leaves the folder saying how that went. `opening` is tick 0, if the
    /// folder lacks it.
    pub(crate) fn live(
        &self,
        mut simulation: Simulation,
        opening: Option<TickRows>,
        mut folder: RunFolder,
        models: Models,
        watcher: &dyn Watcher,
        began: Instant,
    ) -> Result<RunSummary, Error> {
        simulation.use_models(models);
        if !matches!(simulation.external, Some(External::Live(_))) {
            let mind = external_api::registered().filter(|_| !self.world.mind.external.is_empty());
            simulation.external =
                mind.map(|mind| External::live(mind, &self.world, &simulation.engine));
        }
        let Manifest { tick, budget, model_tokens, .. } = *folder.manifest();
        let tokens = budget.map(|budget| budget.saturating_sub(model_tokens));
        watcher.started(Stage { tokens, ..Stage::new("running", tick, self.ticks) });
        let opened =
            opening.map_or(Ok(()), |rows| folder.record(rows).and_then(|()| folder.commit()));
        let outcome = opened.map_err(Error::from).and_then(|()| {
            let status = self.tick_on(&mut simulation, &mut folder, watcher)?;
            snapshot(&simulation, &mut folder)?;
            simulation
                .students()
                .map_or(Ok(()), |students| folder.save_students(&stored_students(students)))?;
            Ok(folder.finish(Some(simulation.engine.society()), status, None)?)
        });
        let ending = match outcome {
            Err(error) if error.is_interruption() => {
                folder.finish(None, RunStatus::Interrupted, None).map_err(Error::from)
            }
            other => other,
        };
        let Err(error) = ending else {
            let (manifest, out) = (folder.manifest(), folder.path());
            return Ok(simulation.tally.summary(&self.world, manifest, out, began.elapsed()));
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

    /// Each tick's rows are encoded while the next tick runs. However it ends, the folder has been
    /// given every tick that finished.
    fn tick_on(
        &self,
        simulation: &mut Simulation,
        folder: &mut RunFolder,
        watcher: &dyn Watcher,
    ) -> Result<RunStatus, Error> {
        let began = Instant::now();
        let (mut due, mut last) = (began + gap_after(Duration::ZERO), None);
        let record = |folder: &mut RunFolder, rows: Option<TickRows>| {
            rows.map_or(Ok(()), |rows| folder.record(rows))
        };
        let log_time =
            |tick| tracing::debug!(tick, seconds = began.elapsed().as_secs_f64(), "reached");
        for tick in simulation.engine.tick() + 1..=self.ticks {
            if watcher.stopping() {
                return Ok(record(folder, last).map(|()| RunStatus::Interrupted)?);
            }
            let (rows, recorded) =
                rayon::join(|| simulation.step(), || record(folder, last.take()));
            last = Some(recorded.map_err(Error::from).and(rows)?);
            let now = Instant::now();
            if tick < self.ticks
                && self.checkpoint_every.map_or(now >= due, |every| tick % every == 0)
            {
                record(folder, last.take())?;
                snapshot(simulation, folder)?;
                folder.commit()?;
                log_time(tick);
                due = Instant::now()
                    + gap_after(began.elapsed()).max(now.elapsed() * CHECKPOINT_RATIO);
            }
            watcher.ticked(tick);
        }
        record(folder, last)?;
        log_time(self.ticks);
        Ok(RunStatus::Complete)
    }
}

fn snapshot(simulation: &Simulation, folder: &mut RunFolder) -> Result<(), Error> {
    let warnings = simulation.tally.warnings(&simulation.world, folder.manifest());
    Ok(folder.snapshot(&simulation.snapshot(), warnings)?)
}

fn gap_after(elapsed: Duration) -> Duration {
    (elapsed / CHECKPOINT_RATIO).clamp(CHECKPOINT_GAP.0, CHECKPOINT_GAP.1)
}

/// How many checkpoints the clock calls for in a run of `seconds`.
pub(crate) fn checkpoints_in(seconds: f64) -> u32 {
    let times = std::iter::successors(Some(Duration::ZERO), |&at| Some(at + gap_after(at)));
    times.skip(1).take(1 << 20).take_while(|at| at.as_secs_f64() < seconds).count() as u32
}
