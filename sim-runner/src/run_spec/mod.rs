//! Specifies a run: a world, a seed and the run's settings. Every command starts from this.

mod load_models;

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;

use rayon::ThreadPool;
use sim_agents::Students;
use sim_data::{Leg, Manifest, ModelRecord, StoredRun};
use sim_llm::Steer;
use sim_worlds::{MindKind, PackedWorld, Relevance, World, WorldText};

use crate::error::Error;
use crate::memory_guard::check_fits;
use crate::minds::models::{recorded_models, world_steering};
use crate::minds::stored::read_students;
use crate::past_run::open::leg_students;
use crate::simulation::check_compatibility;
use crate::threads::thread_pool;

/// A compiled world with a seed, and the settings to run it with.
#[derive(Clone)]
pub struct RunSpec {
    pub source: WorldText,
    pub world: Arc<World>,
    pub seed: u64,
    /// The tick to stop at.
    pub ticks: u32,
    pub checkpoint_every: Option<NonZeroU32>,
    /// The saved students that the minds start with.
    pub students: Option<Students>,
    /// The models that a stored run or experiment used, so that they are loaded with the same type
    /// of weights again.
    pub recorded_models: Vec<ModelRecord>,
    pub pool: Arc<ThreadPool>,
}

impl RunSpec {
    /// Fails if the starting state and its first tick cannot fit in the memory that is free.
    pub fn check_memory(&self) -> Result<(), Error> {
        self.pool.install(|| check_fits(&self.world, self.ticks > 0))
    }

    /// Compiles and checks a world. Without `threads`, the run has one thread for each core.
    ///
    /// An embedding model that the world names is run now. Its results are written into the world,
    /// so the run does not need it again.
    pub fn new(source: WorldText, seed: u64, threads: Option<usize>) -> Result<Self, Error> {
        Self::in_pool(source, seed, Arc::new(thread_pool(threads)?))
    }

    /// Compiles and checks a world, for a run that uses an existing thread pool.
    pub fn in_pool(mut source: WorldText, seed: u64, pool: Arc<ThreadPool>) -> Result<Self, Error> {
        let mut world = World::load(&source)?;
        if let relevance @ Relevance { pending_model: Some(model), topics, memories, .. } =
            &world.relevance
        {
            let similarities = sim_llm::similarities(model, [topics, memories])?;
            source.set("memory.embedded", &relevance.embedded(&similarities))?;
            world = World::load(&source)?;
        }
        world.check_mechanisms()?;
        world.minds().try_for_each(|mind| sim_llm::check_reference(&mind.model))?;
        world_steering(&world).iter().try_for_each(Steer::check)?;
        let world = Arc::new(world);
        Ok(Self {
            source,
            ticks: world.ticks,
            world,
            seed,
            checkpoint_every: None,
            students: None,
            recorded_models: Vec::new(),
            pool,
        })
    }

    /// Stops at `tick`, rather than at the world's end. The world, and so its calibration, stays
    /// the same.
    pub fn until(self, tick: u32) -> Self {
        Self { ticks: tick, ..self }
    }

    /// Makes a checkpoint at each multiple of `ticks`, rather than by elapsed time. It changes no
    /// row.
    pub fn checkpoint_every(self, ticks: NonZeroU32) -> Self {
        Self { checkpoint_every: Some(ticks), ..self }
    }

    /// Starts with the students in the file `path`, or with those that the run `path` saved.
    pub fn with_students(self, path: &Path) -> Result<Self, Error> {
        if self.world.mind.kind == MindKind::Rules {
            return Err(Error::Usage("the `rules` mind has no students".into()));
        }
        Ok(Self { students: Some(read_students(path)?), ..self })
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    /// Returns the world and its files, in the form that a run's folder keeps.
    pub fn packed_world(&self) -> Result<PackedWorld, Error> {
        Ok(self.world.pack(&self.source, sim_data::INPUTS)?)
    }

    /// Takes the models that a stored run recorded up to `leg`, which this spec continues. A leg
    /// that was asked for no ticks has loaded no model, and passes on the students that it was
    /// given.
    pub(crate) fn inherit_from(&mut self, run: &StoredRun, leg: &Leg) -> Result<(), Error> {
        self.recorded_models = recorded_models(run.manifest(), leg.after);
        if leg.budget_until == 0 && self.world.mind.kind != MindKind::Rules {
            self.students = leg_students(run, leg)?;
        }
        Ok(())
    }

    /// Sets this spec to continue a stored run that had the world `old`, and returns that world
    /// compiled. Fails if the two worlds are incompatible.
    pub(crate) fn continue_from(
        &mut self,
        old: &WorldText,
        manifest: &Manifest,
        ticks: Option<u32>,
        checkpoint_every: Option<NonZeroU32>,
    ) -> Result<World, Error> {
        let old = World::load(old)?;
        check_compatibility(&self.world, &old)?;
        self.world
            .filled_gaps_warning()
            .into_iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        let asked = if self.world.ticks == old.ticks { manifest.ticks } else { self.world.ticks };
        self.ticks = ticks.unwrap_or(asked);
        self.checkpoint_every = checkpoint_every;
        Ok(old)
    }
}
