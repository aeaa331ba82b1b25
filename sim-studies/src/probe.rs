//! Tests whether a model's choices move as the world's `[expect]` table says that they should.

use std::sync::Arc;

use serde::Serialize;
use sim_agents::{PASSING_SHIFT, PilotRun, ProbeFinding};
use sim_llm::LanguageModel;
use sim_runner::{Error, RunSpec, Stage, Watcher, mind_settings, model_record, run_pilot};

/// The results of testing all of a world's expectations on one model.
#[derive(Debug, Serialize)]
pub struct ProbeReport {
    pub model: String,
    pub seed: u64,
    /// The number of agents in whose prompts each expectation was tested.
    pub sample: usize,
    /// An expectation passes if its median shift is this far in the expected direction.
    pub passing_shift: f32,
    pub passed: usize,
    pub total: usize,
    pub expectations: Vec<ProbeResult>,
}

/// The result of testing one expectation.
#[derive(Debug, Serialize)]
pub struct ProbeResult {
    pub question: String,
    pub expectation: String,
    /// The median of `shifts`.
    pub shift: f32,
    /// The change in the option's log-odds for each agent.
    pub shifts: Vec<f32>,
    pub passed: bool,
}

/// Tests each expectation on the world's model, in the prompts of `agents` agents.
pub fn probe(
    spec: &RunSpec,
    agents: usize,
    watcher: Arc<dyn Watcher>,
) -> Result<ProbeReport, Error> {
    if spec.world.expectations.is_empty() {
        let origin = spec.source.origin();
        return Err(Error::Usage(format!(
            "the world `{origin}` has no [expect] table, so there is nothing to probe"
        )));
    }
    let model = spec.load_model(watcher.clone())?;
    probe_with(spec, agents, model, &*watcher)
}

/// Tests each expectation like [`probe`], but on a model that the caller has loaded.
pub fn probe_with(
    spec: &RunSpec,
    agents: usize,
    mut model: Box<dyn LanguageModel>,
    watcher: &dyn Watcher,
) -> Result<ProbeReport, Error> {
    let catalog = &spec.world.catalog;
    let expectations = &spec.world.expectations;
    for kind in catalog.questions.iter().filter(|kind| kind.fit.is_some()) {
        tracing::warn!(
            "in a run, `{}` follows a fit to people's choices, and the probe tests only the model",
            kind.name
        );
    }
    let reference = model.info().reference.clone();
    watcher.started(Stage::all_or_nothing("probing", "expectation", expectations.len()));
    let findings = spec.pool.install(|| -> Result<_, Error> {
        let pilot_runs =
            [run_pilot(&spec.world, PilotRun::PANEL_SEED)?, run_pilot(&spec.world, spec.seed)?];
        let record = model_record(&*model);
        Ok(sim_agents::probe(
            catalog,
            expectations,
            pilot_runs,
            agents,
            model.as_mut(),
            mind_settings(&spec.world, &spec.world.mind, &record, spec.seed, None),
            &|count| watcher.ticked(count as u32),
        )?)
    })?;
    let results: Vec<ProbeResult> = (expectations.iter().zip(findings))
        .map(|(expectation, ProbeFinding { shifts, median, passed })| ProbeResult {
            question: catalog.question(expectation.question).name.clone(),
            expectation: expectation.claim.clone(),
            shift: median,
            shifts,
            passed,
        })
        .collect();
    Ok(ProbeReport {
        model: reference,
        seed: spec.seed,
        sample: agents,
        passing_shift: PASSING_SHIFT,
        passed: results.iter().filter(|result| result.passed).count(),
        total: results.len(),
        expectations: results,
    })
}
