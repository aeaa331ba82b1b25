//! What an experiment is to run, as its folder keeps it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sim_data::{ExperimentFolder, ModelRecord, RunStatus, StoredRun};
use sim_runner::{Error, RunSpec, Watcher};
use sim_worlds::MindKind;

use super::config::{Arm, OutcomeMeasure};

/// Of all the arms together.
pub(super) const MAX_RUNS: u64 = 100_000;

#[derive(Clone)]
pub(super) struct Design {
    /// The version that prepared it.
    pub(super) populace: String,
    pub(super) name: String,
    pub(super) warm_up: u32,
    pub(super) ticks: u32,
    pub(super) first_seed: u64,
    pub(super) seeds: u32,
    /// The fingerprint of the world that the arms share.
    pub(super) shared: String,
    pub(super) arms: Vec<Planned>,
    /// The checksum of each mind's model in the warm-up.
    pub(super) warm_up_models: Vec<String>,
    /// Every model that any run has.
    pub(super) models: Vec<ModelRecord>,
    pub(super) outcomes: Vec<OutcomeMeasure>,
    /// If any arm has a student or a calibration.
    pub(super) teaching: Option<Teaching>,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Planned {
    pub(super) arm: Arm,
    /// Its world's.
    pub(super) fingerprint: String,
    /// The checksum of each mind's model.
    pub(super) models: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Teaching {
    /// For each model, if there are students and not only panels.
    pub(super) budget: Option<u64>,
    pub(super) tokens: u64,
    /// The questions that a student answers.
    pub(super) taught: BTreeSet<String>,
    pub(super) warnings: Vec<String>,
}

/// One run: of an arm, or else a warm-up.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub(super) arm: Option<usize>,
    pub(super) seed: u64,
}

impl Design {
    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let design = Self::from(ExperimentFolder::read_design(folder)?);
        let keys = |it: &Planned| it.arm.point.iter().map(|it| it.0.clone()).collect::<Vec<_>>();
        let is_sound = |it: &Planned| {
            Path::new(&it.arm.name).file_name() == Some(it.arm.name.as_ref())
                && it.arm.baseline < design.arms.len()
                && keys(it) == keys(&design.arms[0])
        };
        match design.arms.iter().all(is_sound) && design.fits() && design.warm_up < design.ticks {
            true => Ok(design),
            false => Err(Error::Usage(format!(
                "the design of the experiment {} is damaged",
                folder.display()
            ))),
        }
    }

    /// The same, unless a later version has done one of its runs, which would look undone.
    pub(super) fn read_whole(folder: &Path) -> Result<Self, Error> {
        let design = Self::read(folder)?;
        for task in design.warm_ups().chain(design.runs()) {
            if let Err(error @ sim_data::Error::Later { .. }) =
                StoredRun::open_unlocked(&folder.join(design.place(task)))
            {
                return Err(error.into());
            }
        }
        Ok(design)
    }

    /// Whether it has some runs but not too many, and a table can hold its seeds.
    pub(super) fn fits(&self) -> bool {
        (1..=MAX_RUNS).contains(&(u64::from(self.seeds) * self.arms.len() as u64))
            && self.first_seed <= i64::MAX as u64 - u64::from(self.seeds)
    }

    pub(super) fn seeds(&self) -> std::ops::Range<u64> {
        self.first_seed..self.first_seed + u64::from(self.seeds)
    }

    pub(super) fn warm_ups(&self) -> impl Iterator<Item = Task> {
        self.seeds().filter(|_| self.warm_up > 0).map(|seed| Task { arm: None, seed })
    }

    /// Seed by seed, so that an experiment which is cut short has whole pairs.
    pub(super) fn runs(&self) -> impl Iterator<Item = Task> {
        self.seeds()
            .flat_map(|seed| (0..self.arms.len()).map(move |arm| Task { arm: Some(arm), seed }))
    }

    /// Within the experiment's folder.
    pub(super) fn place(&self, Task { arm, seed }: Task) -> String {
        match arm {
            Some(arm) => format!("runs/{}/seed-{seed}", self.arms[arm].arm.name),
            None => format!("warm-up/seed-{seed}"),
        }
    }

    /// The warm-up that a run goes on from.
    pub(super) fn needs(&self, task: Task) -> Option<Task> {
        (task.arm.is_some() && self.warm_up > 0).then_some(Task { arm: None, ..task })
    }

