//! Computes an experiment's effects and warnings from its runs' tables.

use std::collections::BTreeSet;
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;
use sim_data::{ExperimentFolder, ModelRecord, OutcomeRow, RunStatus};
use sim_report::{clustered_estimate, mean};
use sim_runner::Error;

use super::config::{Arm, OutcomeMeasure};
use super::corrected_runs;
use super::design::{ExperimentDesign, ExperimentTask, PlannedArm};
use super::run_finding::RunFinding;

/// The results of an experiment, from its runs as they stand.
#[derive(Debug, Serialize)]
pub struct ExperimentFindings {
    pub out: String,
    pub name: String,
    /// The experiment has failed if any run has. Otherwise it is interrupted if any run is not
    /// complete.
    pub status: RunStatus,
    pub warm_up: u32,
    pub ticks: u32,
    pub seeds: u32,
    /// The models of all the experiment's minds.
    pub models: Vec<ModelRecord>,
    /// The tokens that the model evaluated before the runs, if it was consulted then.
    pub teaching_tokens: Option<u64>,
    /// The number of students that the seeds are spread over, or 0.
    pub students: usize,
    pub outcomes: Vec<OutcomeMeasure>,
    pub arms: Vec<ArmFinding>,
    /// The effects are ordered by outcome, and then by arm.
    pub effects: Vec<ArmEffect>,
    /// The runs are ordered by seed, and then by arm.
    pub runs: Vec<RunFinding>,
    pub warnings: Vec<String>,
}

/// The summary of one arm's runs.
#[derive(Debug, Serialize)]
pub struct ArmFinding {
    #[serde(flatten)]
    pub arm: Arm,
    pub label: String,
    /// The number of the arm's runs that are complete.
    pub complete: usize,
    /// The audits and the two errors cover the ticks after the warm-up, in all of the arm's
    /// complete runs.
    pub audits: u64,
    pub student_error: Option<f64>,
    pub average_error: Option<f64>,
}

/// The difference that one arm makes to one outcome, with its 95% interval.
#[derive(Debug, Serialize)]
pub struct ArmEffect {
    pub outcome: String,
    pub arm: Option<String>,
    /// The arm's name with its point of the grid.
    pub label: String,
    /// The label of the arm that this one is compared with. A baseline has neither a baseline nor
    /// an effect.
    pub baseline: Option<String>,
    /// The figures cover this many seeds: those at which both arms have a value.
    pub seeds: usize,
    pub mean: Option<f64>,
    pub effect: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// How much of the effect the students' errors account for, as their audits measure them.
    pub bias: Option<f64>,
    pub bias_low: Option<f64>,
    pub bias_high: Option<f64>,
}

impl ExperimentFindings {
    /// Says which models answered, and the furthest that calibration moved their answers.
    pub fn minds(&self) -> String {
        let names = ModelRecord::names(&self.models);
        let distances = self.runs.iter().flat_map(|run| &run.calibration);
        match distances.max_by(|a, b| a.1.total_cmp(b.1)) {
            _ if names.is_empty() => "The rules answered, with no model.".into(),
            None => format!("Model: {names}."),
            Some((question, distance)) => format!(
                "Model: {names}. Calibration moved its own answers by a total variation distance \
                 of up to {distance:.2}, on `{question}`."
            ),
        }
    }

    /// Explains what the intervals cover, and what they leave out.
    pub fn caveat(&self) -> String {
        let covered = match (self.students, self.arms.iter().any(|arm| arm.audits > 0)) {
            (2.., _) => format!(
                "and the luck of teaching, since the seeds are spread over {} students. They leave out an error that all the students share, and",
                self.students
            ),
            (_, true) => "alone: they leave out the student's error, and".into(),
            (_, false) => "alone: they leave out".into(),
        };
        let bias = match self.has_bias() {
            true => {
                " An effect less its bias is the effect with the students corrected by their audits, over a whole arm; a larger `audit_budget` narrows the bias's interval. A measure of fewer than half of the agents has none."
            }
            false => "",
        };
        format!(
            "An effect is an arm's outcome less its baseline's with the same random draws, averaged \
             over seeds. The intervals cover the random draws {covered} how far this world is from \
             people.{bias}"
        )
    }

    /// Returns whether the students' bias was measured for any effect.
    pub fn has_bias(&self) -> bool {
        self.effects.iter().any(|effect| effect.bias.is_some())
    }

