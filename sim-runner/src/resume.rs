//! Continues a run that stopped. Its tables are never rewound: the state is restored from the last
//! good snapshot, and catches up with the tables by running their ticks again.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use sim_data::{Manifest, ModelRecord, RunFolder, RunStatus, StoredRun, TickRows};
use sim_worlds::{MindKind, World, WorldText};

use crate::error::Error;
use crate::minds::models::{Models, continue_usage};
use crate::past_run::history::{History, MindUse};
use crate::past_run::open::leg_world;
use crate::run_spec::RunSpec;
use crate::simulation::Simulation;
use crate::summary::run_summary::RunSummary;
use crate::watcher::Watcher;

/// A stopped run, locked against other processes, and the settings to continue it with.
pub struct Resume {
    run: StoredRun,
    /// The world to continue with. It starts as the run's `world.toml`.
    pub world: WorldText,
    /// The tick to stop at, if not the one that the run was asked for.
    pub ticks: Option<u32>,
    pub threads: Option<usize>,
    pub checkpoint_every: Option<NonZeroU32>,
    /// Whether another world or model is recorded as a new leg, rather than refused.
    pub allow_changes: bool,
    /// Whether an extension has the world's whole budget for itself. That counts as a change, since
    /// by default a run never spends more than a new one of its length would.
    pub has_own_budget: bool,
    /// Whether the run is complete and its last sample is intact, so that nothing needs to be
    /// written.
    is_finished: bool,
}

impl Resume {
    /// Locks the run. Fails if any of its inputs or parts is damaged, apart from the last sample.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let run = StoredRun::open_to_write(path)?;
        let (last_sample, damage): (Vec<_>, Vec<_>) =
            run.damaged_files().into_iter().partition(sim_data::Error::concerns_last_sample);
        if let Some(damage) = damage.first() {
            return Err(Error::Usage(format!(
                "{damage}; restore it from a copy, or repeat the run from its world.toml and seed"
            )));
        }
        let manifest = run.manifest();
        let mut world_path = run.world_path();
        if !world_path.exists() {
            world_path = run.input_path(&manifest.last_leg().world);
        }
        let world = WorldText::read_stored(&world_path, path, manifest.is_first_format())?;
        let is_finished = manifest.status == RunStatus::Complete && last_sample.is_empty();

