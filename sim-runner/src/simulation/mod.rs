//! Holds all of a run's state between two ticks, and steps it. It does not know about folders.

mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;

use sim_agents::{MindRouter, ModelMind, PilotRun, Students};
use sim_core::{CallId, Engine, Mind, RoundTaker, TickError, TickLog};
use sim_data::{Digest, EarlyDecisions, Leg, PendingRows, TickRows};
use sim_worlds::{MindKind, World};

use crate::error::Error;
use crate::minds::external_driver::ExternalAnswers;
use crate::minds::models::Models;
use crate::minds::setup::{budget_share, mind_settings, run_pilot};
use crate::summary::counters::RunCounters;

/// The state of a run: its engine, its minds, its counters and its digest.
pub struct Simulation {
    pub world: Arc<World>,
    pub engine: Engine,
    /// The world's own mind, and then each group's. Where there is `None`, the rules answer.
    pub minds: Vec<Option<ModelMind>>,
    /// The source of the external agents' answers.
    pub(crate) external: Option<ExternalAnswers>,
    pub(crate) counters: RunCounters,
    pub(crate) digest: Digest,
    /// The number of legs that have begun.
    pub legs: usize,
    /// The tick from which the minds could not follow a stored run, as happens after a change to
    /// how minds work: they made other calls, or a stored student did not fit. Their budgets then
    /// say nothing of the run, so it can go on only in a new leg.
    pub minds_lost_at: Option<u32>,
    has_minds: bool,
    /// The checksum of each mind's model.
    teachers: Vec<String>,
    seed: u64,
}

impl Simulation {
    /// Makes the state at tick 0, before any leg has begun.
    pub fn new(world: Arc<World>, seed: u64) -> Result<Self, Error> {
        Ok(Self::from_parts(world.start(seed)?, world, seed))
    }

    /// Turns the minds off, for a caller that takes every answer from a run's tables.
    pub(crate) fn without_minds(self) -> Self {
        Self { has_minds: false, ..self }
    }

    fn from_parts(engine: Engine, world: Arc<World>, seed: u64) -> Self {
        Self {
            world,
            engine,
            minds: Vec::new(),
            external: None,
            counters: RunCounters::default(),
            digest: Digest::default(),
            legs: 0,
            minds_lost_at: None,
            has_minds: true,
            teachers: Vec::new(),
            seed,
        }
    }

    /// Continues under `world`, with new minds. Each mind starts with the `given` students if its
    /// model taught them, or else keeps its calibration and the students that still fit.
    ///
    /// Returns the questions for which the world's own mind has no student.
    pub fn begin_leg(
        &mut self,
        world: Arc<World>,
        leg: &Leg,
        given: Option<&Students>,
    ) -> Result<Vec<String>, Error> {
        let catalog = self.world.catalog.clone();
        if !Arc::ptr_eq(&world, &self.world) {
            check_compatibility(&world, &self.world)?;
            self.engine = world.restore(self.engine.state());
            self.world = world;
        }
        let kept = (0..self.minds.len())
            .map(|index| (catalog.group(index.into()), self.students_of(index)));
        let kept: BTreeMap<_, _> = kept.collect();
        self.make_minds(leg)?;
        self.counters.begin_leg(&self.world);
        self.legs += 1;
        self.minds_lost_at = None;
        let world = &self.world;
        let mut untaught = None;
        for (index, mind) in self.minds.iter_mut().enumerate() {
            let teacher = &self.teachers[index];
            let own = kept.get(&world.catalog.group(index.into()));
            let given = given.map(|students| (students, false));
            let own = own.and_then(Option::as_ref).map(|students| (students, true));
            let mut candidates = given.into_iter().chain(own);
            let chosen = candidates.find(|(students, _)| students.teachers().contains(teacher));
            if let Some(mind) = mind
                && let Some((students, is_own)) = chosen
            {
                let without = mind.adopt(students, teacher, is_own);
                untaught = untaught.or((index == 0).then_some(without));
            }
        }
        self.counters.is_shared = self.minds.iter().flatten().any(ModelMind::is_shared);
        let names = || world.catalog.questions.iter().map(|kind| kind.name.clone()).collect();
        Ok(untaught.unwrap_or_else(names))
    }

    fn make_minds(&mut self, leg: &Leg) -> Result<(), Error> {
        let world = &self.world;
        let catalog = &self.world.catalog;
        self.minds.clear();
        self.teachers.clear();
        for (index, mind) in world.minds().enumerate() {
            let model = leg.model_of(catalog.group(index.into()));
            self.teachers.push(model.map(|model| model.sha256.clone()).unwrap_or_default());
            let Some(model) = model.filter(|_| self.has_minds) else {
                self.minds.push(None);
                continue;
            };
            let pilot = run_pilot(world, PilotRun::PANEL_SEED)?;
            let budget = budget_share(world, leg).filter(|_| mind.kind == MindKind::Hybrid);
            let settings = mind_settings(world, mind, model, self.seed, budget);
            self.minds.push(Some(ModelMind::new(catalog.clone(), pilot, settings, index.into())?));
        }
        Ok(())
    }

    /// Returns the students of the world's own mind, if it is `hybrid`.
    pub(crate) fn students(&self) -> Option<Students> {
        self.students_of(0).filter(|_| self.world.mind.kind == MindKind::Hybrid)
    }

    fn students_of(&self, mind: usize) -> Option<Students> {
        Some(self.minds.get(mind)?.as_ref()?.students(&self.teachers[mind]))
    }

