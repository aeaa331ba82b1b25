//! Measures the outcomes of one run of an experiment, from the run's tables.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use sim_data::{Digest, StoredRun};
use sim_report::mean;
use sim_runner::Error;

use super::config::{OutcomeMeasure, OutcomeStatistic};
use super::design::{ExperimentDesign, ExperimentTask};

/// The state and the outcomes of one run.
#[derive(Debug, Default, Serialize)]
pub struct RunFinding {
    /// The run's folder, relative to the experiment's.
    pub run: String,
    pub arm: Option<String>,
    pub label: String,
    pub seed: u64,
    /// The status is `complete`, `failed` or `unfinished`.
    pub status: &'static str,
    pub error: Option<String>,
    pub digest: Option<Digest>,
    /// The run's value of each outcome.
    pub values: Vec<Option<f64>>,
    #[serde(skip)]
    pub(super) audits: AuditTotals,
    /// The questions that had at least one audit.
    #[serde(skip)]
    pub(super) audited: BTreeSet<String>,
    /// The questions for which the model read any words.
    #[serde(skip)]
    pub(super) with_readings: BTreeSet<String>,
    #[serde(skip)]
    pub(super) calibration: BTreeMap<String, f64>,
    #[serde(skip)]
    pub(super) warnings: Vec<String>,
    /// The versions of populace that wrote this run.
    #[serde(skip)]
    pub(super) writers: Vec<String>,
}

/// The number of a run's audits after the warm-up, and the sums of their errors.
#[derive(Debug, Default)]
pub(super) struct AuditTotals {
    pub(super) count: u64,
    pub(super) student_error: f64,
    pub(super) average_error: f64,
}

impl RunFinding {
    pub(super) fn read(folder: &Path, design: &ExperimentDesign, task: ExperimentTask) -> Self {
        let mut run = Self {
            run: design.run_folder(task),
            arm: task.arm.and_then(|arm| design.arms[arm].arm.name.clone()),
            label: task.arm.map(|arm| design.arms[arm].arm.label()).unwrap_or_default(),
            seed: task.seed,
            values: vec![None; design.outcomes.len()],
            ..Self::default()
        };
        let cause = |task| {
            std::fs::read_to_string(folder.join(design.error_file(task)))
                .ok()
                .map(|text| text.trim().to_owned())
        };
        run.error = match design.is_done(folder, task) {
            true => run.measure(folder, design).err().map(|error| error.to_string()),
            false => cause(task).or_else(|| {
                Some(format!("its warm-up failed: {}", cause(design.warm_up_of(task)?)?))
            }),
        };
        run.status = match (&run.error, run.digest) {
            (Some(_), _) => "failed",
            (None, Some(_)) => "complete",
            (None, None) => "unfinished",
        };
        run
    }

    fn measure(&mut self, folder: &Path, design: &ExperimentDesign) -> Result<(), Error> {
        let run = StoredRun::open_unlocked(&folder.join(&self.run))?;
        ["metrics", "calls"].iter().try_for_each(|table| run.verify_table(table))?;
        let mut series = OutcomeSeries::new(design);
        series.read(&run, design.ticks)?;
        let calls = run.scan("calls").during(design.warm_up + 1..=design.ticks);
        calls.each(
            ["question", "purpose", "student_error", "average_error"],
            |[question, purpose, student, average]| {
                if purpose.text() == Some("reading") {
                    self.with_readings.extend(question.text().map(str::to_owned));
                }
                if let Some((student, average)) = student.number().zip(average.number()) {
                    self.audits.count += 1;
                    self.audits.student_error += student;
                    self.audits.average_error += average;
                    self.audited.extend(question.text().map(str::to_owned));
                }
            },
        )?;
        let manifest = run.manifest();
        self.values = series.values();
        self.writers = manifest.writers.iter().map(|writer| writer.populace.clone()).collect();
        self.digest = Some(manifest.digest);
        self.calibration = manifest.calibration.clone();
        self.warnings = manifest.warnings.clone();
        Ok(())
    }
}

/// The rows of `metrics` that each of an experiment's outcomes is made from.
pub(super) struct OutcomeSeries<'a> {
    outcomes: &'a [OutcomeMeasure],
    series: Vec<Vec<Option<f64>>>,
}

impl<'a> OutcomeSeries<'a> {
    pub(super) fn new(design: &'a ExperimentDesign) -> Self {
        Self { outcomes: &design.outcomes, series: vec![Vec::new(); design.outcomes.len()] }
    }

    /// Adds a run's rows up to the tick `until`.
    pub(super) fn read(&mut self, run: &StoredRun, until: u32) -> Result<(), Error> {
        let rows = run.scan("metrics").during(0..=until);
        Ok(rows.each(["tick", "name", "value"], |[tick, name, value]| {
            if let Some((tick, name)) = tick.id().zip(name.text()) {
                self.add(tick, name, value.number());
            }
        })?)
    }

    pub(super) fn add(&mut self, tick: u32, metric: &str, value: Option<f64>) {
        for (outcome, series) in self.outcomes.iter().zip(&mut self.series) {
            if (outcome.from..=outcome.to).contains(&tick) && metric == outcome.metric {
                series.push(value);
            }
        }
    }

    /// Returns the value of each outcome.
    pub(super) fn values(self) -> Vec<Option<f64>> {
        let outcomes = self.outcomes.iter().zip(self.series);
        outcomes.map(|(outcome, series)| summarise(outcome.statistic, series)).collect()
    }
}

/// Reduces a metric's rows to one number. Rows with no value are skipped, except that `Last` gives
/// the last row even if it has no value.
fn summarise(statistic: OutcomeStatistic, series: Vec<Option<f64>>) -> Option<f64> {
    let values = series.iter().flatten().copied();
    match statistic {
        OutcomeStatistic::Last => *series.last()?,
        OutcomeStatistic::Mean => mean(&values.collect::<Vec<_>>()),
        OutcomeStatistic::Sum => values.reduce(|a, b| a + b),
        OutcomeStatistic::Min => values.reduce(f64::min),
        OutcomeStatistic::Max => values.reduce(f64::max),
    }
}