    /// Returns the headings of a table of effects, after the arm and its seeds.
    pub fn headings(&self) -> &'static [&'static str] {
        let all = &["mean", "effect", "95% interval", "students' bias", "its interval"];
        &all[..if self.has_bias() { 5 } else { 3 }]
    }

    /// Reads the findings of the experiment in `folder`, whether or not its runs are finished.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let design = ExperimentDesign::read_checking_versions(folder)?;
        Ok(Self::compute(folder, &design, Self::read_runs(folder, &design)))
    }

    pub(super) fn read_runs(folder: &Path, design: &ExperimentDesign) -> Vec<RunFinding> {
        let tasks: Vec<ExperimentTask> = design.runs().collect();
        tasks.par_iter().map(|&task| RunFinding::read(folder, design, task)).collect()
    }

    pub(super) fn compute(folder: &Path, design: &ExperimentDesign, runs: Vec<RunFinding>) -> Self {
        let corrected = corrected_runs::read(folder, design, &runs).unwrap_or_default();
        let runs_of = |arm: usize| runs.iter().skip(arm).step_by(design.arms.len());
        let arm = |(arm_index, planned): (usize, &PlannedArm)| {
            let audits: u64 = runs_of(arm_index).map(|run| run.audits.count).sum();
            let error = |sum: fn(&RunFinding) -> f64| {
                (audits > 0).then(|| runs_of(arm_index).map(sum).sum::<f64>() / audits as f64)
            };
            ArmFinding {
                arm: planned.arm.clone(),
                label: planned.arm.label(),
                complete: runs_of(arm_index).filter(|run| run.digest.is_some()).count(),
                audits,
                student_error: error(|run| run.audits.student_error),
                average_error: error(|run| run.audits.average_error),
            }
        };
        let arms: Vec<_> = design.arms.iter().enumerate().map(arm).collect();
        let mut effects = Vec::new();
        for (outcome_index, outcome) in design.outcomes.iter().enumerate() {
            for (arm_index, arm) in arms.iter().enumerate() {
                let value = |run: &RunFinding| run.values[outcome_index];
                let bias = |run: &RunFinding| {
                    Some(value(run)? - (*corrected.get(&run.run)?.get(outcome_index)?)?)
                };
                let pairs = || runs_of(arm_index).zip(runs_of(arm.arm.baseline));
                let values: Vec<f64> =
                    pairs().filter_map(|(own, base)| value(base).and(value(own))).collect();
                // Seeds that share a student share its errors, so they count as one cluster.
                let differences =
                    |measure: &dyn Fn(&RunFinding) -> Option<f64>| -> Vec<(u64, f64)> {
                        let difference = |(own, base): (&RunFinding, &RunFinding)| {
                            let cluster = own
                                .seed
                                .checked_rem(design.replicates() as u64)
                                .unwrap_or(own.seed);
                            Some((cluster, measure(own)? - measure(base)?))
                        };
                        pairs()
                            .filter(|_| arm_index != arm.arm.baseline)
                            .filter_map(difference)
                            .collect()
                    };
                let [effect, low, high] = clustered_estimate(&differences(&value));
                let [bias, bias_low, bias_high] = clustered_estimate(&differences(&bias));
                effects.push(ArmEffect {
                    outcome: outcome.name.clone(),
                    arm: arm.arm.name.clone(),
                    label: arm.label.clone(),
                    baseline: (arm_index != arm.arm.baseline)
                        .then(|| arms[arm.arm.baseline].label.clone()),
                    seeds: values.len(),
                    mean: mean(&values),
                    effect,
                    low,
                    high,
                    bias,
                    bias_low,
                    bias_high,
                });
            }
        }
        let any_run_is = |status| runs.iter().any(|run| run.status == status);
        let status = if any_run_is("failed") {
            RunStatus::Failed
        } else if any_run_is("unfinished") {
            RunStatus::Interrupted
        } else {
            RunStatus::Complete
        };
        Self {
            out: folder.display().to_string(),
            name: design.name.clone(),
            status,
            warm_up: design.warm_up,
            ticks: design.ticks,
            seeds: design.seeds,
            models: design.models.clone(),
            teaching_tokens: design.teaching.as_ref().map(|teaching| teaching.tokens),
            students: design.replicates(),
            outcomes: design.outcomes.clone(),
            warnings: warnings(design, &runs),
            arms,
            effects,
            runs,
        }
    }

    pub(super) fn save_outcomes(&self, folder: &ExperimentFolder) -> Result<(), Error> {
        let mut rows = Vec::new();
        for (run, ArmFinding { arm, .. }) in self.runs.iter().zip(self.arms.iter().cycle()) {
            rows.extend(self.outcomes.iter().zip(&run.values).map(|(outcome, &value)| {
                OutcomeRow {
                    arm: arm.name.as_deref(),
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
        Ok(folder.save_outcomes(&rows)?)
    }
}

impl ArmEffect {
    /// Formats the mean, and the effect and the bias with their intervals. The number of decimal places suits the
    /// narrowest interval among the outcome's `effects`.
    pub fn figures(&self, effects: &[Self]) -> [String; 5] {
        let widths = effects
            .iter()
            .filter_map(|effect| Some(effect.high? - effect.low?))
            .filter(|&width| width > 1e-12);
        let largest = effects
            .iter()
            .filter_map(|effect| effect.mean)
            .fold(0.0, |most, mean| mean.abs().max(most));
        let scale =
            widths.reduce(f64::min).unwrap_or(if largest > 0.0 { largest / 100.0 } else { 1.0 });
        let places = (1.0 - scale.log10().floor()).clamp(0.0, 9.0) as usize;
        let signed = |value: f64| format!("{value:+.places$}");
        let mean = self.mean.map_or("-".into(), |mean| format!("{mean:.places$}"));
        let estimate = |value: Option<f64>| value.map_or("-".into(), signed);
        let range = |low: Option<f64>, high| {
            low.zip(high)
                .map_or("-".into(), |(low, high)| format!("{} to {}", signed(low), signed(high)))
        };
        match self.baseline {
            Some(_) => [
                mean,
                estimate(self.effect),
                range(self.low, self.high),
                estimate(self.bias),
                range(self.bias_low, self.bias_high),
            ],
            None => [mean, "baseline".into(), String::new(), String::new(), String::new()],
        }
    }
}

fn warnings(design: &ExperimentDesign, runs: &[RunFinding]) -> Vec<String> {
    let mut warnings = design.warnings.clone();
    warnings.extend(design.teaching.iter().flat_map(|teaching| teaching.warnings.clone()));
    let runs_of = |arm: usize| runs.iter().skip(arm).step_by(design.arms.len());
    let complete = || runs.iter().filter(|run| run.digest.is_some());
    if let failed @ 1.. = runs.iter().filter(|run| run.error.is_some()).count() {
        warnings.push(format!(
            "{failed} of the {} runs failed, and their seeds are left out of those arms' effects, which may bias them",
            runs.len()
        ));
    }
    let versions: BTreeSet<&str> =
        runs.iter().flat_map(|run| &run.writers).map(|version| &**version).collect();
    if versions.len() > 1 {
        warnings.push(format!(
            "its runs are from populace {}, so a rule that was corrected in between may pass for an effect",
            Vec::from_iter(versions).join(" and ")
        ));
    }
    if design.seeds == 1 {
        warnings.push("an interval needs two seeds or more".into());
    }
    for (outcome_index, OutcomeMeasure { name, from, to, .. }) in design.outcomes.iter().enumerate()
    {
        if let count @ 1.. = complete().filter(|run| run.values[outcome_index].is_none()).count() {
            warnings.push(format!("`{name}` has no value from tick {from} to {to} in {count} complete runs, which its effects leave out"));
        }
    }
    for (arm_index, planned) in design.arms.iter().enumerate() {
        let label = planned.arm.label();
        let baseline = planned.arm.baseline;
        let digests: Vec<_> = runs_of(arm_index)
            .zip(runs_of(baseline))
            .filter_map(|(a, b)| a.digest.zip(b.digest))
            .collect();
        if arm_index != baseline && !digests.is_empty() && digests.iter().all(|(a, b)| a == b) {
            warnings.push(format!(
                "the arm `{label}` has exactly its baseline's rows, so it changed nothing"
            ));
        }
    }
    if let Some(teaching) = design.teaching.as_ref().filter(|_| complete().next().is_some()) {
        let is_unaudited = |name: &&String| !complete().any(|run| run.audited.contains(*name));
        let with_readings = complete().flat_map(|run| &run.with_readings);
        let asked: BTreeSet<_> = teaching.taught.iter().chain(with_readings).collect();
        let names: Vec<_> = asked.into_iter().filter(is_unaudited).cloned().collect();
        if !names.is_empty() {
            warnings.push(format!(
                "with no audit in any run, the student's error is unknown on `{}`; raise `audit_budget`",
                names.join("`, `")
            ));
        }
    }
    // Most runs give the same warnings with different figures, so each is kept only once.
    let mut seen = BTreeSet::new();
    for run in complete() {
        let is_new =
            |warning: &&String| seen.insert(warning.replace(|c: char| c.is_ascii_digit(), ""));
        warnings.extend(
            run.warnings.iter().filter(is_new).map(|warning| format!("{}: {warning}", run.run)),
        );
    }
    warnings
}
