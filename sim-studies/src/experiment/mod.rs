//! Runs an experiment: several arms of one world, run with the same random draws and compared seed
//! by seed. The experiment's folder holds all that a run needs, so any process on any machine can
//! do one.

pub(crate) mod config;
mod corrected_runs;
mod design;
mod distillation;
pub(crate) mod findings;
mod job_pool;
mod page;
pub(crate) mod preview;
mod run_finding;
pub(crate) mod running;
mod stored_design;
mod validation;

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use sim_data::{ExperimentFolder, INPUTS, StoredRun};
use sim_llm::ServerUsage;
use sim_runner::{Error, RunSpec, RunSummary, Stage, Watcher};

use self::config::{ArmSetting, ExperimentText};
use self::design::{ExperimentDesign, ExperimentTask};
use self::findings::ExperimentFindings;
use self::job_pool::JobPool;
use self::running::{ExperimentResources, read_students, run_task, stored_spec};

/// An experiment that is ready to run. While this exists, no other process can run the whole
/// experiment.
pub struct Experiment {
    folder: ExperimentFolder,
    design: ExperimentDesign,
    /// The spec of the world that the arms share, which runs the warm-ups.
    shared: RunSpec,
    arms: Vec<RunSpec>,
}

/// The runs that a prepared experiment still has to do.
#[derive(Serialize)]
pub struct PreparedExperiment {
    pub out: String,
    pub populace: &'static str,
    pub runs: Vec<PendingRun>,
}

/// A run or a warm-up that is not complete.
#[derive(Serialize)]
pub struct PendingRun {
    /// The run's folder, relative to the experiment's.
    pub run: String,
    /// The folder of the warm-up that the run continues from.
    pub needs: Option<String>,
    /// The servers that a flag named for this run. `--only` must be given them again before it
    /// sends them an API key.
    pub model: Option<String>,
}

impl Experiment {
    /// Returns whether `out` holds an experiment that populace 0.1 began, whose world must be read
    /// as it was then.
    pub fn has_first_format(out: &Path) -> bool {
        ExperimentDesign::read_checking_versions(out).is_ok_and(|old| old.is_first_format)
    }

