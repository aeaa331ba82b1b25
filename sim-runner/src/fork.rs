//! Forks a run at a tick. The fork gets copies of the parent's files up to the last snapshot by
//! then, and runs the remaining shared ticks again.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use sim_data::{Leg, Manifest, ParentRecord, RunFolder, RunStatus, StoredRun};
use sim_worlds::{MindKind, WorldText};

use crate::error::Error;
use crate::minds::models::Models;
use crate::past_run::history::{History, MindUse, snapshots_until};
use crate::past_run::open::{check_tick, leg_world, open_unverified};
use crate::run::save_snapshot;
use crate::run_spec::RunSpec;
use crate::simulation::Simulation;
use crate::summary::run_summary::RunSummary;
use crate::watcher::Watcher;

/// A stored run, which may still be running, and the settings for a fork of it.
pub struct Fork {
    parent: StoredRun,
    at: u32,
    /// The fork's world. It starts as the world in which the parent ran its next tick.
    pub world: WorldText,
    /// The tick to stop at, if not the parent's.
    pub ticks: Option<u32>,
    pub threads: Option<usize>,
    pub checkpoint_every: Option<NonZeroU32>,
    /// Whether the world's budget is for the fork's own ticks, even if nothing else changes.
    pub has_own_budget: bool,
}

impl Fork {
    /// Opens the parent. The fork will share its ticks up to and including `at`.
    pub fn open(parent: &Path, at: u32) -> Result<Self, Error> {
        let parent = open_unverified(parent)?;
        check_tick(&parent, at)?;
        let world = leg_world(&parent, leg_after(parent.manifest(), at))?;
        let checkpoint_every = parent.manifest().checkpoint_every;
        Ok(Self {
            parent,
            at,
            world,
            ticks: None,
            threads: None,
            checkpoint_every,
            has_own_budget: false,
        })
    }

    /// Runs the fork into the folder `out`, which must be new or empty.
    pub fn run(self, out: &Path, watcher: Arc<dyn Watcher>) -> Result<RunSummary, Error> {
        let parent = &self.parent;
        let manifest = parent.manifest();
        let at = self.at;
        let leg = leg_after(manifest, at);
        let text = leg_world(parent, leg)?;
        let mut spec = RunSpec::new(self.world.clone(), manifest.seed, self.threads)?;
        let old = spec.continue_from(&text, manifest, self.ticks, self.checkpoint_every)?;
        let is_edited = !self.world.is_equivalent_to(&text) || self.has_own_budget;
        if spec.ticks < at || (spec.ticks == at && is_edited) {
            return Err(Error::Usage(format!(
                "the fork starts after tick {at}; give a later tick to stop at with --ticks"
            )));
        }
        if resolved(out).starts_with(resolved(parent.path())) {
            return Err(Error::Usage(
                "a fork cannot be inside its parent; choose another --out".into(),
            ));
        }
        RunFolder::check(out)?;
        spec.inherit_from(parent, leg)?;
        let models = if spec.ticks > at {
            spec.check_external_mind().and_then(|()| spec.needed_models(watcher.clone()))?
        } else {
            Vec::new()
        };
        let other = spec
            .other_model(&models, leg)
            .filter(|_| spec.ticks > at)
            .map(|(mind, _)| mind.model.clone());
        if let Some(model) = other.as_ref().filter(|_| leg.budget_until > 0 && !is_edited) {
            tracing::warn!("{model} is another model than the parent's, and the fork records that");
        }
        if let Some(later) =
            manifest.legs.iter().find(|leg| leg.after > at && leg.after < spec.ticks)
        {
            tracing::warn!(
                "the parent's world or model changed after tick {}, and the fork's does not",
                later.after
            );
        }
        if let Some(version) = manifest.other_version_at(at + 1).filter(|_| at < manifest.tick) {
            tracing::warn!(
                "populace {version} ran the parent after tick {at}, so some of the fork's difference \
                 from it may be the versions'; to avoid that, compare with a fork that changes nothing"
            );
        }
        let is_change = is_edited || other.is_some();
        if is_change && spec.world.has_mind(MindKind::Hybrid) && old.has_mind(MindKind::Hybrid) {
            tracing::warn!(
                "under `hybrid` a change also moves who is audited and what the student learns, so some \
                 of the fork's difference from its parent is noise; `populace experiment` has none of that"
            );
        }
        spec.fork(parent, at, is_change, out, models, watcher.as_ref())
    }
}

