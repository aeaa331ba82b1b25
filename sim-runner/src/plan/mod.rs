//! Forecasts a run from smaller trial runs, which use a dry-run model. The trials grow until one is
//! long enough to scale up from. The first is tiny, and measures the fixed costs.

mod dry_run_model;
mod trial;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use sim_core::Source;
use sim_data::{FileRecord, TableRecord};
use sim_llm::LanguageModel;

use self::dry_run_model::{DryRunModel, TrialCost};
use self::trial::{RunSize, TrialRun};
use crate::error::Error;
use crate::machine::{FreeMemory, free_disk_bytes, resident_bytes, size_text};
use crate::minds::models::Models;
use crate::minds::setup::world_budget;
use crate::run;
use crate::run_spec::RunSpec;
use crate::summary::run_summary::QuestionSummary;
use crate::watcher::{Stage, Watcher};

/// The seconds that the last trial should take.
const TRIAL_SECONDS: f64 = 7.0;
/// The time for which each real model is timed.
const MODEL_TIME: Duration = Duration::from_secs(15);
/// The size of the first trial, in agents times ticks.
const FIRST_TRIAL: f64 = 500.0;
/// The largest factor by which one trial exceeds the one before.
const GROWTH: f64 = 40.0;

/// The expected cost of a run, in tokens, time, memory and disk.
#[derive(Debug, Serialize)]
pub struct Forecast {
    pub world: String,
    pub agents: usize,
    pub ticks: u32,
    pub mind: &'static str,
    pub model: Option<String>,
    /// How often each question is asked.
    pub questions: BTreeMap<String, u64>,
    pub model_tokens: u64,
    /// The tokens that servers will count, if any model is served.
    pub server_tokens: Option<ServerTokens>,
    pub tokens_a_second: Option<f64>,
    /// The time of the whole run.
    pub seconds: f64,
    /// The part of that time that the model takes.
    pub model_seconds: f64,
    /// The peak memory, or `None` if the system does not report it.
    pub memory_bytes: Option<u64>,
    pub disk_bytes: u64,
    /// The size of the trial that the forecast is scaled up from.
    pub trial: RunSize,
    /// Says if this machine has too little memory or disk space for the run.
    pub warnings: Vec<String>,
}

/// The tokens that servers are expected to count.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ServerTokens {
    pub input: u64,
    pub output: u64,
    /// The sum of the two at which the work would be stopped.
    pub cap: Option<u64>,
}

impl ServerTokens {
    pub fn times(self, factor: f64) -> Self {
        let scaled = |tokens: u64| (tokens as f64 * factor) as u64;
        Self { input: scaled(self.input), output: scaled(self.output), ..self }
    }
}

impl RunSpec {
    /// Forecasts the run. This takes about half a minute, and leaves no files behind.
    pub fn plan(&self, watcher: Arc<dyn Watcher>) -> Result<Forecast, Error> {
        self.plan_with(self.needed_models(watcher.clone())?, None, watcher.as_ref())
    }

    /// Forecasts the run with the caller's own models. `size` fixes the trial's agents times ticks.
    pub fn plan_with(
        &self,
        models: Models,
        size: Option<f64>,
        watcher: &dyn Watcher,
    ) -> Result<Forecast, Error> {
        let dry_run_models: Vec<_> =
            models.into_iter().map(|model| model.map(DryRunModel::new)).collect();
        let full_size = RunSize { agents: self.world.agents(), ticks: self.ticks };
        let try_size =
            |size| TrialRun::run(self, full_size.shrunk_to(size), &dry_run_models, watcher);
        let first = try_size(FIRST_TRIAL)?;
        let mut later = size.map(try_size).transpose()?;
        let is_fixed = size.is_some();
        let mut size = FIRST_TRIAL;
        let mut room = 2.0 * TRIAL_SECONDS / first.seconds;
        while !is_fixed && room > 1.5 && later.as_ref().unwrap_or(&first).run_size != full_size {
            size *= room.min(GROWTH);
            let seconds = later.insert(try_size(size)?).seconds;
            room = TRIAL_SECONDS / (seconds - first.seconds).max(1e-3);
        }
        let extrapolation =
            Extrapolation { spec: self, first: &first, trial: later.as_ref().unwrap_or(&first) };

        watcher.started(Stage::new("timing the model", 0, 0));
        let before = resident_bytes();
        let mut cost = TrialCost::default();
        for dry_run_model in dry_run_models.iter().flatten() {
            cost = cost + dry_run_model.cost(MODEL_TIME)?;
        }
        let speed = (cost.tokens > 0.0).then(|| cost.tokens / cost.seconds);
        let caches: usize =
            dry_run_models.iter().flatten().map(DryRunModel::spare_cache_bytes).sum();
        let mut forecast =
            extrapolation.forecast(speed, resident_bytes().saturating_sub(before) + caches as u64);
        let scale = forecast.model_tokens as f64 / cost.tokens.max(1.0);
        let caps = dry_run_models.iter().flatten().filter_map(|model| model.info().token_cap);
        forecast.server_tokens = (cost.server_input > 0.0).then(|| ServerTokens {
            input: (cost.server_input * scale) as u64,
            output: (cost.server_output * scale) as u64,
            cap: caps.min(),
        });
        forecast
            .warnings
            .extend(memory_warning(&forecast).into_iter().chain(disk_warning(&forecast)));
        Ok(forecast)
    }
}

