//! Restores a stored run's society at some tick, so that an interview or a survey can question its
//! agents. Nothing is written to the run.

use std::path::Path;
use std::sync::Arc;

use rayon::ThreadPool;
use sim_agents::InquiryPrompter;
use sim_core::{Engine, SocietyView};
use sim_data::{ModelRecord, StoredRun};
use sim_llm::LanguageModel;
use sim_runner::{Error, History, MindUse, Watcher};
use sim_worlds::{World, WorldText};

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
        Ok(Self {
            source: sim_runner::leg_world(run, leg)?,
            model: leg.model.clone(),
            recorded_models: sim_runner::recorded_models(manifest, leg.after),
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

    pub(crate) fn prompter<'a>(&'a self, society: &'a SocietyView<'a>) -> InquiryPrompter<'a> {
        let chat = self.world.mind.is_chat();
        InquiryPrompter { catalog: &self.world.catalog, people: society, chat }
    }
}