/// Returns the leg that runs the tick after `tick`.
fn leg_after(manifest: &Manifest, tick: u32) -> &Leg {
    manifest.legs.iter().rfind(|leg| leg.after <= tick).unwrap_or(manifest.last_leg())
}

/// Makes a path absolute, and follows the links in the part of it that exists.
fn resolved(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or(path.into());
    let real =
        |start: &Path| Some(start.canonicalize().ok()?.join(whole.strip_prefix(start).ok()?));
    whole.ancestors().find_map(real).unwrap_or(path.into())
}

impl RunSpec {
    /// Runs a fork from the end of the `parent`'s tick `at`. `is_change` says that this spec's
    /// world or model is not the parent's, so the fork begins a new leg.
    pub fn fork(
        &self,
        parent: &StoredRun,
        at: u32,
        is_change: bool,
        out: &Path,
        models: Models,
        watcher: &dyn Watcher,
    ) -> Result<RunSummary, Error> {
        self.pool.install(|| {
            let began = Instant::now();
            let start = || {
                let (mut simulation, mut folder) = catch_up(parent, at, out, watcher)?;
                let has_lost_minds = simulation.minds_lost_at.is_some();
                let inputs = self.begin_leg_if_needed(
                    &mut simulation,
                    folder.manifest(),
                    &models,
                    is_change,
                )?;
                if has_lost_minds {
                    // The students may be from a later snapshot of the parent, which is not copied.
                    save_snapshot(&simulation, &mut folder)?;
                }
                let leg = inputs
                    .as_ref()
                    .map_or(folder.manifest().last_leg(), |inputs| &inputs.leg)
                    .clone();
                let name = resolved(parent.path())
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into();
                let update = |manifest: &mut Manifest| {
                    manifest.parent =
                        Some(ParentRecord { name, tick: at, digest: manifest.digest });
                    self.update_manifest(manifest, &leg);
                };
                folder.save_world(&self.packed_world()?.text)?;
                Ok::<_, Error>((simulation, folder.commit_fork(update, inputs)?))
            };
            let (simulation, folder) = start()?;
            self.run_to_end(simulation, None, folder, models, watcher, began)
        })
    }
}

/// Returns the state at the end of tick `at`, and a folder with the rows up to then.
fn catch_up(
    parent: &StoredRun,
    at: u32,
    out: &Path,
    watcher: &dyn Watcher,
) -> Result<(Simulation, RunFolder), Error> {
    let mut snapshots = snapshots_until(parent, at);
    let (mut history, opening) =
        History::from_last_readable(parent, None, MindUse::Follow, &mut snapshots)?;
    let mut manifest = Manifest {
        status: RunStatus::Running,
        error: None,
        tick: history.tick(),
        model_tokens: history.simulation.counters.tokens,
        digest: history.simulation.digest,
        servers: Default::default(),
        warnings: Vec::new(),
        snapshots: snapshots.pop().into_iter().collect(),
        ..parent.manifest().clone()
    };
    manifest.legs.retain(|leg| leg.after <= at);
    let mut folder = RunFolder::begin_fork(out, parent, manifest)?;
    opening.map_or(Ok(()), |rows| folder.add_tick(rows))?;
    history.step_to_with(at, watcher, |rows| Ok(folder.add_tick(rows)?))?;
    history.begin_due_legs()?;
    Ok((history.simulation, folder))
}