    /// Validates an experiment, trains its student (a distilled model) and writes its folder. If
    /// `out` already holds the experiment, and its runs are still valid, then it is continued.
    pub fn prepare(
        text: ExperimentText,
        settings: &[ArmSetting],
        out: &Path,
        threads: Option<usize>,
        watcher: &Arc<dyn Watcher>,
    ) -> Result<Self, Error> {
        let source = text.text().to_owned();
        let old = ExperimentFolder::is_experiment(out)
            .then(|| ExperimentDesign::read_checking_versions(out))
            .transpose()?;
        let (mut design, shared, arms) = validation::validate(text, settings, threads)?;
        design.identify_models(
            &shared,
            &arms,
            old.as_ref().map_or(&[], |old| &old.models),
            watcher,
        )?;
        let folder = ExperimentFolder::claim(out)?;
        sim_llm::continue_usage(folder.teaching_tokens(), None);
        if let Some(old) = old {
            design.check_continues(&old, out)?;
            if !old.seeds().all(|seed| design.seeds().contains(&seed)) {
                let first = old.first_seed;
                let last = old.seeds().end - 1;
                design.warnings.push(format!(
                    "this folder had the seeds {first} to {last}, and some of those are now left out"
                ));
            }
            old.continue_usage(out, old.warm_ups().chain(old.runs()));
            design.teaching = old.teaching;
        } else if let Some(budget) = design.teaching.as_ref().map(|teaching| teaching.budget) {
            design.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            let before = ServerUsage::of_process().tokens();
            let taught = distillation::teach(&folder, &design, budget, &shared, &arms, watcher);
            let saved = folder.add_teaching_tokens(ServerUsage::of_process().tokens() - before);
            design.teaching = Some(taught?);
            saved?;
        }
        for (arm, spec) in [(None, &shared)].into_iter().chain((0..).map(Some).zip(&arms)) {
            let packed = spec.packed_world()?;
            for (name, bytes) in
                packed.files.iter().filter(|(name, _)| !out.join(INPUTS).join(name).exists())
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
        folder.check_in_place()?;
        Ok(Self { folder, design, shared, arms })
    }

    /// Opens an experiment that was prepared before. A `model` replaces the shared world's model.
    pub fn open(
        path: &Path,
        model: Option<&str>,
        watcher: &Arc<dyn Watcher>,
    ) -> Result<Self, Error> {
        let old = ExperimentDesign::read_checking_versions(path)?;
        let folder = ExperimentFolder::claim(path)?;
        let shared = stored_spec(path, &old, None, model)?;
        let arms = (0..old.arms.len()).map(|arm| stored_spec(path, &old, Some(arm), model));
        let arms = arms.collect::<Result<Vec<_>, _>>()?;
        let mut design = old.clone();
        design.identify_models(&shared, &arms, &old.models, watcher)?;
        design.check_continues(&old, path)?;
        sim_llm::continue_usage(folder.teaching_tokens(), None);
        old.continue_usage(path, old.warm_ups().chain(old.runs()));
        Ok(Self { folder, design, shared, arms })
    }

    /// Lists what is left to run, with the warm-ups first.
    pub fn pending(&self) -> PreparedExperiment {
        let design = &self.design;
        let named_servers = |spec: &RunSpec| {
            Some(&spec.world.mind)
                .filter(|mind| mind.is_model_from_flag && sim_llm::is_server(&mind.model))
                .map(|mind| mind.model.clone())
        };
        let pending = |task: ExperimentTask| PendingRun {
            model: named_servers(task.arm.map_or(&self.shared, |arm| &self.arms[arm])),
            run: design.run_folder(task),
            needs: design.warm_up_of(task).map(|warm_up| design.run_folder(warm_up)),
        };
        PreparedExperiment {
            out: self.folder.path().display().to_string(),
            populace: sim_data::VERSION,
            runs: self.remaining_tasks().into_iter().flatten().map(pending).collect(),
        }
    }

    /// Does every run that is not complete. If a run fails, its error is recorded and the others go
    /// on.
    pub fn run(
        self,
        resources: ExperimentResources,
        watcher: Arc<dyn Watcher>,
    ) -> Result<ExperimentFindings, Error> {
        let path = self.folder.path();
        let design = &self.design;
        let phases = self.remaining_tasks();
        let count = phases.iter().map(Vec::len).sum::<usize>();
        let students = read_students(path, design)?;
        let unit = if phases[0].is_empty() { "run" } else { "warm-up or run" };
        watcher.started(Stage { unit, ..Stage::new("running", 0, count as u32) });
        let mut pool = JobPool::new(watcher.clone());
        for mut tasks in phases {
            tasks.retain(|&task| {
                design.warm_up_of(task).is_none_or(|warm_up| design.is_done(path, warm_up))
            });
            let max_jobs =
                resources.jobs.unwrap_or(sim_runner::core_count() / resources.threads.unwrap_or(1));
            let max_jobs = max_jobs.min(tasks.len()).max(1);
            let threads = resources.threads.or(Some((sim_runner::core_count() / max_jobs).max(1)));
            pool.run_all(&tasks, max_jobs, |&task, job_watcher| {
                let spec = task.arm.map_or(&self.shared, |arm| &self.arms[arm]);
                // A failure's cause is saved in the folder, and the findings read it from there.
                let _ = run_task(
                    &self.folder,
                    design,
                    task,
                    spec,
                    &students,
                    ExperimentResources { threads, ..resources },
                    job_watcher,
                );
            });
        }
        self.collect(watcher.as_ref())
    }

    /// Does one run of the experiment at `path`, which other processes may be working on too.
    pub fn run_one(
        path: &Path,
        run: &str,
        model: Option<&str>,
        resources: ExperimentResources,
        watcher: Arc<dyn Watcher>,
    ) -> Result<RunSummary, Error> {
        let folder = ExperimentFolder::shared(path)?;
        let design = ExperimentDesign::read(path)?;
        let task = design
            .warm_ups()
            .chain(design.runs())
            .find(|&task| design.run_folder(task) == run.trim_end_matches('/'));
        let task = task.ok_or_else(|| {
            Error::Usage(format!("the experiment has no run `{run}`; --prepare lists them"))
        })?;
        if let Some(warm_up) =
            design.warm_up_of(task).filter(|&warm_up| !design.is_done(path, warm_up))
            && StoredRun::open_unlocked(&path.join(design.run_folder(task))).is_err()
        {
            return Err(Error::Usage(format!(
                "this run goes on from {}, so do that first",
                design.run_folder(warm_up)
            )));
        }
        let spec = stored_spec(path, &design, task.arm, model)?;
        let students = read_students(path, &design)?;
        design.continue_usage(path, [task].into_iter());
        run_task(&folder, &design, task, &spec, &students, resources, watcher)
    }

    /// Writes the table of outcomes and the report, from the runs as they stand.
    pub fn collect(self, watcher: &dyn Watcher) -> Result<ExperimentFindings, Error> {
        let runs = ExperimentFindings::read_runs(self.folder.path(), &self.design);
        self.folder.check_in_place()?;
        // The results are saved even if their bias cannot be measured.
        let corrected = corrected_runs::update(&self.folder, &self.design, &runs, watcher);
        let mut findings = ExperimentFindings::compute(self.folder.path(), &self.design, runs);
        if let Err(error) = corrected {
            findings.warnings.push(format!(
                "the students' bias was not measured: {error}; --collect tries again"
            ));
        }
        findings.save_outcomes(&self.folder)?;
        self.folder.save("", "report.html", page::html(&findings).as_bytes())?;
        Ok(findings)
    }

    /// Writes the report of the experiment at `path` to `out`. It replaces no file except an
    /// earlier report.
    pub fn report(path: &Path, out: &Path) -> Result<(), Error> {
        sim_report::check_report_destination(out)?;
        sim_report::save_report(out, &page::html(&ExperimentFindings::read(path)?))
    }

    /// Returns the warm-ups that unfinished runs still need, and then those runs.
    fn remaining_tasks(&self) -> [Vec<ExperimentTask>; 2] {
        let design = &self.design;
        let is_left = |task: &ExperimentTask| !self.design.is_done(self.folder.path(), *task);
        let runs: Vec<ExperimentTask> = design.runs().filter(is_left).collect();
        let is_needed = |warm_up: &ExperimentTask| {
            runs.binary_search_by_key(&warm_up.seed, |run| run.seed).is_ok()
        };
        [design.warm_ups().filter(is_needed).filter(is_left).collect(), runs]
    }
}
