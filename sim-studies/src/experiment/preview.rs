//! Checks and forecasts an experiment, without writing its folder.

use std::sync::Arc;

use serde::Serialize;
use sim_agents::Students;
use sim_runner::{CheckReport, Error, Forecast, RunSpec, ServerTokens, Watcher};

use super::config::{ArmSetting, ExperimentText};
use super::validation::validate;

/// The result of checking an experiment.
#[derive(Serialize)]
pub struct ExperimentCheck {
    pub experiment: String,
    pub seeds: u32,
    pub outcomes: Vec<String>,
    /// Each arm's label, with the check of its world.
    pub arms: Vec<(String, CheckReport)>,
    pub warnings: Vec<String>,
}

/// The expected cost of an experiment.
#[derive(Serialize)]
pub struct ExperimentForecast {
    pub experiment: String,
    pub runs: usize,
    /// The most tokens that teach the students, which are part of `model_tokens`.
    pub teaching_tokens: u64,
    pub model_tokens: u64,
    /// The tokens that servers will count, if any model is served.
    pub server_tokens: Option<ServerTokens>,
    /// The time that the experiment takes if its runs go one at a time, each on all the cores.
    pub seconds: f64,
    pub disk_bytes: u64,
    /// The forecast of one run of the baseline, which the rest is scaled up from.
    pub baseline: Forecast,
}

impl ExperimentText {
    /// Validates the experiment, and tries each arm's first ticks under the rules. With an `agent`,
    /// it also finds that agent's first prompts in each arm.
    pub fn check(
        self,
        settings: &[ArmSetting],
        threads: Option<usize>,
        agent: Option<&str>,
    ) -> Result<ExperimentCheck, Error> {
        let (design, _, specs) = validate(self, settings, threads)?;
        let mut arms = Vec::new();
        for (planned, spec) in design.arms.iter().zip(specs) {
            let label = planned.arm.label();
            let spec = RunSpec { seed: design.first_seed, ..spec.until(design.ticks) };
            let checked = spec.check(agent).map_err(|error| match error {
                Error::Rule(message) => Error::Rule(format!("in the arm `{label}`, {message}")),
                other => other,
            })?;
            arms.push((label, checked));
        }
        let outcomes = design.outcomes.into_iter().map(|outcome| outcome.name).collect();
        Ok(ExperimentCheck {
            experiment: design.name,
            seeds: design.seeds,
            outcomes,
            arms,
            warnings: design.warnings,
        })
    }

    /// Forecasts the experiment, on the assumption that every arm costs what the baseline does.
    pub fn plan(
        self,
        settings: &[ArmSetting],
        threads: Option<usize>,
        watcher: Arc<dyn Watcher>,
    ) -> Result<ExperimentForecast, Error> {
        let audit_budget = self.audit_budget;
        let (design, shared, mut specs) = validate(self, settings, threads)?;
        let warm_up = (design.warm_up > 0).then_some(&shared);
        let tokens_per_seed: u64 =
            specs.iter().chain(warm_up).filter_map(|spec| spec.world.mind.budget).sum();
        let teaching = design.teaching.as_ref().and_then(|teaching| teaching.budget);
        let mut spec = specs.swap_remove(0).until(design.ticks);
        // The trial spends the teaching's budget, so that the model is timed on lessons.
        Arc::make_mut(&mut spec.world).mind.budget = teaching;
        let baseline = spec.plan(watcher)?;

        let arms = design.arms.len() as f64;
        let seeds = f64::from(design.seeds);
        let own_share = f64::from(design.ticks - design.warm_up) / f64::from(design.ticks);
        let whole_runs = seeds * (1.0 - own_share + arms * own_share);
        let has_audits = teaching.is_some() && audit_budget > 0;
        let corrected_runs = f64::from(has_audits)
            * seeds.min(Students::EXPERIMENT_REPLICATES as f64)
            * arms
            * own_share;
        let model_tokens = match teaching {
            Some(tokens) => tokens as f64 + seeds * tokens_per_seed as f64,
            None => whole_runs * baseline.model_tokens as f64,
        };
        let engine_seconds =
            (whole_runs + corrected_runs) * (baseline.seconds - baseline.model_seconds);
        // Each arm's run has its own copy of the warm-up's rows.
        let stored_runs = seeds * (1.0 - own_share + arms);
        Ok(ExperimentForecast {
            experiment: design.name.clone(),
            runs: design.runs().count(),
            teaching_tokens: teaching.unwrap_or(0),
            model_tokens: model_tokens as u64,
            server_tokens: (baseline.server_tokens)
                .map(|tokens| tokens.times(model_tokens / baseline.model_tokens.max(1) as f64)),
            seconds: engine_seconds
                + baseline.tokens_a_second.map_or(0.0, |speed| model_tokens / speed),
            disk_bytes: (stored_runs * baseline.disk_bytes as f64) as u64,
            baseline,
        })
    }
}
