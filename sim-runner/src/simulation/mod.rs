//! All that a run holds between two ticks. It knows of no folder.

mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;

use sim_agents::{MindRouter, ModelMind, PilotRun, Students};
use sim_core::{CallId, Engine, Mind, TickError, TickLog};
use sim_data::{Digest, Leg, TickRows};
use sim_worlds::{MindKind, World};

use crate::error::Error;
use crate::minds::external_api::External;
use crate::minds::models::Models;
use crate::minds::setup::{mind_settings, run_pilot, share};
use crate::summary::counters::Tally;

pub struct Simulation {
    pub world: Arc<World>,
    pub engine: Engine,
    /// The world's own, and then each group's. Where there is none, the rules answer.
    pub minds: Vec<Option<ModelMind>>,
    /// Answers for the world's external agents.
    pub(crate) external: Option<External>,
    pub(crate) tally: Tally,
    pub(crate) digest: Digest,
    /// The legs that have begun.
    pub legs: usize,
    /// The tick at which the minds stopped repeating a stored run's calls, as they do after a change to
    /// how minds work. Their budgets then say nothing of the run, so it can go on only in a new leg.
    pub(crate) minds_lost_at: Option<u32>,
    has_minds: bool,
    /// The checksum of each mind's model.
    teachers: Vec<String>,
    seed: u64,
}

impl Simulation {
    /// At tick 0, before any leg.
    pub fn new(world: Arc<World>, seed: u64) -> Result<Self, Error> {
        Ok(Self::around(world.start(seed)?, world, seed))
    }

    /// Makes it go on with no minds, for a caller that takes every answer from a run's tables.
    pub(crate) fn without_minds(self) -> Self {
        Self { has_minds: false, ..self }
    }

    fn around(engine: Engine, world: Arc<World>, seed: u64) -> Self {
        Self {
            world,
            engine,
            minds: Vec::new(),
            external: None,
            tally: Tally::default(),
            digest: Digest::default(),
            legs: 0,
            minds_lost_at: None,
            has_minds: true,
            teachers: Vec::new(),
            seed,
        }
    }

    /// Goes on under `world`, with new minds. Each starts with the `given` students, or else keeps
    /// its calibration and the students that still fit. Returns the questions that the world's own has no student for.
    pub fn begin_leg(
        &mut self,
        world: Arc<World>,
        leg: &Leg,
        given: Option<&Students>,
    ) -> Result<Vec<String>, Error> {
        let catalog = self.world.catalog.clone();
        if !Arc::ptr_eq(&world, &self.world) {
            check_fit(&world, &self.world)?;
            self.engine = world.restore(self.engine.state());
            self.world = world;
        }
        let kept = (0..self.minds.len()).map(|at| (catalog.group(at.into()), self.students_of(at)));
        let kept: BTreeMap<_, _> = kept.collect();
        self.make_minds(leg)?;
        self.tally.follow(&self.world);
        self.legs += 1;
        self.minds_lost_at = None;
        let (world, mut untaught) = (&self.world, None);
        for (at, mind) in self.minds.iter_mut().enumerate() {
            let (teacher, own) = (&self.teachers[at], kept.get(&world.catalog.group(at.into())));
            let both = given
                .map(|it| (it, false))
                .into_iter()
                .chain(own.and_then(Option::as_ref).map(|it| (it, true)));
            if let Some((mind, (students, is_own))) =
                mind.as_mut().zip({ both }.find(|it| it.0.teachers().contains(teacher)))
            {
                let without = mind.adopt(students, teacher, is_own);
                untaught = untaught.or((at == 0).then_some(without));
            }
        }
        self.tally.is_shared = self.minds.iter().flatten().any(ModelMind::is_shared);
        let names = || world.catalog.questions.iter().map(|kind| kind.name.clone()).collect();
        Ok(untaught.unwrap_or_else(names))
    }

