//! Describes what an experiment is to run, and where in its folder each run goes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sim_data::{ExperimentFolder, ModelRecord, RunStatus, StoredRun};
use sim_runner::{Error, RunSpec, Watcher};
use sim_worlds::MindKind;

use super::config::{Arm, OutcomeMeasure};

/// An experiment may have at most this many runs, over all its arms.
pub(super) const MAX_RUNS: u64 = 100_000;

/// Everything that defines an experiment, apart from its worlds' files and its students.
#[derive(Clone)]
pub(super) struct ExperimentDesign {
    /// The version of populace that prepared the experiment.
    pub(super) populace: String,
    /// Whether populace 0.1 began the experiment, whose runs then all have its format.
    pub(super) is_first_format: bool,
    pub(super) name: String,
    pub(super) warm_up: u32,
    pub(super) ticks: u32,
    pub(super) first_seed: u64,
    pub(super) seeds: u32,
    /// The fingerprint of the world that the arms share.
    pub(super) shared: String,
    pub(super) arms: Vec<PlannedArm>,
    /// The checksum of each mind's model in the warm-up.
    pub(super) warm_up_models: Vec<String>,
    /// Every model that any run uses.
    pub(super) models: Vec<ModelRecord>,
    pub(super) outcomes: Vec<OutcomeMeasure>,
    /// The record of training, if any arm has a student or a calibration panel.
    pub(super) teaching: Option<TeachingRecord>,
    pub(super) warnings: Vec<String>,
}

/// An arm, with what identifies its world and its models.
#[derive(Clone)]
pub(super) struct PlannedArm {
    pub(super) arm: Arm,
    /// The fingerprint of the arm's world.
    pub(super) fingerprint: String,
    /// The checksum of each mind's model.
    pub(super) models: Vec<String>,
}

/// A record of how the models were consulted before the runs.
#[derive(Clone)]
pub(super) struct TeachingRecord {
    /// The tokens that each model may use, or `None` if there are only panels and no students.
    pub(super) budget: Option<u64>,
    /// The number of students of each question. A seed has the one whose number is its remainder.
    pub(super) replicates: usize,
    pub(super) tokens: u64,
    /// The questions that a student answers, of those that came up in the pilot runs.
    pub(super) taught: BTreeSet<String>,
    pub(super) warnings: Vec<String>,
}

/// One run to do. It is a warm-up if it has no arm.
#[derive(Clone, Copy)]
pub(super) struct ExperimentTask {
    pub(super) arm: Option<usize>,
    pub(super) seed: u64,
}

