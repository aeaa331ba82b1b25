//! Experiments: arms of one world, run with the same dice, and compared seed by seed. The folder
//! holds all that a run needs, so any process on any machine can do one.

pub(crate) mod config;
mod design;
mod distillation;
pub(crate) mod findings;
mod job_pool;
mod page;
mod run_finding;
mod stored_design;
mod validation;

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use sim_agents::Students;
use sim_data::{ExperimentFolder, INPUTS, ModelRecord, StoredRun};
use sim_runner::{Error, Resume, RunSpec, RunSummary, Stage, Watcher};
use sim_worlds::{World, WorldText};

use self::config::ExperimentText;
use self::design::{Design, Task};
use self::job_pool::JobPool;

pub(crate) use self::findings::ExperimentFindings;

/// An experiment that is ready to run. No other process can run it meanwhile.
pub struct Experiment {
    folder: ExperimentFolder,
    design: Design,
    shared: RunSpec,
    arms: Vec<RunSpec>,
}

/// How the runs use the machine. None of it changes a row.
#[derive(Clone, Copy, Default)]
pub struct ExperimentResources {
    /// The most runs at once.
    pub jobs: Option<usize>,
    /// For each run.
    pub threads: Option<usize>,
    pub checkpoint_every: Option<NonZeroU32>,
}

/// What is left to do.
#[derive(Serialize)]
pub struct PreparedExperiment {
    pub out: String,
    pub populace: &'static str,
    pub runs: Vec<PendingRun>,
}

#[derive(Serialize)]
pub struct PendingRun {
    /// Its folder within the experiment's, and that of the warm-up which it goes on from.
    pub run: String,
    pub needs: Option<String>,
    /// The servers that a flag named for it, which `--only` must be given again to send them a key.
    pub model: Option<String>,
}

impl Experiment {
    /// Checks it, teaches its student and writes its folder. One that `out` has already goes on, if its
    /// runs still count. `settings` are each an arm's name, a key and a value.
    pub fn prepare(
        text: ExperimentText,
        settings: &[[String; 3]],
        out: &Path,
        threads: Option<usize>,
        watcher: &Arc<dyn Watcher>,
    ) -> Result<Self, Error> {
        let source = text.text().to_owned();
        let (mut design, shared, arms) = validation::validate(text, settings, threads)?;
        let old =
            ExperimentFolder::is_experiment(out).then(|| Design::read_whole(out)).transpose()?;
        design.identify((&shared, &arms), old.as_ref().map_or(&[], |it| &it.models), watcher)?;
        let folder = ExperimentFolder::claim(out)?;
        if let Some(old) = old {
            design.follow(&old, out)?;
            if !old.seeds().all(|seed| design.seeds().contains(&seed)) {
                let (first, last) = (old.first_seed, old.seeds().end - 1);
                design.warnings.push(format!("this folder had the seeds {first} to {last}, and some of those are now left out"));
            }
            design.teaching = old.teaching;
        } else if let Some(budget) = design.teaching.as_ref().map(|it| it.budget) {
            design.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            design.teaching =
                Some(distillation::teach(&folder, &design, budget, (&shared, &arms), watcher)?);
        }
        for (arm, spec) in [(None, &shared)].into_iter().chain((0..).map(Some).zip(&arms)) {
            let packed = spec.packed_world()?;
            for (name, bytes) in
                packed.files.iter().filter(|it| !out.join(INPUTS).join(&it.0).exists())
            {
                folder.save(INPUTS, name, bytes)?;
            }
            folder.save(
                ExperimentFolder::WORLDS,
                &design.world_file(arm),
                packed.text.as_bytes(),
            )?;
        }
        folder.save("", ExperimentFolder::SOURCE, source.as_bytes())?;
        folder.save_design(&design.clone().into())?;
        Ok(Self { folder, design, shared, arms })
    }

