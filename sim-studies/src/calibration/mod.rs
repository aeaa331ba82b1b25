//! Fits a world to the shares in which humans choose each option, and tests the fit on other seeds.

mod base_rates;
mod cached_model;
mod candidates;
pub(crate) mod options;
mod personas;
pub(crate) mod report;
mod search;
mod shares;
mod targets;

use std::sync::Arc;

use sim_core::Catalog;
use sim_llm::LanguageModel;
use sim_runner::{Error, Models, RunSpec, Watcher};
use sim_worlds::MindKind;

use self::cached_model::CachedModel;
use self::candidates::CandidateRunner;
use self::options::{CalibrationMethod, CalibrationOptions};
use self::report::{CalibrationReport, ExpectationGap, TargetFit};
use self::shares::{distance, divergence};
use self::targets::CalibrationTarget;
use crate::world_file::{SERVER_WARNING, check_new_toml, write_world};

/// Fits the spec's world to the targets, and writes the new world's file.
pub fn calibrate(
    spec: &RunSpec,
    options: &CalibrationOptions,
    watcher: Arc<dyn Watcher>,
) -> Result<CalibrationReport, Error> {
    let targets = checked_targets(spec, options)?;
    let load =
        |reference: &String| sim_runner::load_model(reference, &[], &spec.pool, watcher.clone());
    let writer = options.writer.as_ref().map(load).transpose()?;
    let models = spec.needed_models(watcher.clone())?;
    fit_and_test(spec, options, &targets, models, writer, &*watcher)
}

/// Fits a world like [`calibrate`], but with models that the caller has loaded. The world's own
/// model drafts any sentences.
pub fn calibrate_with(
    spec: &RunSpec,
    options: &CalibrationOptions,
    models: Models,
) -> Result<CalibrationReport, Error> {
    let targets = checked_targets(spec, options)?;
    fit_and_test(spec, options, &targets, models, None, &sim_llm::Quiet)
}

/// Reads the targets, and checks everything that can be checked without a model.
fn checked_targets(
    spec: &RunSpec,
    options: &CalibrationOptions,
) -> Result<Vec<CalibrationTarget>, Error> {
    if !spec.world.mind.external.is_empty() {
        let message = "an external mind cannot be fitted; add --set 'mind.external=[]'";
        return Err(Error::Usage(message.into()));
    }
    let (targets, remarks) = CalibrationTarget::read_all(&options.targets, &spec.source)?;
    remarks.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let refusal = match options.method {
        CalibrationMethod::Personas if spec.world.mind.kind == MindKind::Rules => {
            "the rules read no persona; use --mind model or hybrid, or --method base_rates"
        }
        CalibrationMethod::BaseRates if options.writer.is_some() => {
            "--writer drafts personas; drop it, or add --method personas"
        }
        _ if spec.ticks == 0 => "nobody is asked anything in 0 ticks; give more --ticks",
        _ if spec.seed.checked_add(2 * u64::from(options.seeds)).is_none() => {
            "the seeds count up from --seed, so give a lower one"
        }
        _ => return check_new_toml(&options.out).map(|()| targets),
    };
    Err(Error::Usage(refusal.into()))
}

/// Fits the world on some seeds, compares the old and the new world on others, and writes the new.
fn fit_and_test(
    spec: &RunSpec,
    options: &CalibrationOptions,
    targets: &[CalibrationTarget],
    models: Models,
    writer: Option<Box<dyn LanguageModel>>,
    watcher: &dyn Watcher,
) -> Result<CalibrationReport, Error> {
    let models = models.into_iter().map(|model| model.map(CachedModel::new)).collect();
    let runner = CandidateRunner { spec, targets, models, watcher };
    let seeds = u64::from(options.seeds);
    let fitted_seeds = spec.seed..spec.seed + seeds;
    let tested_seeds = fitted_seeds.end..fitted_seeds.end + seeds;
    let fit = match options.method {
        CalibrationMethod::BaseRates => {
            search::fit_base_rates(&runner, options.rounds, fitted_seeds.clone())?
        }
        CalibrationMethod::Personas => {
            search::fit_personas(&runner, options.rounds, fitted_seeds.clone(), writer)?
        }
    };
    let before = runner.observe(fit.before, tested_seeds.clone(), "testing the old world")?;
    let after = runner.observe(fit.after, tested_seeds.clone(), "testing the new world")?;
    let both = [&before, &after];
    let target_fit = |(index, target): (usize, &CalibrationTarget)| {
        TargetFit::new(target, both.map(|shares| &shares.groups[index].total))
    };
    let own_model = runner.models.first().and_then(Option::as_ref).map(CachedModel::info);
    let mut report = CalibrationReport {
        out: options.out.display().to_string(),
        method: options.method,
        mind: spec.world.mind.kind.name(),
        model: own_model.map(|info| info.served.clone().unwrap_or(info.reference.clone())),
        fitted_seeds: fitted_seeds.collect(),
        tested_seeds: tested_seeds.collect(),
        round_divergences: fit.round_divergences,
        divergence: both.map(|shares| shares.mean(targets, divergence)),
        distance: both.map(|shares| shares.mean(targets, distance)),
        targets: targets.iter().enumerate().map(target_fit).collect(),
        expectations: ExpectationGap::measure(&spec.world.expectations, &before, &after),
        revisions: fit.revisions,
        warnings: Vec::new(),
    };
    report.warnings = report.shortfalls(&after);
    if runner.models.iter().flatten().any(|model| model.info().served.is_some()) {
        report.warnings.push(SERVER_WARNING.into());
    }
    let Catalog { cues, interventions, .. } = &*spec.world.catalog;
    let has_sentences = cues.iter().any(|cue| interventions.contains(&cue.name));
    if options.method == CalibrationMethod::Personas && has_sentences {
        let warning = "the world's interventions gave people sentences already, and they keep \
                       those beside the new ones";
        report.warnings.push(warning.into());
    }
    write_world(&runner.load(fit.to_write)?, &report.header(), &options.out)?;
    Ok(report)
}
