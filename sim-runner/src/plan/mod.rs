//! Forecasts a run from trial runs of a smaller one, with the model's understudy. The trials grow
//! until one is long enough to scale up from. The first is tiny, and gives the costs that are fixed.

pub(crate) mod dry_run_model;
pub(crate) mod trial;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use sim_core::Source;
use sim_data::FileRecord;
use sim_llm::LanguageModel;

use self::dry_run_model::DryRunModel;
use self::trial::{RunSize, Trial, resident};
use crate::error::Error;
use crate::minds::models::Models;
use crate::run;
use crate::run_spec::RunSpec;
use crate::summary::run_summary::QuestionSummary;
use crate::watcher::{Stage, Watcher};

/// The seconds that the last trial should take, and the time that the model is timed for.
const TRIAL_SECONDS: f64 = 7.0;
const MODEL_TIME: Duration = Duration::from_secs(15);
/// The first trial's agents times ticks, and the most times that one is larger than the last.
const FIRST_TRIAL: f64 = 500.0;
const GROWTH: f64 = 40.0;

#[derive(Debug, Serialize)]
pub struct Forecast {
    pub world: String,
    pub agents: usize,
    pub ticks: u32,
    pub mind: &'static str,
    pub model: Option<String>,
    /// How often each is asked.
    pub questions: BTreeMap<String, u64>,
    pub model_tokens: u64,
    pub tokens_a_second: Option<f64>,
    /// The whole run, and the model's part of it.
    pub seconds: f64,
    pub model_seconds: f64,
    /// `None` where the system does not tell.
    pub memory_bytes: Option<u64>,
    pub disk_bytes: u64,
    /// What it is scaled up from.
    pub trial: RunSize,
}

impl RunSpec {
    /// It takes about half a minute, and leaves nothing behind.
    pub fn plan(&self, watcher: Arc<dyn Watcher>) -> Result<Forecast, Error> {
        self.plan_with(self.needed_models(watcher.clone())?, None, watcher.as_ref())
    }

    /// As [`plan`](Self::plan), with the caller's own models. `size` fixes the trial's agents times ticks.
    pub fn plan_with(
        &self,
        models: Models,
        size: Option<f64>,
        watcher: &dyn Watcher,
    ) -> Result<Forecast, Error> {
        let understudies: Vec<_> = models.into_iter().map(|it| it.map(DryRunModel::new)).collect();
        let whole = RunSize { agents: self.world.agents(), ticks: self.ticks };
        let try_size = |size| Trial::run(self, whole.shrunk_to(size), &understudies, watcher);
        let (first, mut later) = (try_size(FIRST_TRIAL)?, size.map(try_size).transpose()?);
        let is_fixed = size.is_some();
        let (mut size, mut room) = (FIRST_TRIAL, 2.0 * TRIAL_SECONDS / first.seconds);
        while !is_fixed && room > 1.5 && later.as_ref().unwrap_or(&first).sample != whole {
            size *= room.min(GROWTH);
            let seconds = later.insert(try_size(size)?).seconds;
            room = TRIAL_SECONDS / (seconds - first.seconds).max(1e-3);
        }
        let scaling =
            Scaling { spec: self, first: &first, trial: later.as_ref().unwrap_or(&first) };

        watcher.started(Stage::new("timing the model", 0, 0));
        let before = resident();
        let (mut tokens, mut seconds) = (0.0, 0.0);
        for understudy in understudies.iter().flatten() {
            let its = understudy.tokens_and_seconds(MODEL_TIME)?;
            (tokens, seconds) = (tokens + its.0, seconds + its.1);
        }
        let speed = (tokens > 0.0).then(|| tokens / seconds);
        let caches: usize = understudies.iter().flatten().map(DryRunModel::spare_cache_bytes).sum();
        Ok(scaling.forecast(speed, resident().saturating_sub(before) + caches))
    }
}

/// From a trial to the job's run. The trial's second half is taken to go on to the end.
struct Scaling<'a> {
    spec: &'a RunSpec,
    first: &'a Trial,
    trial: &'a Trial,
}

