//! Fits a world to the shares that people choose in, and tests the fit on other seeds.

mod base_rates;
mod cached_model;
mod candidates;
mod personas;
pub(crate) mod report;
mod search;
mod shares;
mod targets;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use sim_core::Catalog;
use sim_llm::LanguageModel;
use sim_runner::{Error, Models, RunSpec, Watcher};
use sim_worlds::MindKind;

use self::cached_model::CachedModel;
use self::candidates::CandidateRunner;
use self::report::{CalibrationReport, ExpectationGap, TargetFit};
use self::search::FitResult;
use self::shares::{ObservedShares, distance, divergence};
use self::targets::CalibrationTarget;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CalibrationMethod {
    BaseRates,
    Personas,
}

pub struct CalibrationOptions {
    /// A path or a built-in name.
    pub targets: String,
    pub method: CalibrationMethod,
    pub rounds: usize,
    /// How many it is fitted on, from the spec's own. It is tested on as many that follow.
    pub seeds: u32,
    /// The model that drafts sentences, if not the world's.
    pub writer: Option<String>,
    /// The new world's file.
    pub out: PathBuf,
}

pub fn calibrate(
    spec: &RunSpec,
    asked: &CalibrationOptions,
    watcher: Arc<dyn Watcher>,
) -> Result<CalibrationReport, Error> {
    let targets = targets(spec, asked)?;
    let writer = asked
        .writer
        .as_ref()
        .map(|it| sim_runner::load_model(it, &[], &spec.pool, watcher.clone()))
        .transpose()?;
    fit(spec, asked, &targets, (spec.needed_models(watcher.clone())?, writer), &*watcher)
}

/// As [`calibrate`], with the caller's own models. The world's own is the writer.
pub fn calibrate_with(
    spec: &RunSpec,
    asked: &CalibrationOptions,
    models: Models,
) -> Result<CalibrationReport, Error> {
    fit(spec, asked, &targets(spec, asked)?, (models, None), &sim_llm::Quiet)
}

/// Checks all that can be checked without a model.
fn targets(spec: &RunSpec, asked: &CalibrationOptions) -> Result<Vec<CalibrationTarget>, Error> {
    if !spec.world.mind.external.is_empty() {
        let message = "an external mind cannot be fitted; add --set 'mind.external=[]'";
        return Err(Error::Usage(message.into()));
    }
    let (targets, remarks) = CalibrationTarget::read_all(&asked.targets, &spec.source)?;
    remarks.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let refusal = match asked.method {
        CalibrationMethod::Personas if spec.world.mind.kind == MindKind::Rules => {
            "the rules read no persona; use --mind model or hybrid, or --method base_rates"
        }
        CalibrationMethod::BaseRates if asked.writer.is_some() => {
            "--writer drafts personas; drop it, or add --method personas"
        }
        _ if spec.ticks == 0 => "nobody is asked anything in 0 ticks; give more --ticks",
        _ if spec.seed.checked_add(2 * u64::from(asked.seeds)).is_none() => {
            "the seeds count up from --seed, so give a lower one"
        }
        _ if asked.out.extension().is_none_or(|it| it != "toml") => {
            "--out is the new world's file, and must end in .toml"
        }
        _ => return Ok(sim_data::check_new_file(&asked.out).map(|()| targets)?),
    };
    Err(Error::Usage(refusal.into()))
}

fn fit(
    spec: &RunSpec,
    asked: &CalibrationOptions,
    targets: &[CalibrationTarget],
    (models, writer): (Models, Option<Box<dyn LanguageModel>>),
    watcher: &dyn Watcher,
) -> Result<CalibrationReport, Error> {
    let models = models.into_iter().map(|it| it.map(CachedModel::new)).collect();
    let runner = CandidateRunner { spec, targets, models, watcher };
    let [first, next, end] = [0, 1, 2].map(|times| spec.seed + times * u64::from(asked.seeds));
    let FitResult { observed: [before, after], written, rounds, revisions } = match asked.method {
        CalibrationMethod::BaseRates => runner.fit_rates(asked.rounds, first..next)?,
        CalibrationMethod::Personas => runner.fit_personas(asked.rounds, first..next, writer)?,
    };
    let both = [
        runner.observe(before, next..end, "testing the old world")?,
        runner.observe(after, next..end, "testing the new world")?,
    ];
    let both = both.each_ref();
    let mut calibrated = CalibrationReport {
        out: asked.out.display().to_string(),
        method: asked.method,
        mind: spec.world.mind.kind.name(),
        model: runner
            .models
            .iter()
            .take(1)
            .flatten()
            .map(|it| it.info())
            .map(|it| it.served.clone().unwrap_or(it.reference.clone()))
            .next(),
        fitted_seeds: (first..next).collect(),
        tested_seeds: (next..end).collect(),
        round_divergences: rounds,
        divergence: both.map(|it| it.mean(targets, divergence)),
        distance: both.map(|it| it.mean(targets, distance)),
        targets: targets
            .iter()
            .enumerate()
            .map(|(at, it)| TargetFit::of(it, both.map(|it| &it.groups[at].0)))
            .collect(),
        expectations: differences(spec, both),
        revisions,
        warnings: Vec::new(),
    };
    calibrated.warnings = calibrated.shortfalls(both[1]);
    if runner.models.iter().flatten().any(|it| it.info().served.is_some()) {
        calibrated.warnings.push(
            "a file cannot name a server, so name it again when you run the new world".into(),
        );
    }
    let Catalog { cues, interventions, .. } = &*spec.world.catalog;
    if asked.method == CalibrationMethod::Personas
        && cues.iter().any(|it| interventions.contains(&it.name))
    {
        calibrated.warnings.push("the world's interventions gave people sentences already, and they keep those beside the new ones".into());
    }
    calibrated.write(&runner.load(written)?, &asked.out)?;
    Ok(calibrated)
}

fn differences(spec: &RunSpec, both: [&ObservedShares; 2]) -> Vec<ExpectationGap> {
    let difference = |(at, claim): (usize, &sim_core::Expectation)| {
        let gap = |[without, with]: &[shares::ProbabilitySums; 2]| {
            Some(with.means().get(claim.option)? - without.means().get(claim.option)?)
        };
        let difference = [gap(&both[0].claims[at])?, gap(&both[1].claims[at])?];
        let holds = if claim.raises { difference[1] > 0.0 } else { difference[1] < 0.0 };
        Some(ExpectationGap { expectation: claim.claim.clone(), difference, passed: holds })
    };
    spec.world.expectations.iter().enumerate().filter_map(difference).collect()
}
