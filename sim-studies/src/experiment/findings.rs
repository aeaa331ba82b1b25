//! What an experiment's runs came to, from their tables.

use std::collections::BTreeSet;
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;
use sim_data::{ExperimentFolder, ModelRecord, OutcomeRow, RunStatus};
use sim_report::{confidence_interval, mean};
use sim_runner::Error;

use super::config::{Arm, OutcomeMeasure};
use super::design::{Design, Task};
use super::run_finding::RunFinding;

#[derive(Debug, Serialize)]
pub struct ExperimentFindings {
    pub out: String,
    pub name: String,
    /// It has failed if any run has, and is interrupted if any other is not complete.
    pub status: RunStatus,
    pub warm_up: u32,
    pub ticks: u32,
    pub seeds: u32,
    /// Those of all its minds.
    pub models: Vec<ModelRecord>,
    /// What the model evaluated before the runs, if it was consulted then.
    pub teaching_tokens: Option<u64>,
    pub outcomes: Vec<OutcomeMeasure>,
    pub arms: Vec<ArmFinding>,
    /// Outcome by outcome, for each arm.
    pub effects: Vec<ArmEffect>,
    /// Seed by seed, for each arm.
    pub runs: Vec<RunFinding>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ArmFinding {
    #[serde(flatten)]
    pub arm: Arm,
    pub label: String,
    pub complete: usize,
    /// These are of its own ticks, in all of its complete runs.
    pub audits: u64,
    pub student_error: Option<f64>,
    pub average_error: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct ArmEffect {
    pub outcome: String,
    pub arm: Option<String>,
    /// With its point of the grid.
    pub label: String,
    /// A label. A baseline has none of its own, and no effect.
    pub baseline: Option<String>,
    /// Over the seeds at which both have a value.
    pub seeds: usize,
    pub mean: Option<f64>,
    pub effect: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl ExperimentFindings {
    /// A sentence that says who answered.
    pub fn minds(&self) -> String {
        match ModelRecord::names(&self.models) {
            names if names.is_empty() => "The rules answered, with no model.".into(),
            names => format!("Model: {names}."),
        }
    }

    /// What the intervals are of, and what they leave out.
    pub fn caveat(&self) -> String {
        let student = match self.arms.iter().any(|it| it.audits > 0) {
            true => "the student's error, and ",
            false => "",
        };
        format!(
            "An effect is an arm's outcome less its baseline's with the same dice, averaged over seeds. The \
             intervals cover the dice alone: they leave out {student}how far this world is from people."
        )
    }

    /// As the runs stand, finished or not.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        Ok(Self::of(folder, &Design::read_whole(folder)?))
    }

    pub(super) fn of(folder: &Path, design: &Design) -> Self {
        let tasks: Vec<Task> = design.runs().collect();
        let runs: Vec<_> =
            tasks.par_iter().map(|&task| RunFinding::read(folder, design, task)).collect();
        let of = |arm: usize| runs.iter().skip(arm).step_by(design.arms.len());
        let arm = |(at, planned): (usize, &super::design::Planned)| {
            let audits: u64 = of(at).map(|run| run.audits.0).sum();
            let error = |sum: fn(&RunFinding) -> f64| {
                (audits > 0).then(|| of(at).map(sum).sum::<f64>() / audits as f64)
            };
            ArmFinding {
                arm: planned.arm.clone(),
                label: planned.arm.label(),
                complete: of(at).filter(|run| run.digest.is_some()).count(),
                audits,
                student_error: error(|run| run.audits.1),
                average_error: error(|run| run.audits.2),
            }
        };
        let arms: Vec<_> = design.arms.iter().enumerate().map(arm).collect();
        let mut effects = Vec::new();
        for (index, outcome) in design.outcomes.iter().enumerate() {
            for (at, arm) in arms.iter().enumerate() {
                let both = |(own, base): (&RunFinding, &RunFinding)| {
                    own.values[index].zip(base.values[index])
                };
                let pairs = of(at).zip(of(arm.arm.baseline)).filter_map(both);
                let (values, mut gaps): (Vec<_>, Vec<_>) =
                    pairs.map(|(own, base)| (own, own - base)).unzip();
                gaps.retain(|_| at != arm.arm.baseline);
                effects.push(ArmEffect {
                    outcome: outcome.name.clone(),
                    arm: arm.arm.arm.clone(),
                    label: arm.label.clone(),
                    baseline: (at != arm.arm.baseline)
                        .then(|| arms[arm.arm.baseline].label.clone()),
                    seeds: values.len(),
                    mean: mean(&values),
                    effect: mean(&gaps),
                    low: confidence_interval(&gaps).map(|it| it[0]),
                    high: confidence_interval(&gaps).map(|it| it[1]),
                });
            }
        }
        let has = |status| runs.iter().any(|run| run.status == status);
        Self {
            out: folder.display().to_string(),
            name: design.name.clone(),
            status: [("failed", RunStatus::Failed), ("unfinished", RunStatus::Interrupted)]
                .into_iter()
                .find_map(|it| has(it.0).then_some(it.1))
                .unwrap_or(RunStatus::Complete),
            warm_up: design.warm_up,
            ticks: design.ticks,
            seeds: design.seeds,
            models: design.models.clone(),
            teaching_tokens: design.teaching.as_ref().map(|it| it.tokens),
            outcomes: design.outcomes.clone(),
            warnings: warnings(design, &runs),
            arms,
            effects,
            runs,
        }
    }

    pub(super) fn save(&self, folder: &ExperimentFolder) -> Result<(), Error> {
        let mut rows = Vec::new();
        for (run, ArmFinding { arm, .. }) in self.runs.iter().zip(self.arms.iter().cycle()) {
            rows.extend(self.outcomes.iter().zip(&run.values).map(|(outcome, &value)| {
                OutcomeRow {
                    arm: arm.arm.as_deref(),
                    label: &run.label,
                    point: &arm.point,
                    seed: run.seed,
                    outcome: &outcome.name,
                    value,
                    status: run.status,
                    error: run.error.as_deref(),
                    digest: run.digest,
                    run: &run.run,
                }
            }));
        }
        folder.save_outcomes(&rows)?;
        Ok(folder.save("", "report.html", super::page::html(self).as_bytes())?)
    }
}

impl ArmEffect {
    /// The mean, the effect and its interval, to the places that the narrowest interval of its outcome's
    /// `effects` bears out.
    pub fn figures(&self, effects: &[Self]) -> [String; 3] {
        let widths =
            effects.iter().filter_map(|it| Some(it.high? - it.low?)).filter(|&it| it > 1e-12);
        let largest =
            effects.iter().filter_map(|it| it.mean).fold(0.0, |most, it| it.abs().max(most));
        let scale =
            widths.reduce(f64::min).unwrap_or(if largest > 0.0 { largest / 100.0 } else { 1.0 });
        let places = (1.0 - scale.log10().floor()).clamp(0.0, 9.0) as usize;
        let signed = |value: f64| format!("{value:+.places$}");
        let mean = self.mean.map_or("-".into(), |mean| format!("{mean:.places$}"));
        let range = self
            .low
            .zip(self.high)
            .map(|(low, high)| format!("{} to {}", signed(low), signed(high)));
        match self.baseline {
            Some(_) => [mean, self.effect.map_or("-".into(), signed), range.unwrap_or("-".into())],
            None => [mean, "baseline".into(), String::new()],
        }
    }
}

fn warnings(design: &Design, runs: &[RunFinding]) -> Vec<String> {
    let mut warnings = design.warnings.clone();
    warnings.extend(design.teaching.iter().flat_map(|it| it.warnings.clone()));
    let of = |arm: usize| runs.iter().skip(arm).step_by(design.arms.len());
    let complete = || runs.iter().filter(|run| run.digest.is_some());
    if let failed @ 1.. = runs.iter().filter(|run| run.error.is_some()).count() {
        warnings.push(format!(
            "{failed} of the {} runs failed, and their seeds are left out of those arms' effects, which may bias them",
            runs.len()
        ));
    }
    let versions: BTreeSet<&str> = runs.iter().flat_map(|it| &it.writers).map(|it| &**it).collect();
    if versions.len() > 1 {
        warnings.push(format!(
            "its runs are from populace {}, so a rule that was corrected in between may pass for an effect",
            Vec::from_iter(versions).join(" and ")
        ));
    }
    if design.seeds == 1 {
        warnings.push("an interval needs two seeds or more".into());
    }
    for (index, OutcomeMeasure { name, from, to, .. }) in design.outcomes.iter().enumerate() {
        if let count @ 1.. = complete().filter(|run| run.values[index].is_none()).count() {
            warnings.push(format!("`{name}` has no value from tick {from} to {to} in {count} complete runs, which its effects leave out"));
        }
    }
    for (at, planned) in design.arms.iter().enumerate() {
        let (label, baseline) = (planned.arm.label(), planned.arm.baseline);
        let digests: Vec<_> =
            of(at).zip(of(baseline)).filter_map(|(a, b)| a.digest.zip(b.digest)).collect();
        if at != baseline && !digests.is_empty() && digests.iter().all(|(a, b)| a == b) {
            warnings.push(format!(
                "the arm `{label}` has exactly its baseline's rows, so it changed nothing"
            ));
        }
    }
    if let Some(teaching) = design.teaching.as_ref().filter(|_| complete().next().is_some()) {
        let is_unaudited = |name: &&String| !complete().any(|run| run.audited.contains(*name));
        let names: Vec<_> = teaching.taught.iter().filter(is_unaudited).cloned().collect();
        if !names.is_empty() {
            warnings.push(format!(
                "with no audit in any run, the student's error is unknown on `{}`; raise `audit_budget`",
                names.join("`, `")
            ));
        }
    }
    // Runs mostly warn of the same things, with other figures.
    let mut heard = BTreeSet::new();
    for run in complete() {
        let is_new = |it: &&String| heard.insert(it.replace(|c: char| c.is_ascii_digit(), ""));
        warnings.extend(run.warnings.iter().filter(is_new).map(|it| format!("{}: {it}", run.run)));
    }
    warnings
}
