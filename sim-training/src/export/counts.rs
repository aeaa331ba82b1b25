//! Counts what went into an export and what was left out, and explains an export that is empty.

use std::collections::BTreeMap;

use sim_data::StoredRun;
use sim_runner::Error;

use super::cost::ExportCost;
use super::omissions::{LeftOut, Omission};
use super::settings::Export;
use super::signal::SignalCounts;
use crate::credit::config::CreditConfig;
use crate::credit::steps::CreditedStep;
use crate::dataset::formats::DatasetFormat;

/// The running totals of an export, over all its runs.
#[derive(Default)]
pub(super) struct ExportCounts {
    /// The number of candidates that the tables give no reason to leave out.
    pub(super) candidates: u64,
    /// The number of decisions that each source answered, whether or not they are candidates.
    decisions_by_source: BTreeMap<String, u64>,
    omitted: BTreeMap<Omission, u64>,
    /// The number of rows in whose trajectory the model answered none of the decisions, under half,
    /// half or more, and all.
    pub(super) rows_by_model_share: [u64; 4],
    model_share_sum: f64,
    /// The number of decisions that have an advantage.
    pub(super) ranked: u64,
    /// The number of decisions that were selected by their advantage.
    pub(super) selected: u64,
    /// Whether any rollouts had minds that could not follow their run.
    pub(super) has_lost_minds: bool,
    /// The number of rows that are spoken lines.
    pub(super) lines: u64,
    /// The number of decisions whose options were played out.
    pub(super) rolled_out: u64,
    pub(super) signal: SignalCounts,
    pub(super) cost: ExportCost,
}

impl ExportCounts {
    /// Counts a candidate as kept or as left out. Returns whether it is kept.
    pub(super) fn admit(&mut self, omission: Option<Omission>) -> bool {
        self.candidates += u64::from(omission.is_none());
        omission.inspect(|&omission| self.omit(omission, 1)).is_none()
    }

    /// Counts whether a step has an advantage, and whether it is selected.
    pub(super) fn add_selection(&mut self, step: &CreditedStep, config: &CreditConfig) {
        self.selected += u64::from(step.is_selected(config));
        self.ranked += u64::from(step.advantage(config).is_some());
    }

    /// Returns whether the payoffs came from the log, and it told the options apart no better than
    /// chance.
    pub(super) fn lacks_evidence(&self) -> bool {
        let signal = self.signal.signal();
        let was_asked = signal.compared > 0 || self.omitted.contains_key(&Omission::Unexplored);
        self.rolled_out == 0 && was_asked && self.signal.is_within_chance()
    }

    /// Fails if the export selects by advantage, and that selects every decision or none.
    pub(super) fn check_selection(&self, export: &Export) -> Result<(), Error> {
        let selects = export.top.map_or(export.format == DatasetFormat::Kto, |share| share < 1.0);
        match (self.selected, self.ranked) {
            (selected, all @ 1..) if selects && (selected == 0 || selected == all) => {
                Err(Error::Usage(format!(
                    "selection by advantage picks {selected} of the {all} decisions, so there is nothing to learn from; \
                 the reward may be the same for all, or too few agents have rows"
                )))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn omit(&mut self, omission: Omission, count: u64) {
        *self.omitted.entry(omission).or_default() += count;
    }

    pub(super) fn add_sources(&mut self, sources: &[(String, u64)]) {
        for (source, count) in sources {
            *self.decisions_by_source.entry(source.clone()).or_default() += count;
        }
    }

    pub(super) fn add_row(&mut self, model_share: f64) {
        let levels = [model_share > 0.0, model_share >= 0.5, model_share >= 1.0];
        self.rows_by_model_share[levels.into_iter().filter(|&is_reached| is_reached).count()] += 1;
        self.model_share_sum += model_share;
    }

    pub(super) fn mean_model_share(&self) -> Option<f64> {
        let rows: u64 = self.rows_by_model_share.iter().sum();
        (rows > 0).then(|| self.model_share_sum / rows as f64)
    }

    pub(super) fn left_out(&self) -> Vec<LeftOut> {
        let omitted = self.omitted.iter().filter(|&(_, &count)| count > 0);
        omitted
            .map(|(&reason, &count)| LeftOut { reason, count, message: reason.message() })
            .collect()
    }

    /// Lists each source with its number of decisions, as in "model 12, rules 30".
    pub(super) fn describe_sources(&self) -> String {
        let counts: Vec<_> = self
            .decisions_by_source
            .iter()
            .map(|(name, count)| format!("{name} {count}"))
            .collect();
        counts.join(", ")
    }

    /// Returns the error for an export that was asked for speech, and has none.
    pub(super) fn why_no_lines(&self, runs: &[(StoredRun, CreditConfig)]) -> Result<Error, Error> {
        let mut spoken = 0;
        for (run, _) in runs {
            run.scan("utterances")
                .each(["text"], |[text]| spoken += u64::from(text.text().is_some()))?;
        }
        let cut_off = self.omitted.get(&Omission::CutOff).unwrap_or(&0);
        Ok(Error::Usage(match spoken {
            0 => "--speech gives no rows: the model spoke no line. Run with --mind model, or with a larger --budget".into(),
            _ => format!(
                "--speech gives no rows: of the {spoken} lines that the model spoke, {cut_off} were cut off, and the \
                 rest have no move among the exported decisions. Leave out --source, --question, --limit or --top"
            ),
        }))
    }

    /// Returns the error for an export with no rows, which says why it has none.
    pub(super) fn why_empty(&self, export: &Export, sources: &[&str]) -> Error {
        let reasons: String = self
            .left_out()
            .iter()
            .map(|LeftOut { count, message, .. }| format!("\n  {count}: {message}"))
            .collect();
        Error::Usage(match reasons.is_empty() {
            true if self.decisions_by_source.is_empty() => "there is nothing to export: nobody has made a decision. If the run has stopped early, resume it".into(),
            true if export.format.has_payoffs() && sources.iter().any(|name| self.decisions_by_source.contains_key(*name)) => format!(
                "there is nothing to export: `{}` answered no question that counts. `{}` leaves out \
                 choices among people, and any that --question does not name",
                sources.join("` or `"),
                export.format.name()
            ),
            true => format!(
                "there is nothing to export: no question that counts was answered by `{}`. The \
                 decisions by source are: {}. Choose another --source, or leave that flag out",
                sources.join("` or `"),
                self.describe_sources()
            ),
            false => format!("there is nothing to export. These decisions were left out:{reasons}"),
        })
    }
}
