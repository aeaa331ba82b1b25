//! A world with a seed: what every command starts from.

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
use crate::minds::models::{recorded_models, world_steering};
use crate::minds::stored::read_students;
use crate::simulation::check_fit;
use crate::threads::thread_pool;

#[derive(Clone)]
pub struct RunSpec {
    pub source: WorldText,
    pub world: Arc<World>,
    pub seed: u64,
    /// The tick to stop at.
    pub ticks: u32,
    pub checkpoint_every: Option<NonZeroU32>,
    pub students: Option<Students>,
    /// The models that the work began with, whose types of weights are kept.
    pub recorded_models: Vec<ModelRecord>,
    pub pool: Arc<ThreadPool>,
}

impl RunSpec {
    /// With no `threads`, there is one for each core.
    ///
    /// An embedding model that the world names is run now, and its work is written into the world, so
    /// the run needs it no more.
    pub fn new(source: WorldText, seed: u64, threads: Option<usize>) -> Result<Self, Error> {
        Self::in_pool(source, seed, Arc::new(thread_pool(threads)?))
    }

    pub fn in_pool(mut source: WorldText, seed: u64, pool: Arc<ThreadPool>) -> Result<Self, Error> {
        let mut world = World::load(&source)?;
        if let relevance @ Relevance { pending_model: Some(model), topics, memories, .. } =
            &world.relevance
        {
            let similarities = sim_llm::similarities(model, [topics, memories], &sim_llm::Quiet)?;
            source.set("memory.embedded", &relevance.embedded(&similarities))?;
            world = World::load(&source)?;
        }
        world.check_mechanisms()?;
        world.minds().try_for_each(|mind| sim_llm::check_reference(&mind.model))?;
        world_steering(&world).iter().try_for_each(Steer::check)?;
        let world = Arc::new(world);
        let (ticks, checkpoint_every, students) = (world.ticks, None, None);
        Ok(Self {
            source,
            world,
            seed,
            ticks,
            checkpoint_every,
            students,
            recorded_models: Vec::new(),
            pool,
        })
    }

    /// Stops at `tick`, rather than at the world's end. The world, and so its calibration, is the same.
    pub fn until(self, tick: u32) -> Self {
        Self { ticks: tick, ..self }
    }

    /// Checkpoints at the multiples of `ticks`, rather than by the clock. It changes no row.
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

    /// The world as a run keeps it.
    pub fn packed_world(&self) -> Result<PackedWorld, Error> {
        Ok(self.world.pack(&self.source, sim_data::INPUTS)?)
    }

    /// Takes on the models of a stored run up to the `leg` that it goes on from. A leg that was asked for no ticks
    /// has loaded none, and passes on the students that it was given.
    pub(crate) fn inherit_from(&mut self, run: &StoredRun, leg: &Leg) -> Result<(), Error> {
        self.recorded_models = recorded_models(run.manifest(), leg.after);
        if leg.budget_until == 0 && self.world.mind.kind != MindKind::Rules {
            self.students = crate::past_run::open::leg_students(run, leg)?;
        }
        Ok(())
    }

    /// Sets it to go on from a stored run that had the world `old`, which it returns compiled.
    pub(crate) fn follow(
        &mut self,
        old: &WorldText,
        manifest: &Manifest,
        ticks: Option<u32>,
        checkpoint_every: Option<NonZeroU32>,
    ) -> Result<World, Error> {
        let old = World::load(old)?;
        check_fit(&self.world, &old)?;
        let asked = if self.world.ticks == old.ticks { manifest.ticks } else { self.world.ticks };
        (self.ticks, self.checkpoint_every) = (ticks.unwrap_or(asked), checkpoint_every);
        Ok(old)
    }
}
