//! All that a run holds between two ticks. It knows of no folder.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sim_agents::{
    Budget, MindRouter, MindSnapshot, ModelMind, ModelMindSettings, PilotRun, PromptRecorder,
    RecordedAnswers, RecordedPrompts, Students,
};
use sim_core::{CallId, Engine, Mind, Snapshot, TickError, TickLog};
use sim_data::{Digest, Leg, Rows};
use sim_worlds::{MindKind, MindSettings, PromptForm, World};

use crate::error::Error;
use crate::external::External;
use crate::models::Models;
use crate::tally::Tally;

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
    /// The checksum of each mind's model.
    teachers: Vec<String>,
    seed: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub(crate) legs: usize,
    pub(crate) seed: u64,
    digest: Digest,
    engine: Snapshot,
    minds: Vec<Option<MindSnapshot>>,
    tally: Tally,
}

impl Simulation {
    /// At tick 0, before any leg.
    pub fn new(world: Arc<World>, seed: u64) -> Result<Self, Error> {
        Ok(Self::around(world.start(seed)?, world, seed))
    }

    fn around(engine: Engine, world: Arc<World>, seed: u64) -> Self {
        let (tally, digest, minds, teachers) = Default::default();
        Self { world, engine, minds, external: None, tally, digest, legs: 0, teachers, seed }
    }

    /// `world` and `leg` are those that the checkpoint was taken in.
    pub(crate) fn restore(
        checkpoint: Checkpoint,
        world: Arc<World>,
        leg: &Leg,
    ) -> Result<Self, Error> {
        let Checkpoint { legs, seed, digest, engine, minds, tally } = checkpoint;
        let mut restored = Self::around(world.restore(engine), world, seed);
        restored.make_minds(leg)?;
        for (fresh, saved) in restored.minds.iter_mut().flatten().zip(minds.into_iter().flatten()) {
            fresh.restore(saved);
        }
        Ok(Self { legs, digest, tally, ..restored })
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            legs: self.legs,
            seed: self.seed,
            digest: self.digest,
            engine: self.engine.snapshot(),
            minds: self.minds.iter().map(|it| it.as_ref().map(ModelMind::snapshot)).collect(),
            tally: self.tally.clone(),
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
            self.engine = world.restore(self.engine.snapshot());
            self.world = world;
        }
        let kept = (0..self.minds.len()).map(|at| (catalog.group(at.into()), self.students_of(at)));
        let kept: BTreeMap<_, _> = kept.collect();
        self.make_minds(leg)?;
        self.tally.follow(&self.world);
        self.legs += 1;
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
            if model.is_none() {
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
    pub fn open(&mut self) -> Result<Rows, Error> {
        Ok(self.advance(|engine, mind| engine.open(mind))?.0)
    }

    /// Runs the next tick. After an error, only the tally and the students are of any use.
    pub(crate) fn step(&mut self) -> Result<Rows, Error> {
        Ok(self.advance(|engine, mind| engine.step(mind))?.0)
    }

    /// As [`step`](Self::step), for a caller that keeps no rows.
    pub fn step_to_log(&mut self) -> Result<TickLog, Error> {
        Ok(self.advance(|engine, mind| engine.step(mind))?.1)
    }

    /// As [`step`](Self::step). Returns also what happened, the prompts of the decisions that it `wants`,
    /// and what the minds answered. Without a `form`, each prompt has that of its mind.
    pub(crate) fn step_and_word(
        &mut self,
        wants: &(dyn Fn(u64, u32) -> bool + Sync),
        form: Option<PromptForm>,
    ) -> Result<(Rows, TickLog, RecordedPrompts, RecordedAnswers), Error> {
        let forms = self.world.minds().map(|mind| form.unwrap_or(mind.form) == PromptForm::Chat);
        let (catalog, chat) = (&*self.world.catalog.clone(), &forms.collect::<Vec<_>>());
        let (mut worded, mut answers_of_tick) =
            (RecordedPrompts::new(), RecordedAnswers::default());
        let (rows, log) = self.advance(|engine, mind| {
            let (mind, prompts) = (&mut answers_of_tick.recording(mind), &mut worded);
            engine.step(&mut PromptRecorder { mind, catalog, chat, wants, prompts })
        })?;
        Ok((rows, log, worded, answers_of_tick))
    }

    fn advance(
        &mut self,
        run: impl FnOnce(&mut Engine, &mut dyn Mind) -> Result<TickLog, TickError>,
    ) -> Result<(Rows, TickLog), Error> {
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
            || Rows::new(&log, society, sampled, self.digest),
            || self.tally.add(&log, world, society),
        );
        Ok((rows.inspect(|rows| self.digest = rows.digest)?, log))
    }
}

/// Fails unless the people of `old` can live on in `new`.
pub(crate) fn check_fit(new: &World, old: &World) -> Result<(), Error> {
    incompatibility(new, old).map_or(Ok(()), |what| {
        Err(Error::Usage(format!(
            "a run cannot go on in a world that changes its {what}; start a new run"
        )))
    })
}

pub fn incompatibility(new: &World, old: &World) -> Option<&'static str> {
    let resized = (new.agents() != old.agents()).then_some("number of agents");
    resized.or(new.catalog.incompatibility(&old.catalog))
}

/// How many of a leg's minds are of this kind, and have a model.
pub(crate) fn count(world: &World, leg: &Leg, kind: MindKind) -> u64 {
    let has_model = |at: usize| leg.model_of(world.catalog.group(at.into())).is_some();
    world.minds().enumerate().filter(|(at, it)| it.kind == kind && has_model(*at)).count() as u64
}

/// Each `hybrid` mind's equal part of the budget.
fn share(world: &World, leg: &Leg) -> Option<Budget> {
    let tokens = world.mind.budget.checked_div(count(world, leg, MindKind::Hybrid))?;
    Some(Budget { tokens, from: leg.after, to: leg.budget_until })
}

/// The most tokens that a leg may spend by this tick, if all of its minds are bound to a budget.
pub(crate) fn most_tokens(world: &World, leg: &Leg, tick: u32) -> Option<u64> {
    let share = share(world, leg).filter(|_| count(world, leg, MindKind::Model) == 0)?;
    Some(share.until(tick).saturating_mul(count(world, leg, MindKind::Hybrid)))
}

/// Interventions are left out, or calibration would erase their effects. They count only for a
/// question that never comes up without them.
pub fn run_pilot(world: &World, seed: u64) -> Result<PilotRun, Error> {
    let run = |world: &World| {
        let engine = world.with_agents(PilotRun::AGENTS).start(seed);
        engine.and_then(|engine| PilotRun::run(engine, seed, world.ticks)).map_err(in_pilot_run)
    };
    let (plain, catalog) = (run(&world.left_alone())?, &world.catalog);
    let mut choices = catalog.questions.iter().enumerate().filter(|(_, kind)| kind.is_choice());
    match catalog.interventions.is_empty() || choices.all(|(id, _)| plain.has_cases(id.into())) {
        true => Ok(plain),
        false => Ok(plain.or(run(world)?)),
    }
}

pub fn in_pilot_run(error: TickError) -> Error {
    match error.into() {
        Error::Rule(message) => Error::Rule(format!("{message} of the world's rehearsal")),
        other => other,
    }
}

pub fn mind_settings(mind: &MindSettings, seed: u64, budget: Option<Budget>) -> ModelMindSettings {
    ModelMindSettings {
        seed,
        budget,
        focal: mind.focal.clone(),
        chat: mind.is_chat(),
        calibrate: mind.calibrate,
        panel: mind.panel,
        speech: mind.speech,
        frozen: mind.frozen,
    }
}