    /// Returns how far calibration moved the model's own answers to each question, in the first
    /// mind that has a model.
    pub(crate) fn calibration_distances(&self) -> BTreeMap<String, f64> {
        let distances =
            self.minds.iter().flatten().take(1).flat_map(ModelMind::calibration_distances);
        let questions = self.world.catalog.questions.iter().zip(distances);
        questions.filter_map(|(kind, distance)| Some((kind.name.clone(), distance?))).collect()
    }

    /// Returns whether any mind's model is calibrated as one that SFT trained on a world's choices.
    pub(crate) fn is_calibrated_as_sft(&self) -> bool {
        self.minds.iter().flatten().any(ModelMind::is_sft)
    }

    /// Gives each mind its model.
    pub fn use_models(&mut self, models: Models) {
        for pair in self.minds.iter_mut().zip(models) {
            if let (Some(mind), Some(model)) = pair {
                mind.use_model(model);
            }
        }
    }

    /// Runs tick 0, and returns its rows.
    pub fn open(&mut self) -> Result<TickRows, Error> {
        self.advance(|engine, mind| engine.open(mind)).map(|(rows, _)| rows)
    }

    /// Runs the next tick, and returns its rows. After an error, only the counters and the students
    /// are still valid.
    pub(crate) fn step(&mut self) -> Result<TickRows, Error> {
        self.advance(|engine, mind| engine.step(mind)).map(|(rows, _)| rows)
    }

    /// Runs the next tick, and returns its log. It makes no rows, so the digest is no longer valid.
    pub fn step_to_log(&mut self) -> Result<TickLog, Error> {
        self.run_tick(|engine, mind| engine.step(mind))
    }

    /// Runs the next tick, and returns what its rows will be made from. The caller has to keep the
    /// digest up to date.
    pub(crate) fn step_to_pending_rows(&mut self) -> Result<PendingRows, Error> {
        let tick = self.engine.tick() + 1;
        let world = self.world.clone();
        let mut early = EarlyDecisions::default();
        // A tick that fails must leave the counters as they were.
        let mut counters = self.counters.clone();
        let take_rounds: &mut RoundTaker<'_> = &mut |rounds, society| {
            if EarlyDecisions::are_due(rounds) {
                counters.add_rounds(rounds, &world);
                early.add(tick, std::mem::take(rounds), society);
            }
        };
        let log = self.run_uncounted(|engine, mind| engine.step_with(mind, take_rounds))?;
        let society = &self.engine.society();
        counters.add(&log, &world, society);
        self.counters = counters;
        let sampled = self.is_sampled(&log);
        Ok(PendingRows::consuming(log, early, society, sampled)?)
    }

    /// Has `run` step the engine with the minds, and then makes the tick's rows.
    pub(crate) fn advance(
        &mut self,
        run: impl FnOnce(&mut Engine, &mut dyn Mind) -> Result<TickLog, TickError>,
    ) -> Result<(TickRows, TickLog), Error> {
        let log = self.run_tick(run)?;
        let sampled = self.is_sampled(&log);
        let (rows, log) =
            PendingRows::new(log, &self.engine.society(), sampled)?.build(self.digest)?;
        self.digest = rows.digest;
        Ok((rows, log))
    }

    fn is_sampled(&self, log: &TickLog) -> bool {
        log.wants_sample || log.tick.is_multiple_of(self.world.sample_every)
    }

    /// Has `run` step the engine with the minds, and counts what happened.
    fn run_tick(
        &mut self,
        run: impl FnOnce(&mut Engine, &mut dyn Mind) -> Result<TickLog, TickError>,
    ) -> Result<TickLog, Error> {
        let log = self.run_uncounted(run)?;
        self.counters.add(&log, &self.world, &self.engine.society());
        Ok(log)
    }

    fn run_uncounted(
        &mut self,
        run: impl FnOnce(&mut Engine, &mut dyn Mind) -> Result<TickLog, TickError>,
    ) -> Result<TickLog, Error> {
        let settings = &self.world.mind;
        let first_call = CallId(self.counters.calls);
        self.minds.iter_mut().flatten().for_each(|mind| mind.number_calls_from(first_call));
        let minds =
            self.minds.iter_mut().map(|mind| Some(mind.as_mut()? as &mut dyn Mind)).collect();
        let external = self.external.as_mut().filter(|_| !settings.external.is_empty());
        let external = external.map(|mind| (&*settings.external, mind as &mut dyn Mind));
        let log = run(
            &mut self.engine,
            &mut MindRouter { minds, only: settings.only.as_deref(), external },
        )?;
        if let Some(external) = &mut self.external {
            external.ended(&log, &self.engine.society())?;
        }
        Ok(log)
    }
}

/// Fails unless a run of the world `old` can continue in `new`.
pub(crate) fn check_compatibility(new: &World, old: &World) -> Result<(), Error> {
    world_incompatibility(new, old).map_or(Ok(()), |what| {
        Err(Error::Usage(format!(
            "a run cannot go on in a world that changes its {what}; start a new run"
        )))
    })
}

/// Names what `new` changes, if that keeps a run of the world `old` from continuing in it.
pub fn world_incompatibility(new: &World, old: &World) -> Option<&'static str> {
    let resized = (new.agents() != old.agents()).then_some("number of agents");
    resized.or(new.catalog.incompatibility(&old.catalog))
}