fn memory_warning(forecast: &Forecast) -> Option<String> {
    let needed = forecast.memory_bytes?;
    // The forecast includes what this process holds already.
    let free = FreeMemory::short_of(needed.saturating_sub(resident_bytes()))?;
    Some(format!(
        "the run will not fit in memory: it needs about {}, and {free}",
        size_text(needed)
    ))
}

fn disk_warning(forecast: &Forecast) -> Option<String> {
    let free = free_disk_bytes(".".as_ref()).filter(|&free| free < forecast.disk_bytes)?;
    Some(format!(
        "the run will not fit on this folder's disk: it needs about {}, and {} is free; a larger \
         `sample_every` may help",
        size_text(forecast.disk_bytes),
        size_text(free)
    ))
}

/// An extrapolation from a trial to the full run. It assumes that the rest of the run is like the
/// trial's second half.
struct Extrapolation<'a> {
    spec: &'a RunSpec,
    first: &'a TrialRun,
    trial: &'a TrialRun,
}

impl Extrapolation<'_> {
    fn forecast(&self, tokens_a_second: Option<f64>, model_memory: u64) -> Forecast {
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
            model: trial.manifest.last_leg().models().next().map(|model| model.reference.clone()),
            questions: trial.summary.questions.iter().map(asked).collect(),
            model_tokens: tokens as u64,
            server_tokens: None,
            tokens_a_second,
            seconds: unchecked + f64::from(checkpoints) * self.checkpoint_seconds(),
            model_seconds,
            memory_bytes: (memory > 0.0).then_some(memory as u64 + model_memory),
            disk_bytes: (self.table_bytes(tokens) + self.checkpoint_bytes(checkpoints)) as u64,
            trial: trial.run_size,
            warnings: Vec::new(),
        }
    }

    /// Returns how many times more agents the full run has than the trial.
    fn agent_ratio(&self) -> f64 {
        self.spec.world.agents() as f64 / self.trial.run_size.agents as f64
    }

    /// Scales up a quantity that was `measured` in the trial. Its `fixed` part does not grow with
    /// the population.
    fn by_agents(&self, fixed: f64, measured: f64) -> f64 {
        measured + (measured - fixed).max(0.0) * (self.agent_ratio() - 1.0)
    }

    /// Scales up a count that grows with both agents and ticks.
    fn by_agent_ticks(&self, count: u64) -> f64 {
        let ticks = f64::from(self.spec.ticks) / f64::from(self.trial.run_size.ticks.max(1));
        count as f64 * self.agent_ratio() * ticks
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
        let (budget, _) = world_budget(&self.spec.world, self.spec.ticks);
        in_proportion.min(used * budget as f64)
    }

    /// Returns the seconds that one tick took in the trial's second half.
    fn tick_seconds(&self) -> f64 {
        let clock = &self.trial.clock;
        let middle = self.trial.middle;
        let end = self.trial.run_size.ticks;
        (clock[end as usize] - clock[middle as usize]) / f64::from((end - middle).max(1))
    }

    /// Returns the seconds that the trial's one checkpoint took. It is zero for a trial that has
    /// all its checkpoints, since their time is already in that of the ticks.
    fn trial_checkpoint_seconds(&self) -> f64 {
        let clock = &self.trial.clock;
        let middle = self.trial.middle as usize;
        if middle < 2 || self.trial.has_all_checkpoints {
            0.0
        } else {
            (clock[middle] - clock[middle - 1] - self.tick_seconds()).max(0.0)
        }
    }

    fn engine_seconds(&self) -> f64 {
        let more_ticks = f64::from(self.spec.ticks - self.trial.run_size.ticks);
        self.by_agents(
            self.first.engine_seconds(),
            self.trial.engine_seconds() - self.trial_checkpoint_seconds(),
        ) + more_ticks * self.tick_seconds() * self.agent_ratio()
    }

    fn checkpoint_seconds(&self) -> f64 {
        self.by_agents(
            Self { trial: self.first, ..*self }.trial_checkpoint_seconds(),
            self.trial_checkpoint_seconds(),
        )
    }

    fn table_bytes(&self, tokens: f64) -> f64 {
        let Self { spec, trial, .. } = *self;
        let bytes = |parts: &[FileRecord]| parts.iter().map(|part| part.bytes as f64).sum::<f64>();
        let of_table = |(name, table): (&String, &TableRecord)| {
            let late = table.parts.partition_point(|part| part.tick <= trial.middle);
            let early = bytes(&table.parts[..late]);
            let late = bytes(&table.parts[late..]);
            let every =
                if ["states", "ties"].contains(&&**name) { spec.world.sample_every } else { 1 };
            let late_ticks = |end: u32| f64::from(end.div_ceil(every) - trial.middle / every);
            let all =
                early + late * late_ticks(spec.ticks) / late_ticks(trial.run_size.ticks).max(1.0);
            match name.as_str() {
                _ if table.rows == 0 => early,
                "calls" => (early + late) * tokens / trial.summary.model_tokens.max(1) as f64,
                "metrics" => all,
                _ => all * self.agent_ratio(),
            }
        };
        trial.manifest.tables.iter().map(of_table).sum()
    }

    fn checkpoint_bytes(&self, checkpoints: u32) -> f64 {
        let size = |trial: &TrialRun| {
            trial.manifest.snapshots.last().map_or(0.0, |snapshot| snapshot.bytes as f64)
        };
        let snapshot = self.by_agents(size(self.first), size(self.trial));
        snapshot * sim_data::snapshots_kept(checkpoints + 1) as f64
            + self.trial.footer_bytes as f64 * f64::from(checkpoints + 2)
            + self.trial.loose_bytes as f64
    }
}