impl Scaling<'_> {
    fn forecast(&self, tokens_a_second: Option<f64>, model_memory: usize) -> Forecast {
        let Self { spec, first, trial } = *self;
        let tokens = self.tokens();
        let model_seconds = tokens_a_second.map_or(0.0, |speed| tokens / speed);
        let unchecked = self.engine_seconds() + model_seconds;
        let checkpoints = match spec.checkpoint_every {
            Some(every) => spec.ticks.saturating_sub(1) / every,
            None => run::checkpoints_in(unchecked).min(spec.ticks.saturating_sub(1)),
        };
        let memory = self.by_agents(first.peak_memory as f64, trial.peak_memory as f64);
        let asked = |question: &QuestionSummary| {
            (question.name.clone(), self.by_agent_ticks(question.decisions).round() as u64)
        };
        Forecast {
            world: spec.world.name.clone(),
            agents: spec.world.agents(),
            ticks: spec.ticks,
            mind: spec.world.mind.kind.name(),
            model: trial.manifest.last_leg().models().next().map(|it| it.reference.clone()),
            questions: trial.summary.questions.iter().map(asked).collect(),
            model_tokens: tokens as u64,
            tokens_a_second,
            seconds: unchecked + f64::from(checkpoints) * self.checkpoint_seconds(),
            model_seconds,
            memory_bytes: (memory > 0.0).then_some(memory as u64 + model_memory as u64),
            disk_bytes: (self.table_bytes(tokens) + self.checkpoint_bytes(checkpoints)) as u64,
            trial: trial.sample,
        }
    }

    fn crowd(&self) -> f64 {
        self.spec.world.agents() as f64 / self.trial.sample.agents as f64
    }

    /// What is `measured` in the trial, of which `fixed` does not grow with the population.
    fn by_agents(&self, fixed: f64, measured: f64) -> f64 {
        measured + (measured - fixed).max(0.0) * (self.crowd() - 1.0)
    }

    fn by_agent_ticks(&self, count: u64) -> f64 {
        let ticks = f64::from(self.spec.ticks) / f64::from(self.trial.sample.ticks.max(1));
        count as f64 * self.crowd() * ticks
    }

    fn tokens(&self) -> f64 {
        let summary = &self.trial.summary;
        let in_proportion = self.by_agent_ticks(summary.model_tokens);
        let Some(trial_budget) = summary.budget else { return in_proportion };
        let asked = |source| -> u64 {
            summary.questions.iter().filter_map(|question| question.sources.get(&source)).sum()
        };
        // If the model had nearly every question, the trial was too small to use its budget.
        let used = match asked(Source::Model) > 4 * asked(Source::Student) {
            true => 1.0,
            false => summary.model_tokens as f64 / trial_budget.max(1) as f64,
        };
        in_proportion.min(used * self.spec.world.mind.budget as f64)
    }

    /// Of one tick in the trial's second half.
    fn pace(&self) -> f64 {
        let (clock, middle, end) = (&self.trial.clock, self.trial.middle, self.trial.sample.ticks);
        (clock[end as usize] - clock[middle as usize]) / f64::from((end - middle).max(1))
    }

    /// Of the trial's one checkpoint. Where it has them all, they are part of its pace.
    fn pause(&self) -> f64 {
        let (clock, middle) = (&self.trial.clock, self.trial.middle as usize);
        if middle < 2 || self.trial.has_all_checkpoints {
            0.0
        } else {
            (clock[middle] - clock[middle - 1] - self.pace()).max(0.0)
        }
    }

    fn engine_seconds(&self) -> f64 {
        let more_ticks = f64::from(self.spec.ticks - self.trial.sample.ticks);
        self.by_agents(self.first.engine_seconds(), self.trial.engine_seconds() - self.pause())
            + more_ticks * self.pace() * self.crowd()
    }

    fn checkpoint_seconds(&self) -> f64 {
        self.by_agents(Self { trial: self.first, ..*self }.pause(), self.pause())
    }

    fn table_bytes(&self, tokens: f64) -> f64 {
        let Self { spec, trial, .. } = *self;
        let bytes = |parts: &[FileRecord]| parts.iter().map(|part| part.bytes as f64).sum::<f64>();
        let of_table = |(name, table): (&String, &sim_data::TableRecord)| {
            let late = table.parts.partition_point(|part| part.tick <= trial.middle);
            let (early, late) = (bytes(&table.parts[..late]), bytes(&table.parts[late..]));
            let every =
                if ["states", "ties"].contains(&&**name) { spec.world.sample_every } else { 1 };
            let late_ticks = |end: u32| f64::from(end.div_ceil(every) - trial.middle / every);
            let all =
                early + late * late_ticks(spec.ticks) / late_ticks(trial.sample.ticks).max(1.0);
            match name.as_str() {
                _ if table.rows == 0 => early,
                "calls" => (early + late) * tokens / trial.summary.model_tokens.max(1) as f64,
                "metrics" => all,
                _ => all * self.crowd(),
            }
        };
        trial.manifest.tables.iter().map(of_table).sum()
    }

    fn checkpoint_bytes(&self, checkpoints: u32) -> f64 {
        let size =
            |trial: &Trial| trial.manifest.snapshots.last().map_or(0.0, |its| its.bytes as f64);
        let snapshot = self.by_agents(size(self.first), size(self.trial));
        snapshot * sim_data::snapshots_kept(checkpoints + 1) as f64
            + self.trial.footer_bytes as f64 * f64::from(checkpoints + 2)
            + self.trial.loose_bytes as f64
    }
}