    pub(super) fn last_tick(&self, task: Task) -> u32 {
        if task.arm.is_some() { self.ticks } else { self.warm_up }
    }

    /// A run that has since been extended still has all that the experiment needs.
    pub(super) fn is_done(&self, folder: &Path, task: Task) -> bool {
        StoredRun::open_unlocked(&folder.join(self.place(task))).is_ok_and(|run| {
            let (manifest, last) = (run.manifest(), self.last_tick(task));
            manifest.tick > last
                || (manifest.tick == last && manifest.status == RunStatus::Complete)
        })
    }

    /// Where the cause of a run's last failure is kept, since it may have no folder.
    pub(super) fn error_file(&self, folder: &Path, task: Task) -> PathBuf {
        folder.join(self.place(task) + ".error")
    }

    pub(super) fn world_file(&self, arm: Option<usize>) -> String {
        arm.map_or("shared.toml".into(), |arm| format!("arm-{}.toml", self.arms[arm].arm.name))
    }

    /// Finds out which model each mind has, by loading each whose name is not among the `known`.
    pub(super) fn identify(
        &mut self,
        (shared, arms): (&RunSpec, &[RunSpec]),
        known: &[ModelRecord],
        watcher: &Arc<dyn Watcher>,
    ) -> Result<(), Error> {
        self.models.clear();
        let warm_up = (self.warm_up > 0).then_some((shared, &mut self.warm_up_models));
        for (spec, sums) in warm_up
            .into_iter()
            .chain(arms.iter().zip(self.arms.iter_mut().map(|it| &mut it.models)))
        {
            sums.clear();
            for mind in spec.world.minds().filter(|it| it.kind != MindKind::Rules) {
                let record =
                    match self.models.iter().chain(known).find(|it| it.reference == mind.model) {
                        Some(record) => record.clone(),
                        None => sim_runner::model_record(
                            spec.load_model_of(mind, known, watcher.clone())?.as_ref(),
                        ),
                    };
                sums.push(record.sha256.clone());
                self.models.retain(|it| it.reference != record.reference);
                self.models.push(record);
            }
        }
        Ok(())
    }

    pub(super) fn models_of(&self, task: Task) -> &[String] {
        task.arm.map_or(&self.warm_up_models, |arm| &self.arms[arm].models)
    }

    /// Fails unless the runs of the `old` design in a `folder` count in this one.
    pub(super) fn follow(&self, old: &Self, folder: &Path) -> Result<(), Error> {
        self.clash(old).map_or(Ok(()), |clash| {
            Err(Error::Usage(format!(
                "{0} holds an experiment that had {clash}; choose another --out, or go on with that \
                 one: populace experiment {0}",
                folder.display()
            )))
        })
    }

    fn clash(&self, old: &Self) -> Option<String> {
        let before = |new: &Planned| {
            old.arms.iter().find(|it| it.arm.name.eq_ignore_ascii_case(&new.arm.name))
        };
        let changed = self
            .arms
            .iter()
            .find(|new| before(new).is_some_and(|it| it.fingerprint != new.fingerprint));
        let dropped =
            old.arms.iter().find(|old| self.arms.iter().all(|it| it.arm.name != old.arm.name));
        let added = self.arms.iter().find(|new| before(new).is_none());
        let [budget, had] = [self, old].map(|it| it.teaching.as_ref().map(|it| it.budget));
        if (self.warm_up, self.ticks) != (old.warm_up, old.ticks) {
            Some(format!("a warm-up of {} ticks, and {} in all", old.warm_up, old.ticks))
        } else if self.shared != old.shared {
            Some("another world or mind".into())
        } else if let Some(it) = changed {
            Some(format!("another arm `{}`, or another `audit_budget`", it.arm.name))
        } else if self.warm_up_models != old.warm_up_models
            || self.arms.iter().any(|new| before(new).is_some_and(|it| it.models != new.models))
        {
            Some(format!("another model: {}", ModelRecord::names(&old.models)))
        } else if let Some(it) = dropped {
            Some(format!("an arm `{}`, which this one lacks", it.arm.name))
        } else if let Some(it) = added.filter(|_| budget.is_some() || had.is_some()) {
            Some(format!("no arm `{}` when its model was consulted", it.arm.name))
        } else {
            (budget != had).then(|| "another --budget".into())
        }
    }
}