impl ExperimentDesign {
    /// Reads the design from an experiment's folder, and checks that it is not damaged.
    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let design = Self::from(ExperimentFolder::read_design(folder)?);
        let keys = |planned: &PlannedArm| {
            planned.arm.point.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>()
        };
        let is_sound = |planned: &PlannedArm| {
            Path::new(&planned.arm.folder).file_name() == Some(planned.arm.folder.as_ref())
                && planned.arm.baseline < design.arms.len()
                && keys(planned) == keys(&design.arms[0])
        };
        match design.arms.iter().all(is_sound)
            && design.is_within_limits()
            && design.warm_up < design.ticks
        {
            true => Ok(design),
            false => Err(Error::Usage(format!(
                "the design of the experiment {} is damaged",
                folder.display()
            ))),
        }
    }

    /// Reads the design like [`read`](Self::read), but fails if a later version of populace has
    /// done one of its runs. Such a run would wrongly look unfinished.
    pub(super) fn read_checking_versions(folder: &Path) -> Result<Self, Error> {
        let design = Self::read(folder)?;
        for task in design.warm_ups().chain(design.runs()) {
            if let Err(error @ sim_data::Error::Later { .. }) =
                StoredRun::open_unlocked(&folder.join(design.run_folder(task)))
            {
                return Err(error.into());
            }
        }
        Ok(design)
    }

    /// Returns whether the number of runs is allowed, and a table's column can hold the seeds.
    pub(super) fn is_within_limits(&self) -> bool {
        (1..=MAX_RUNS).contains(&(u64::from(self.seeds) * self.arms.len() as u64))
            && self.first_seed <= i64::MAX as u64 - u64::from(self.seeds)
    }

    /// Returns the number of students that the seeds are spread over, or 0 if they share one.
    pub(super) fn replicates(&self) -> usize {
        self.teaching.as_ref().map_or(0, |teaching| teaching.replicates)
    }

    pub(super) fn seeds(&self) -> std::ops::Range<u64> {
        self.first_seed..self.first_seed + u64::from(self.seeds)
    }

    pub(super) fn warm_ups(&self) -> impl Iterator<Item = ExperimentTask> {
        self.seeds().filter(|_| self.warm_up > 0).map(|seed| ExperimentTask { arm: None, seed })
    }

    /// Lists the runs seed by seed, so that an experiment which is cut short has complete pairs.
    pub(super) fn runs(&self) -> impl Iterator<Item = ExperimentTask> {
        self.seeds().flat_map(|seed| {
            (0..self.arms.len()).map(move |arm| ExperimentTask { arm: Some(arm), seed })
        })
    }

    /// Returns a run's folder, relative to the experiment's.
    pub(super) fn run_folder(&self, ExperimentTask { arm, seed }: ExperimentTask) -> String {
        match arm {
            Some(arm) => format!("runs/{}/seed-{seed}", self.arms[arm].arm.folder),
            None => format!("warm-up/seed-{seed}"),
        }
    }

    /// Returns the warm-up that a run continues from.
    pub(super) fn warm_up_of(&self, task: ExperimentTask) -> Option<ExperimentTask> {
        (task.arm.is_some() && self.warm_up > 0).then_some(ExperimentTask { arm: None, ..task })
    }

    pub(super) fn last_tick(&self, task: ExperimentTask) -> u32 {
        if task.arm.is_some() { self.ticks } else { self.warm_up }
    }

    /// Returns whether a run is complete. A run that was extended later counts, because it still
    /// has all that the experiment needs.
    pub(super) fn is_done(&self, folder: &Path, task: ExperimentTask) -> bool {
        StoredRun::open_unlocked(&folder.join(self.run_folder(task))).is_ok_and(|run| {
            let manifest = run.manifest();
            let last = self.last_tick(task);
            manifest.tick > last
                || (manifest.tick == last && manifest.status == RunStatus::Complete)
        })
    }

    /// Makes the cap on servers' tokens cover what these runs have spent.
    pub(super) fn continue_usage(
        &self,
        folder: &Path,
        tasks: impl Iterator<Item = ExperimentTask>,
    ) {
        let runs =
            tasks.flat_map(|task| StoredRun::open_unlocked(&folder.join(self.run_folder(task))));
        runs.for_each(|run| sim_runner::continue_usage(run.manifest()));
    }

    /// Returns the file that holds the cause of a run's last failure. It is outside the run's
    /// folder, which may not exist.
    pub(super) fn error_file(&self, task: ExperimentTask) -> PathBuf {
        (self.run_folder(task) + ".error").into()
    }

    pub(super) fn world_file(&self, arm: Option<usize>) -> String {
        arm.map_or("shared.toml".into(), |arm| format!("arm-{}.toml", self.arms[arm].arm.folder))
    }

    /// Records which model each mind has. A model is loaded only if its name is not among the
    /// `known` ones.
    pub(super) fn identify_models(
        &mut self,
        shared: &RunSpec,
        arms: &[RunSpec],
        known: &[ModelRecord],
        watcher: &Arc<dyn Watcher>,
    ) -> Result<(), Error> {
        self.models.clear();
        let warm_up = (self.warm_up > 0).then_some((shared, &mut self.warm_up_models));
        for (spec, checksums) in warm_up
            .into_iter()
            .chain(arms.iter().zip(self.arms.iter_mut().map(|planned| &mut planned.models)))
        {
            checksums.clear();
            for mind in spec.world.minds().filter(|mind| mind.kind != MindKind::Rules) {
                let record = match self
                    .models
                    .iter()
                    .chain(known)
                    .find(|record| record.reference == mind.model)
                {
                    Some(record) => record.clone(),
                    None => sim_runner::model_record(
                        spec.load_model_of(mind, known, watcher.clone())?.as_ref(),
                    ),
                };
                checksums.push(record.sha256.clone());
                self.models.retain(|other| other.reference != record.reference);
                self.models.push(record);
            }
        }
        Ok(())
    }

    /// Returns the checksums of the models that a run must use.
    pub(super) fn models_of(&self, task: ExperimentTask) -> &[String] {
        task.arm.map_or(&self.warm_up_models, |arm| &self.arms[arm].models)
    }

    /// Fails unless the runs of the `old` design in `folder` are also valid runs of this design.
    pub(super) fn check_continues(&self, old: &Self, folder: &Path) -> Result<(), Error> {
        self.conflict(old).map_or(Ok(()), |conflict| {
            Err(Error::Usage(format!(
                "{0} holds an experiment that had {conflict}; choose another --out, or go on with that \
                 one: populace experiment {0}",
                folder.display()
            )))
        })
    }

    /// Describes the first difference from the `old` design that makes its runs invalid.
    fn conflict(&self, old: &Self) -> Option<String> {
        let old_arm = |new: &PlannedArm| {
            old.arms.iter().find(|planned| planned.arm.folder.eq_ignore_ascii_case(&new.arm.folder))
        };
        let changed = self
            .arms
            .iter()
            .find(|new| old_arm(new).is_some_and(|earlier| earlier.fingerprint != new.fingerprint));
        let dropped = old
            .arms
            .iter()
            .find(|old| self.arms.iter().all(|planned| planned.arm.folder != old.arm.folder));
        let added = self.arms.iter().find(|new| old_arm(new).is_none());
        let budget = self.teaching.as_ref().map(|teaching| teaching.budget);
        let old_budget = old.teaching.as_ref().map(|teaching| teaching.budget);
        if (self.warm_up, self.ticks) != (old.warm_up, old.ticks) {
            Some(format!("a warm-up of {} ticks, and {} in all", old.warm_up, old.ticks))
        } else if self.shared != old.shared {
            Some("another world or mind".into())
        } else if let Some(planned) = changed {
            Some(format!("another arm `{}`, or another `audit_budget`", planned.arm.folder))
        } else if self.warm_up_models != old.warm_up_models
            || self
                .arms
                .iter()
                .any(|new| old_arm(new).is_some_and(|earlier| earlier.models != new.models))
        {
            Some(format!("another model: {}", ModelRecord::names(&old.models)))
        } else if let Some(planned) = dropped {
            Some(format!("an arm `{}`, which this one lacks", planned.arm.folder))
        } else if let Some(planned) = added.filter(|_| budget.is_some() || old_budget.is_some()) {
            Some(format!("no arm `{}` when its model was consulted", planned.arm.folder))
        } else {
            (budget != old_budget).then(|| "another --budget".into())
        }
    }
}