    fn make_minds(&mut self, leg: &Leg) -> Result<(), Error> {
        let (world, catalog) = (&self.world, &self.world.catalog);
        (self.minds, self.teachers) = Default::default();
        for (at, mind) in world.minds().enumerate() {
            let model = leg.model_of(catalog.group(at.into()));
            self.teachers.push(model.map(|it| it.sha256.clone()).unwrap_or_default());
            if model.is_none() || !self.has_minds {
                self.minds.push(None);
                continue;
            }
            let pilot = run_pilot(world, PilotRun::PANEL_SEED)?;
            let kinds = catalog.questions.iter().enumerate();
            let missing = kinds.filter(|&(id, _)| !pilot.has_cases(id.into()));
            self.tally.missing_from_pilot = missing.map(|(_, kind)| kind.name.clone()).collect();
            let budget = share(world, leg).filter(|_| mind.kind == MindKind::Hybrid);
            let settings = mind_settings(mind, self.seed, budget);
            self.minds.push(Some(ModelMind::new(catalog.clone(), pilot, settings, at.into())?));
        }
        Ok(())
    }

    /// Those of the world's own mind, if it is `hybrid`.
    pub(crate) fn students(&self) -> Option<Students> {
        self.students_of(0).filter(|_| self.world.mind.kind == MindKind::Hybrid)
    }

    fn students_of(&self, mind: usize) -> Option<Students> {
        Some(self.minds.get(mind)?.as_ref()?.students(&self.teachers[mind]))
    }

    pub fn use_models(&mut self, models: Models) {
        for pair in self.minds.iter_mut().zip(models) {
            if let (Some(mind), Some(model)) = pair {
                mind.use_model(model);
            }
        }
    }

    /// The rows of tick 0.
    pub fn open(&mut self) -> Result<TickRows, Error> {
        Ok(self.advance(|engine, mind| engine.open(mind))?.0)
    }

    /// Runs the next tick. After an error, only the tally and the students are of any use.
    pub(crate) fn step(&mut self) -> Result<TickRows, Error> {
        Ok(self.advance(|engine, mind| engine.step(mind))?.0)
    }

    /// As [`step`](Self::step), for a caller that keeps no rows.
    pub fn step_to_log(&mut self) -> Result<TickLog, Error> {
        Ok(self.advance(|engine, mind| engine.step(mind))?.1)
    }

    /// Has `run` step the engine with the minds, and then makes and counts the tick's rows.
    pub(crate) fn advance(
        &mut self,
        run: impl FnOnce(&mut Engine, &mut dyn Mind) -> Result<TickLog, TickError>,
    ) -> Result<(TickRows, TickLog), Error> {
        let (settings, first_call) = (&self.world.mind, CallId(self.tally.calls));
        self.minds.iter_mut().flatten().for_each(|mind| mind.number_calls_from(first_call));
        let minds = self.minds.iter_mut().map(|it| Some(it.as_mut()? as &mut dyn Mind)).collect();
        let external = self.external.as_mut().filter(|_| !settings.external.is_empty());
        let external = external.map(|mind| (&*settings.external, mind as &mut dyn Mind));
        let log = run(
            &mut self.engine,
            &mut MindRouter { minds, only: settings.only.as_deref(), external },
        )?;
        if let Some(external) = &mut self.external {
            external.ended(&log, &self.engine.society().view())?;
        }
        let (world, society) = (&self.world, self.engine.society());
        let sampled = log.wants_sample || log.tick.is_multiple_of(world.sample_every);
        let (rows, ()) = rayon::join(
            || TickRows::new(&log, society, sampled, self.digest),
            || self.tally.add(&log, world, society),
        );
        Ok((rows.inspect(|rows| self.digest = rows.digest)?, log))
    }
}

/// Fails unless the people of `old` can live on in `new`.
pub(crate) fn check_fit(new: &World, old: &World) -> Result<(), Error> {
    world_incompatibility(new, old).map_or(Ok(()), |what| {
        Err(Error::Usage(format!(
            "a run cannot go on in a world that changes its {what}; start a new run"
        )))
    })
}

pub fn world_incompatibility(new: &World, old: &World) -> Option<&'static str> {
    let resized = (new.agents() != old.agents()).then_some("number of agents");
    resized.or(new.catalog.incompatibility(&old.catalog))
}
