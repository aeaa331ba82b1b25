//! From finished runs to training data. Credit comes from the tables. Prompts, and the states that
//! counterfactuals branch from, come from a replay.

pub(crate) mod chat_format;
mod counterfactual;
pub(crate) mod counts;
pub(crate) mod dataset_card;
pub(crate) mod replay;
pub(crate) mod step_judge;
mod transitions;
pub(crate) mod validation;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use rand::RngExt;
use serde::Serialize;
use sim_core::{RngDomain, RngKey, RngStream, Source};
use sim_data::StoredRun;
use sim_llm::LanguageModel;
use sim_runner::{Error, Stage, Watcher};

use self::chat_format::Prompts;
use self::counts::{LeftOut, Omission, Tally};
use self::replay::Walk;
use self::step_judge::Judge;
use crate::credit::labels::LabelRule;
use crate::credit::{Baseline, Credits, Recipe, Step};
use crate::dataset::Dataset;
use crate::dataset::formats::Format;

/// How to export. `docs/training.md` explains each setting, under its flag.
#[derive(Clone, Debug)]
pub struct Export {
    pub format: Format,
    pub sources: Vec<Source>,
    /// All, if there are none.
    pub questions: Vec<String>,
    /// Names and weights. If there are none, the world's usual rewards count.
    pub rewards: Vec<(String, f64)>,
    pub exit_reward: Option<f64>,
    pub discount: f64,
    pub baseline: Baseline,
    pub turn_decay: f64,
    pub group: Option<String>,
    pub labels: Vec<LabelRule>,
    pub judge: Option<String>,
    pub shaping: f64,
    pub top: Option<f64>,
    pub by_situation: bool,
    pub speech: bool,
    pub rollouts: u32,
    /// The ticks that a rollout goes on for after its decision's period.
    pub horizon: u32,
    /// The standard errors that the gap in a pair must exceed.
    pub min_gap: f64,
    /// The most decisions, drawn at random.
    pub limit: Option<u64>,
    pub test_share: f64,
    /// Whose chat format the prompts have, if not that of the run's model.
    pub model: Option<String>,
    pub seed: u64,
    pub threads: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct ExportedData {
    pub out: String,
    pub format: &'static str,
    pub train: u64,
    pub test: u64,
    /// The mean over the rows of the model's share of their trajectories.
    pub model_share: Option<f64>,
    /// The rewards that end periods: the rarest of each run.
    pub period_rewards: Vec<String>,
    /// How many decisions were left out, and why.
    pub left_out: Vec<LeftOut>,
    pub notes: Vec<String>,
}

type Load<'a> = &'a (dyn Fn(&str) -> Result<Box<dyn LanguageModel>, Error> + Sync);

impl Export {
    /// The defaults.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            sources: vec![Source::Model],
            questions: Vec::new(),
            rewards: Vec::new(),
            exit_reward: None,
            discount: 0.9,
            baseline: Baseline::Start,
            turn_decay: 0.95,
            group: None,
            labels: Vec::new(),
            judge: None,
            shaping: 0.5,
            top: None,
            by_situation: false,
            speech: false,
            rollouts: 32,
            horizon: 0,
            min_gap: 2.0,
            limit: format.has_counterfactuals().then_some(500),
            test_share: 0.1,
            model: None,
            seed: 1,
            threads: None,
        }
    }

    /// `out` must be a new or an empty folder. A model is loaded only for a judge, or for the chat
    /// format of a prompt that no model saw.
    pub fn run(
        &self,
        runs: &[PathBuf],
        out: &Path,
        watcher: Arc<dyn Watcher>,
    ) -> Result<ExportedData, Error> {
        let pool = sim_runner::pool(self.threads)?;
        // The weights that a run used are in the cache already. A run that cannot be read is reported below.
        let stored = runs.iter().filter_map(|run| StoredRun::glimpse(run).ok());
        let recorded: Vec<_> =
            stored.flat_map(|run| sim_runner::recorded_models(run.manifest(), u32::MAX)).collect();
        let load = |reference: &str| {
            sim_runner::load_model(
                reference,
                &sim_runner::earlier_models(reference, &recorded),
                &pool,
                watcher.clone(),
            )
        };
        pool.install(|| self.run_with(runs, out, &load, watcher.as_ref()))
    }

    /// As [`run`](Self::run), with the caller's own way to load a model.
    pub fn run_with(
        &self,
        runs: &[PathBuf],
        out: &Path,
        load: Load<'_>,
        watcher: &dyn Watcher,
    ) -> Result<ExportedData, Error> {
        let runs = self.open(runs)?;
        let (mut dataset, mut tally) = (Dataset::create(out, self.format)?, Tally::default());
        let credit =
            |(run, recipe): &(StoredRun, Recipe)| self.credit(run, recipe, &mut tally, watcher);
        let credits: Vec<Credits> = runs.iter().map(credit).collect::<Result<_, _>>()?;
        tally.check_selection(self)?;
        if tally.candidates == 0 {
            return Err(tally.why_empty(self));
        }
        let rarest: IndexSet<_> =
            credits.iter().filter_map(|it| it.outline.rarest.clone()).collect();
        let wanted = self.limit.unwrap_or(u64::MAX).min(tally.candidates);
        tally.omit_many(Omission::Limit, tally.candidates - wanted);
        let stream = RngKey::new(self.seed, RngDomain::new("export"), 0).stream();
        let mut sample = Sample { stream, unseen: tally.candidates, wanted };
        let mut judge = self.judge.as_deref().map(|it| load(it).map(Judge::new)).transpose()?;
        let (mut prompts, mut done) = (Prompts::new(self.model.as_deref(), load), 0);
        let total = wanted.try_into().unwrap_or(u32::MAX);
        watcher.started(Stage { unit: "decision", ..Stage::new("exporting", 0, total) });
        for (((run, recipe), credits), index) in runs.iter().zip(credits).zip(0..) {
            let (dataset, tally, prompts, judge, done) =
                (&mut dataset, &mut tally, &mut prompts, judge.as_mut(), &mut done);
            let walk = Walk {
                export: self,
                run,
                index,
                recipe,
                outline: credits.outline.clone(),
                dataset,
                tally,
                prompts,
                judge,
                done,
                watcher,
            };
            walk.over(credits, &mut sample)?;
        }
        tally.check_selection(self)?;
        let [train, test] = dataset.rows();
        if train == 0 {
            return Err(match test {
                0 => tally.why_empty(self),
                _ => Error::Usage(format!(
                    "all {test} rows are of agents in the test split; lower --test-share"
                )),
            });
        }
        let exported = ExportedData {
            out: out.display().to_string(),
            format: self.format.name(),
            train,
            test,
            model_share: tally.model_share(),
            left_out: tally.left_out(),
            notes: self.notes(&runs, &tally, test),
            period_rewards: rarest.into_iter().collect(),
        };
        dataset.finish(&dataset_card::card(self, &runs, &exported, &tally))?;
        Ok(exported)
    }

    fn open(&self, paths: &[PathBuf]) -> Result<Vec<(StoredRun, Recipe)>, Error> {
        let mut runs: Vec<(StoredRun, Recipe)> = Vec::new();
        for path in paths {
            let run = sim_runner::open(path)?;
            if let Some((twin, _)) =
                runs.iter().find(|it| it.0.manifest().digest == run.manifest().digest)
            {
                let (path, twin) = (path.display(), twin.path().display());
                return Err(Error::Usage(format!(
                    "{path} has the same rows as {twin}; leave one out"
                )));
            }
            let recipe = self.recipe(&run)?;
            runs.push((run, recipe));
        }
        Ok(runs)
    }

    fn credit(
        &self,
        run: &StoredRun,
        recipe: &Recipe,
        tally: &mut Tally,
        watcher: &dyn Watcher,
    ) -> Result<Credits, Error> {
        watcher.started(Stage::new("assigning credit", 0, run.manifest().tick));
        let on_tick = |tick| {
            watcher.ticked(tick);
            if watcher.stopping() { Err(Error::Interrupted) } else { Ok(()) }
        };
        let keep = |step: &Step| {
            if self.judge.is_none() {
                tally.rank(step, recipe);
            }
            tally.admit(self.omission(step, recipe))
        };
        let credits = Credits::compute(run, recipe, keep, on_tick)?;
        tally.omit_many(Omission::Straddling, credits.straddling);
        tally.omit_many(Omission::Unjudged, credits.outline.unjudged);
        tally.add_sources(&credits.outline.sources);
        Ok(credits)
    }

    /// Why a candidate is left out, as far as the tables tell.
    fn omission(&self, step: &Step, recipe: &Recipe) -> Option<Omission> {
        match (self.format, step.credit) {
            (Format::Transitions, _) => None,
            (_, None) if step.has_exit => Some(Omission::Gone),
            (_, None) => Some(Omission::Unrewarded),
            (Format::Sft | Format::Kto, Some(credit)) if credit.advantage.is_none() => {
                Some(Omission::FirstPeriod)
            }
            // A judge has yet to label it.
            _ => (self.judge.is_none() && self.drops(step, recipe)).then_some(Omission::BelowTop),
        }
    }

    fn drops(&self, step: &Step, recipe: &Recipe) -> bool {
        self.format == Format::Sft && self.top.is_some() && !step.is_selected(recipe)
    }

    fn notes(&self, runs: &[(StoredRun, Recipe)], tally: &Tally, test: u64) -> Vec<String> {
        let starts: IndexSet<_> =
            runs.iter().map(|(run, _)| (&run.manifest().world, run.manifest().seed)).collect();
        let (selected, all) = tally.ranked;
        let notes = [
            (
                self.top.is_some() || self.format == Format::Kto,
                &*format!("{selected} of {all} decisions are selected by their advantage"),
            ),
            (
                self.format == Format::Sft && self.top.is_none(),
                "rows are not selected by their advantage; to train on the best, add --top 0.25",
            ),
            (
                test == 0 && self.test_share > 0.0,
                "too few agents have rows for any to be in the test split",
            ),
            (
                starts.len() < runs.len(),
                "some runs have the same world and seed, so their rows may repeat",
            ),
        ];
        notes.into_iter().filter(|note| note.0).map(|note| note.1.into()).collect()
    }
}

/// Picks exactly `wanted` of the `unseen` items as they pass, each as likely (Knuth's Algorithm S).
struct Sample {
    stream: RngStream,
    unseen: u64,
    wanted: u64,
}

impl Sample {
    fn takes_next(&mut self) -> bool {
        let takes =
            self.wanted == self.unseen || self.stream.random_range(0..self.unseen) < self.wanted;
        (self.unseen, self.wanted) = (self.unseen - 1, self.wanted - u64::from(takes));
        takes
    }
}