    /// One that was prepared before. A `model` takes the place of the shared world's.
    pub fn open(
        path: &Path,
        model: Option<&str>,
        watcher: &Arc<dyn Watcher>,
    ) -> Result<Self, Error> {
        let old = Design::read_whole(path)?;
        let (folder, shared) =
            (ExperimentFolder::claim(path)?, stored_spec(path, &old, None, model)?);
        let arms = (0..old.arms.len()).map(|arm| stored_spec(path, &old, Some(arm), model));
        let (arms, mut design) = (arms.collect::<Result<Vec<_>, _>>()?, old.clone());
        design.identify((&shared, &arms), &old.models, watcher)?;
        design.follow(&old, path)?;
        Ok(Self { folder, design, shared, arms })
    }

    /// The warm-ups come first.
    pub fn pending(&self) -> PreparedExperiment {
        let design = &self.design;
        let named = |spec: &RunSpec| {
            Some(&spec.world.mind)
                .filter(|it| it.is_named && sim_llm::is_server(&it.model))
                .map(|it| it.model.clone())
        };
        let pending = |task: Task| PendingRun {
            model: named(task.arm.map_or(&self.shared, |arm| &self.arms[arm])),
            run: design.place(task),
            needs: design.needs(task).map(|it| design.place(it)),
        };
        PreparedExperiment {
            out: self.folder.path().display().to_string(),
            populace: sim_data::VERSION,
            runs: self.left().into_iter().flatten().map(pending).collect(),
        }
    }

    /// Does every run that is not complete. One that fails is recorded, and the others go on.
    pub fn run(
        self,
        resources: ExperimentResources,
        watcher: Arc<dyn Watcher>,
    ) -> Result<ExperimentFindings, Error> {
        let (path, design, phases) = (self.folder.path(), &self.design, self.left());
        let (count, students) =
            (phases.iter().map(Vec::len).sum::<usize>(), students(path, design)?);
        let unit = if phases[0].is_empty() { "run" } else { "warm-up or run" };
        watcher.started(Stage { unit, ..Stage::new("running", 0, count as u32) });
        let mut job_pool = JobPool::new(watcher);
        for mut tasks in phases {
            tasks.retain(|&task| design.needs(task).is_none_or(|it| design.is_done(path, it)));
            let most =
                resources.jobs.unwrap_or(sim_runner::core_count() / resources.threads.unwrap_or(1));
            let most = most.min(tasks.len()).max(1);
            let threads = resources.threads.or(Some((sim_runner::core_count() / most).max(1)));
            job_pool.work(&tasks, most, |&task, job_watcher| {
                let spec = task.arm.map_or(&self.shared, |arm| &self.arms[arm]);
                // The cause is kept in the folder, and is read from there.
                let _ = perform(
                    path,
                    design,
                    task,
                    (spec, &students),
                    ExperimentResources { threads, ..resources },
                    job_watcher,
                );
            });
        }
        self.collect()
    }

    /// Does one run of the experiment at `path`, which other processes may be working on too.
    pub fn run_one(
        path: &Path,
        run: &str,
        model: Option<&str>,
        resources: ExperimentResources,
        watcher: Arc<dyn Watcher>,
    ) -> Result<RunSummary, Error> {
        let design = Design::read(path)?;
        let task = design
            .warm_ups()
            .chain(design.runs())
            .find(|&it| design.place(it) == run.trim_end_matches('/'));
        let task = task.ok_or_else(|| {
            Error::Usage(format!("the experiment has no run `{run}`; --prepare lists them"))
        })?;
        if let Some(warm_up) = design.needs(task).filter(|&it| !design.is_done(path, it))
            && StoredRun::open_unlocked(&path.join(design.place(task))).is_err()
        {
            return Err(Error::Usage(format!(
                "this run goes on from {}, so do that first",
                design.place(warm_up)
            )));
        }
        let (spec, students) =
            (stored_spec(path, &design, task.arm, model)?, students(path, &design)?);
        perform(path, &design, task, (&spec, &students), resources, watcher)
    }

    /// Writes the table and the report, of the runs as they stand.
    pub fn collect(self) -> Result<ExperimentFindings, Error> {
        let findings = ExperimentFindings::of(self.folder.path(), &self.design);
        findings.save(&self.folder).map(|()| findings)
    }

    /// It replaces no file but an earlier report.
    pub fn report(path: &Path, out: &Path) -> Result<(), Error> {
        sim_report::check_report_destination(out)?;
        sim_report::save_report(out, &page::html(&ExperimentFindings::read(path)?))
    }

