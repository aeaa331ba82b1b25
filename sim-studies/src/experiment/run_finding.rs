//! What one run of an experiment came to, from its tables.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use sim_data::{Digest, StoredRun};
use sim_report::mean;
use sim_runner::Error;

use super::config::OutcomeStatistic;
use super::design::{Design, Task};

#[derive(Debug, Default, Serialize)]
pub struct RunFinding {
    /// Its folder, within the experiment's.
    pub run: String,
    pub arm: Option<String>,
    pub label: String,
    pub seed: u64,
    /// `complete`, `failed` or `unfinished`.
    pub status: &'static str,
    pub error: Option<String>,
    pub digest: Option<Digest>,
    /// One for each outcome.
    pub values: Vec<Option<f64>>,
    #[serde(skip)]
    pub(super) audits: (u64, f64, f64),
    #[serde(skip)]
    pub(super) audited: BTreeSet<String>,
    #[serde(skip)]
    pub(super) warnings: Vec<String>,
    /// The versions of populace that ran it.
    #[serde(skip)]
    pub(super) writers: Vec<String>,
}

impl RunFinding {
    pub(super) fn read(folder: &Path, design: &Design, task: Task) -> Self {
        let mut run = Self {
            run: design.place(task),
            arm: task.arm.and_then(|at| design.arms[at].arm.arm.clone()),
            label: task.arm.map(|at| design.arms[at].arm.label()).unwrap_or_default(),
            seed: task.seed,
            values: vec![None; design.outcomes.len()],
            ..Self::default()
        };
        let cause = |task| {
            std::fs::read_to_string(design.error_file(folder, task))
                .ok()
                .map(|it| it.trim().to_owned())
        };
        run.error = match design.is_done(folder, task) {
            true => run.measure(folder, design).err().map(|error| error.to_string()),
            false => cause(task)
                .or_else(|| Some(format!("its warm-up failed: {}", cause(design.needs(task)?)?))),
        };
        run.status = match (&run.error, run.digest) {
            (Some(_), _) => "failed",
            (None, Some(_)) => "complete",
            (None, None) => "unfinished",
        };
        run
    }

    fn measure(&mut self, folder: &Path, design: &Design) -> Result<(), Error> {
        let run = StoredRun::open_unlocked(&folder.join(&self.run))?;
        ["metrics", "calls"].iter().try_for_each(|table| run.verify_table(table))?;
        let mut series = vec![Vec::new(); design.outcomes.len()];
        run.scan("metrics").each(["tick", "name", "value"], |[tick, name, value]| {
            for (outcome, series) in design.outcomes.iter().zip(&mut series) {
                let is_in = tick
                    .number()
                    .is_some_and(|it| (outcome.from.into()..=outcome.to.into()).contains(&it));
                series.extend(
                    (is_in && name.text() == Some(&outcome.metric)).then(|| value.number()),
                );
            }
        })?;
        let own = run.scan("calls").during(design.warm_up + 1..=design.ticks);
        own.each(
            ["question", "student_error", "average_error"],
            |[question, student, average]| {
                if let Some((student, average)) = student.number().zip(average.number()) {
                    self.audits =
                        (self.audits.0 + 1, self.audits.1 + student, self.audits.2 + average);
                    self.audited.extend(question.text().map(str::to_owned));
                }
            },
        )?;
        let manifest = run.manifest();
        self.values = design
            .outcomes
            .iter()
            .zip(series)
            .map(|(outcome, series)| summed_up(outcome.statistic, series))
            .collect();
        self.writers = manifest.writers.iter().map(|it| it.populace.clone()).collect();
        (self.digest, self.warnings) = (Some(manifest.digest), manifest.warnings.clone());
        Ok(())
    }
}

/// Rows with no value are passed over, unless it is the last that is wanted.
fn summed_up(statistic: OutcomeStatistic, series: Vec<Option<f64>>) -> Option<f64> {
    let values = series.iter().flatten().copied();
    match statistic {
        OutcomeStatistic::Last => *series.last()?,
        OutcomeStatistic::Mean => mean(&values.collect::<Vec<_>>()),
        OutcomeStatistic::Sum => values.reduce(|a, b| a + b),
        OutcomeStatistic::Min => values.reduce(f64::min),
        OutcomeStatistic::Max => values.reduce(f64::max),
    }
}
