//! Restores a stored run's society at some tick, so that an interview or a survey can question its
//! agents. Nothing is written to the run.

use std::path::Path;
use std::sync::Arc;

use rayon::ThreadPool;
use sim_agents::InquiryPrompter;
use sim_core::{Engine, SocietyView};
use sim_data::{Leg, ModelRecord, StoredRun};
use sim_llm::{LanguageModel, ModelInfo};
use sim_runner::{Error, History, MindUse, Watcher};
use sim_worlds::{MindSettings, World, WorldText};

/// A stored run's world and society, as they were at the end of one tick.
pub struct RestoredRun {
    pub(crate) world: Arc<World>,
    pub(crate) source: WorldText,
    pub(crate) engine: Engine,
    pub(crate) pool: ThreadPool,
    /// The model that the run used at that tick.
    model: Option<ModelRecord>,
    /// Every model that the run had used by then. A model is loaded again with the same type of
    /// weights.
    recorded_models: Vec<ModelRecord>,
    /// Whether the run calibrated its last model as one that SFT trained, and that is this one.
    is_calibrated_as_sft: bool,
}

impl RestoredRun {
    /// Restores the run at the end of tick `at`, or else at the last tick in its tables. The run
    /// may still be going.
    pub fn open(
        path: &Path,
        at: Option<u32>,
        threads: Option<usize>,
        watcher: &dyn Watcher,
    ) -> Result<Self, Error> {
        let run = sim_runner::open_run(path)?;
        Self::at_tick(&run, at.unwrap_or(run.manifest().tick), threads, watcher)
    }

    pub(crate) fn at_tick(
        run: &StoredRun,
        tick: u32,
        threads: Option<usize>,
        watcher: &dyn Watcher,
    ) -> Result<Self, Error> {
        let manifest = run.manifest();
        let pool = sim_runner::thread_pool(threads)?;
        sim_runner::check_tick(run, tick)?;
        let simulation = pool.install(|| {
            let mut history = History::before(run, tick, MindUse::Skip)?;
            history.step_to(tick, watcher).map(|()| history.simulation)
        })?;
        let leg = &manifest.legs[simulation.legs - 1];
        let hash = |leg: &Leg| leg.model.as_ref().map(|model| model.sha256.clone());
        let is_last_model = hash(leg) == manifest.legs.last().and_then(hash);
        Ok(Self {
            source: sim_runner::leg_world(run, leg)?,
            model: leg.model.clone(),
            recorded_models: sim_runner::recorded_models(manifest, leg.after),
            is_calibrated_as_sft: manifest.calibrated_as_sft && is_last_model,
            world: simulation.world,
            engine: simulation.engine,
            pool,
        })
    }

    /// Loads the model that `reference` names, or else the world's model.
    pub fn load_model(
        &self,
        reference: Option<&str>,
        watcher: Arc<dyn Watcher>,
    ) -> Result<Box<dyn LanguageModel>, Error> {
        let mind = &self.world.mind;
        reference.map_or_else(|| sim_runner::check_server_trust(mind), |_| Ok(()))?;
        let named = reference.unwrap_or(&mind.model);
        let earlier = sim_runner::earlier_models(named, &self.recorded_models);
        let model = sim_runner::load_model(named, &earlier, &self.pool, watcher.clone());
        let model = match model {
            Err(error @ Error::Model(sim_llm::Error::Reference { .. })) if reference.is_none() => {
                return Err(Error::Usage(format!(
                    "{error}; if it has moved, name it with --model"
                )));
            }
            other => other?,
        };
        if let Some(used) = self.model.as_ref().filter(|used| used.sha256 != model.info().sha256) {
            tracing::warn!("this is another model than the run's, which was {}", used.reference);
        }
        sim_runner::warn_of_foreign_vectors(&self.world, model.info(), &*watcher);
        Ok(model)
    }

    /// Loads a model as [`Self::load_model`] does, with the base that it is calibrated on.
    pub fn load_model_with_base(
        &self,
        reference: Option<&str>,
        watcher: Arc<dyn Watcher>,
    ) -> Result<Box<dyn LanguageModel>, Error> {
        let model = self.load_model(reference, watcher.clone())?;
        let mind = self.mind_of(&*model);
        sim_runner::with_known_base(model, &mind, &self.pool, watcher)
    }

    /// Returns the world's mind with this `model`. What the run knew of its own model's tuning does
    /// not hold for another.
    pub(crate) fn mind_of(&self, model: &dyn LanguageModel) -> MindSettings {
        let ModelInfo { reference, sha256, .. } = model.info();
        let own = &self.world.mind;
        let is_own =
            self.model.as_ref().map_or(own.model == *reference, |used| used.sha256 == *sha256);
        MindSettings {
            model: reference.clone(),
            base: own.base.clone().filter(|_| is_own),
            sft: own.sft.or(self.is_calibrated_as_sft.then_some(true)).filter(|_| is_own),
            ..own.clone()
        }
    }

    pub(crate) fn prompter<'a>(&'a self, society: &'a SocietyView<'a>) -> InquiryPrompter<'a> {
        let chat = self.world.mind.is_chat();
        InquiryPrompter { catalog: &self.world.catalog, people: society, chat }
    }
}
