//! A world with a seed: what every command starts from.

use std::sync::Arc;

use serde::Serialize;
use sim_agents::{Budget, Rehearsal, Settings};
use sim_llm::{LanguageModel, Progress, Quiet};
use sim_worlds::{MindKind, PromptForm, World, WorldText};

use crate::Error;

/// Follows a run, and may stop it.
pub trait Watcher: Progress {
    /// The work begins. `tokens` is the most that the model will evaluate, if there is a limit.
    fn started(&self, _ticks: u32, _tokens: Option<u64>) {}

    fn ticked(&self, _tick: u32) {}

    /// Whether to stop after the tick under way. [`Progress::cancelled`] abandons that tick.
    fn stopping(&self) -> bool {
        false
    }
}

impl Watcher for Quiet {}

pub struct Job {
    pub(crate) source: WorldText,
    pub(crate) world: World,
    pub(crate) seed: u64,
    /// The tick to stop at.
    pub(crate) ticks: u32,
    pub(crate) pool: rayon::ThreadPool,
}

/// What a valid world holds.
#[derive(Debug, Serialize)]
pub struct Checked {
    pub world: String,
    pub agents: usize,
    pub ties: usize,
    pub ticks: u32,
    pub questions: Vec<String>,
    pub cues: usize,
    pub expectations: usize,
}

impl Job {
    /// With no `threads`, there is one for each core.
    pub fn new(source: WorldText, seed: u64, threads: Option<usize>) -> Result<Self, Error> {
        let world = World::load(&source)?;
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or_else(cores)).build()?;
        Ok(Self { source, ticks: world.ticks, world, seed, pool })
    }

    /// Stops at `tick`, rather than at the world's end. The world, and so its calibration, is the same.
    pub fn until(self, tick: u32) -> Self {
        Self { ticks: tick, ..self }
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    /// Builds the starting state, and runs nothing.
    pub fn check(&self) -> Result<Checked, Error> {
        let world = &self.world;
        let engine = self.pool.install(|| world.start(self.seed, world.agents()))?;
        Ok(Checked {
            world: world.name.clone(),
            agents: world.agents(),
            ties: engine.society().network().tie_count(),
            ticks: self.ticks,
            questions: world.catalog.questions.iter().map(|kind| kind.name.clone()).collect(),
            cues: world.catalog.cues.len(),
            expectations: world.expectations.len(),
        })
    }

    pub(crate) fn load_model(
        &self,
        watcher: Arc<dyn Watcher>,
    ) -> Result<Box<dyn LanguageModel>, Error> {
        // ggml's threads spin while they wait, so more of them than cores is ruinous.
        let threads = self.pool.current_num_threads().min(cores());
        Ok(sim_llm::load(&self.world.mind.model, threads, watcher)?)
    }

    pub(crate) fn rehearse(&self, seed: u64) -> Result<Rehearsal, Error> {
        let engine = self.world.start(seed, Rehearsal::AGENTS);
        let rehearsal = engine.and_then(|engine| Rehearsal::run(engine, seed, self.world.ticks));
        rehearsal.map_err(|error| match error.into() {
            Error::Rule(message) => Error::Rule(format!("{message} of the world's rehearsal")),
            other => other,
        })
    }

    pub(crate) fn mind_settings(&self) -> Settings {
        let mind = &self.world.mind;
        let budget = Budget { tokens: mind.budget, from: 0, to: self.ticks };
        Settings {
            seed: self.seed,
            budget: (mind.kind == MindKind::Hybrid).then_some(budget),
            focal: mind.focal.clone(),
            chat: mind.form == PromptForm::Chat,
            calibrate: mind.calibrate,
            panel: mind.panel,
            speech: mind.speech,
            frozen: mind.frozen,
        }
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
