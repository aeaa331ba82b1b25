//! Does one run or warm-up of an experiment, from what the experiment's folder holds.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;

use sim_agents::Students;
use sim_data::{ExperimentFolder, ModelRecord, StoredRun};
use sim_runner::{Error, Resume, RunSpec, RunSummary, Watcher};
use sim_worlds::{World, WorldText};

use super::design::{ExperimentDesign, ExperimentTask};
use super::validation::needs_teaching;

/// Says how an experiment's runs use the machine. None of these settings changes a row.
#[derive(Clone, Copy, Default)]
pub struct ExperimentResources {
    /// At most this many runs go at once.
    pub jobs: Option<usize>,
    /// Each run uses this many threads.
    pub threads: Option<usize>,
    pub checkpoint_every: Option<NonZeroU32>,
}

/// The students and calibration panels that all the runs share, if any arm needs them.
pub(super) type SharedStudents = Option<Students>;

pub(super) fn read_students(
    folder: &Path,
    design: &ExperimentDesign,
) -> Result<SharedStudents, Error> {
    design.teaching.as_ref().map(|_| sim_runner::read_students(folder)).transpose()
}

/// Loads the spec of an arm, or of the shared world, from the experiment's folder. A `model`
/// replaces the world's own if that is the shared world's model or has the same name.
pub(super) fn stored_spec(
    folder: &Path,
    design: &ExperimentDesign,
    arm: Option<usize>,
    model: Option<&str>,
) -> Result<RunSpec, Error> {
    let file = |arm| folder.join(ExperimentFolder::WORLDS).join(design.world_file(arm));
    let mut source = WorldText::read_stored(&file(arm), folder, design.is_first_format)?;
    let fingerprint = arm.map_or(&design.shared, |arm| &design.arms[arm].fingerprint);
    if source.fingerprint().as_ref() != Some(fingerprint) {
        let file = file(arm);
        return Err(Error::Usage(format!(
            "{} has been changed; edit the experiment's own file, and run that",
            file.display()
        )));
    }
    if let Some(model) = model {
        let own = World::load(&source)?;
        let shared =
            World::load(&WorldText::read_stored(&file(None), folder, design.is_first_format)?)?;
        if own.mind.model == shared.mind.model || own.mind.model == model {
            source.set_text("mind.model", model)?;
        }
    }
    RunSpec::new(source, 0, Some(1))
}

/// Starts or resumes a run. If it fails, the cause is saved in a file beside the run's folder.
pub(super) fn run_task(
    experiment: &ExperimentFolder,
    design: &ExperimentDesign,
    task: ExperimentTask,
    spec: &RunSpec,
    students: &SharedStudents,
    ExperimentResources { threads, checkpoint_every, .. }: ExperimentResources,
    watcher: Arc<dyn Watcher>,
) -> Result<RunSummary, Error> {
    experiment.check_in_place()?;
    let folder = experiment.path();
    let out = folder.join(design.run_folder(task));
    let error_file = design.error_file(task);
    experiment.set_error(&error_file, None)?;
    let attempt = || {
        let spec = RunSpec {
            seed: task.seed,
            ticks: design.last_tick(task),
            pool: Arc::new(sim_runner::thread_pool(threads)?),
            checkpoint_every,
            students: students.clone().filter(|_| spec.world.minds().any(needs_teaching)),
            recorded_models: design.models.clone(),
            ..spec.clone()
        };
        let models = spec.needed_models(watcher.clone())?;
        if !models.iter().flatten().map(|model| &model.info().sha256).eq(design.models_of(task)) {
            return Err(Error::Usage(format!(
                "the model is not the one that the experiment began with: {}",
                ModelRecord::names(&design.models)
            )));
        }
        match (Resume::open(&out), design.warm_up_of(task)) {
            (Ok(mut resume), _) => {
                resume.threads = threads;
                resume.checkpoint_every = checkpoint_every;
                resume.run_with(models, watcher.as_ref())
            }
            (Err(error), _) if out.join("manifest.json").exists() => Err(error),
            (_, Some(warm_up)) => {
                let parent = StoredRun::open_unlocked(&folder.join(design.run_folder(warm_up)))?;
                spec.fork(&parent, design.warm_up, true, &out, models, watcher.as_ref())
            }
            (_, None) => spec.run_with(&out, models, watcher.as_ref()),
        }
    };
    attempt().inspect_err(|error| {
        // A locked run has not failed: another process is working on it.
        use sim_data::Error::{Later, Locked};
        let is_saved = match error {
            Error::Data(Locked(_)) => return,
            _ if error.is_interruption() || experiment.check_in_place().is_err() => return,
            Error::Data(Later { .. }) => false,
            _ => experiment.set_error(&error_file, Some(&error.to_string())).is_ok(),
        };
        if !is_saved {
            tracing::warn!("{} failed: {error}", out.display());
        }
    })
}