        let checkpoint_every = manifest.checkpoint_every;
        Ok(Self {
            run,
            world,
            ticks: None,
            threads: None,
            checkpoint_every,
            allow_changes: false,
            has_own_budget: false,
            is_finished,
        })
    }

    /// Loads the models and continues the run. A run that is complete, and is asked for no more
    /// ticks, is left as it is.
    pub fn run(self, watcher: Arc<dyn Watcher>) -> Result<RunSummary, Error> {
        continue_usage(self.run.manifest());
        let load = |spec: &RunSpec| match spec.needed_models(watcher.clone()) {
            Err(Error::Model(error @ sim_llm::Error::Reference { .. })) => {
                Err(Error::Usage(format!("{error}; if it has moved, name it with --model")))
            }
            loaded => loaded,
        };
        self.load_and_run(load, watcher.as_ref())
    }

    /// Continues the run with the caller's own models.
    pub fn run_with(self, models: Models, watcher: &dyn Watcher) -> Result<RunSummary, Error> {
        self.load_and_run(|_| Ok(models), watcher)
    }

    fn load_and_run(
        self,
        load: impl FnOnce(&RunSpec) -> Result<Models, Error>,
        watcher: &dyn Watcher,
    ) -> Result<RunSummary, Error> {
        let (mut spec, is_edited) = self.spec()?;
        let run = &self.run;
        let mut manifest = self.run.manifest().clone();
        let leg = manifest.last_leg().clone();
        spec.inherit_from(run, &leg)?;
        let has_ticks_left = spec.ticks > manifest.tick;
        let models = if has_ticks_left {
            spec.check_external_mind().and_then(|()| load(&spec))?
        } else {
            Vec::new()
        };
        let changed = spec.other_model(&models, &leg).map(|(mind, group)| {
            (mind.model.clone(), group.cloned(), leg.model_of(group).map(ModelRecord::identity))
        });
        let is_same_model = changed.is_none();
        let has_had_models = leg.budget_until > 0 || manifest.tick > 0;
        if let Some((model, group, old)) =
            changed.filter(|_| has_had_models && has_ticks_left && !self.allow_changes)
        {
            return Err(Error::Usage(format!(
                "{model} is not the model that the run has used{}; name that one with {}, or add \
                 --allow-changes",
                old.map(|old| format!(" ({old})")).unwrap_or_default(),
                group.map_or("--model".into(), |group| format!("--set minds.{group}.model=...")),
            )));
        }
        spec.pool.install(|| {
            let began = Instant::now();
            let last_world = Some(&spec.world).filter(|_| !is_edited);
            let (mut simulation, opening) =
                catch_up(&self.run, last_world, &mut manifest, watcher)?;
            if self.is_finished && !has_ticks_left {
                self.run.stray_file_warnings().iter().for_each(|stray| tracing::warn!("{stray}"));
                let out = self.run.path();
                let elapsed = began.elapsed();
                return Ok(simulation.counters.summary(&spec.world, &manifest, out, elapsed));
            }
            let is_change = has_ticks_left && (is_edited || !is_same_model);
            let inputs =
                spec.begin_leg_if_needed(&mut simulation, &manifest, &models, is_change)?;
            let is_extension = spec.ticks > manifest.ticks && has_had_models;
            let allowed = manifest.budget.filter(|_| !is_change);
            spec.update_manifest(&mut manifest, inputs.as_ref().map_or(&leg, |inputs| &inputs.leg));
            if is_extension && allowed.is_some() && allowed == manifest.budget {
                tracing::warn!(
                    "a new run of this length would have the same budget, so the model has only the \
                     tokens that are left for audits and speech; for more, give --budget and --allow-changes"
                );
            }
            let folder = RunFolder::reopen(self.run, manifest, inputs)?;
            folder.stray_file_warnings().iter().for_each(|stray| tracing::warn!("{stray}"));
            // The world is saved again because it may name the model's new path.
            folder.save_world(&spec.packed_world()?.text)?;
            spec.run_to_end(simulation, opening, folder, models, watcher, began)
        })
    }

    /// Returns the spec to continue with, and whether its world or budget differs from the run's.
    /// Fails if that change is not allowed.
    fn spec(&self) -> Result<(RunSpec, bool), Error> {
        let manifest @ &Manifest { seed, tick, .. } = self.run.manifest();
        let text = leg_world(&self.run, manifest.last_leg())?;
        let mut spec = RunSpec::new(self.world.clone(), seed, self.threads)?;
        spec.continue_from(&text, manifest, self.ticks, self.checkpoint_every)?;
        let is_edited = !self.world.is_equivalent_to(&text);
        let has_ticks_left = spec.ticks > tick;
        let has_new_budget = self.has_own_budget
            && has_ticks_left
            && spec.world.has_mind(MindKind::Hybrid)
            && (1..spec.ticks).contains(&self.run.manifest().last_leg().budget_until);
        let refusal = if has_new_budget && !self.allow_changes {
            "a --budget for the extension adds to what the run has spent; to have that recorded, add \
             --allow-changes"
                .into()
        } else if is_edited && !self.allow_changes {
            format!(
                "the world is not the one that the run has used, which is kept as {}; to go on \
                 with the changes and have them recorded, add --allow-changes",
                text.origin()
            )
        } else if spec.ticks < tick || (spec.ticks == tick && is_edited) {
            format!("the run is at tick {tick} already; give a later tick with --ticks")
        } else {
            return Ok((spec, is_edited || has_new_budget));
        };
        Err(Error::Usage(refusal))
    }
}

/// Returns the state at the manifest's tick, and the rows of tick 0 if the tables lack them. A
/// snapshot that cannot be used gets a warning, and is dropped from `manifest`.
fn catch_up(
    run: &StoredRun,
    last_world: Option<&Arc<World>>,
    manifest: &mut Manifest,
    watcher: &dyn Watcher,
) -> Result<(Simulation, Option<TickRows>), Error> {
    let (mut history, opening) =
        History::from_last_readable(run, last_world, MindUse::Follow, &mut manifest.snapshots)?;
    history.step_to(manifest.tick, watcher)?;
    history.begin_due_legs()?;
    Ok((history.simulation, opening.filter(|_| !manifest.has_begun())))
}