    /// The warm-ups that a run still needs, and then the runs.
    fn left(&self) -> [Vec<Task>; 2] {
        let (design, is_left) =
            (&self.design, |task: &Task| !self.design.is_done(self.folder.path(), *task));
        let runs: Vec<Task> = design.runs().filter(is_left).collect();
        let is_needed = |it: &Task| runs.binary_search_by_key(&it.seed, |run| run.seed).is_ok();
        [design.warm_ups().filter(is_needed).filter(is_left).collect(), runs]
    }
}

type SharedStudents = Option<Students>;

fn students(folder: &Path, design: &Design) -> Result<SharedStudents, Error> {
    design.teaching.as_ref().map(|_| sim_runner::read_students(folder)).transpose()
}

fn stored_spec(
    folder: &Path,
    design: &Design,
    arm: Option<usize>,
    model: Option<&str>,
) -> Result<RunSpec, Error> {
    let file = |arm| folder.join(ExperimentFolder::WORLDS).join(design.world_file(arm));
    let (mut source, fingerprint) = (
        WorldText::read_kept(&file(arm), folder)?,
        arm.map_or(&design.shared, |at| &design.arms[at].fingerprint),
    );
    if source.fingerprint().as_ref() != Some(fingerprint) {
        let file = file(arm);
        return Err(Error::Usage(format!(
            "{} has been changed; edit the experiment's own file, and run that",
            file.display()
        )));
    }
    if let Some(model) = model {
        let [own, shared] =
            [World::load(&source)?, World::load(&WorldText::read_kept(&file(None), folder)?)?];
        if own.mind.model == shared.mind.model || own.mind.model == model {
            source.set_text("mind.model", model)?;
        }
    }
    RunSpec::new(source, 0, Some(1))
}

/// Starts a run, or resumes it, and keeps the cause of a failure beside it.
fn perform(
    folder: &Path,
    design: &Design,
    task: Task,
    (spec, students): (&RunSpec, &SharedStudents),
    ExperimentResources { threads, checkpoint_every, .. }: ExperimentResources,
    watcher: Arc<dyn Watcher>,
) -> Result<RunSummary, Error> {
    let (out, error_file) = (folder.join(design.place(task)), design.error_file(folder, task));
    let _ = std::fs::remove_file(&error_file);
    let work = || {
        let (seed, ticks, pool) =
            (task.seed, design.last_tick(task), Arc::new(sim_runner::thread_pool(threads)?));
        let students = students.clone().filter(|_| spec.world.minds().any(validation::is_taught));
        let recorded_models = design.models.clone();
        let spec = RunSpec {
            seed,
            ticks,
            pool,
            checkpoint_every,
            students,
            recorded_models,
            ..spec.clone()
        };
        let models = spec.needed_models(watcher.clone())?;
        if !models.iter().flatten().map(|it| &it.info().sha256).eq(design.models_of(task)) {
            return Err(Error::Usage(format!(
                "the model is not the one that the experiment began with: {}",
                ModelRecord::names(&design.models)
            )));
        }
        match (Resume::open(&out), design.needs(task)) {
            (Ok(mut resume), _) => {
                (resume.threads, resume.checkpoint_every) = (threads, checkpoint_every);
                resume.run_with(models, watcher.as_ref())
            }
            (Err(error), _) if out.join("manifest.json").exists() => Err(error),
            (_, Some(warm_up)) => {
                let parent = StoredRun::open_unlocked(&folder.join(design.place(warm_up)))?;
                spec.fork(&parent, design.warm_up, true, &out, models, watcher.as_ref())
            }
            (_, None) => spec.run_with(&out, models, watcher.as_ref()),
        }
    };
    work().inspect_err(|error| {
        // One that is locked is under way in another process.
        use sim_data::Error::{Later, Locked};
        if !error.is_interruption() && !matches!(error, Error::Data(Locked(_) | Later { .. })) {
            let kept = std::fs::create_dir_all(out.parent().unwrap_or(folder))
                .and_then(|()| std::fs::write(&error_file, format!("{error}\n")));
            if kept.is_err() {
                tracing::warn!("{} failed: {error}", out.display());
            }
        }
    })
}
