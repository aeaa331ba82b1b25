//! What went into an export, and what was left out.

use std::collections::BTreeMap;

use serde::Serialize;
use sim_runner::Error;

use super::Export;
use crate::credit::{Recipe, Step};
use crate::dataset::formats::Format;

#[derive(Debug, Serialize)]
pub struct LeftOut {
    reason: Omission,
    pub count: u64,
    pub message: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Omission {
    Unrewarded,
    Unjudged,
    Gone,
    FirstPeriod,
    Straddling,
    BelowTop,
    Limit,
    Markup,
    OneOption,
    Fatal,
    NoReturn,
    NoGap,
}

impl Omission {
    fn reason(self) -> &'static str {
        match self {
            Self::Unrewarded => "no reward came after them; a longer run gives them one",
            Self::Unjudged => "the judge gave their player no score; --reward names other terms",
            Self::Gone => "their agent died or left before a reward; --exit-reward gives that one",
            Self::Fatal => {
                "whether their agent dies or leaves depends on the option; give --exit-reward"
            }
            Self::FirstPeriod => {
                "they are in their agent's first period, which has no baseline; --baseline none keeps them"
            }
            Self::Straddling => "their episode is in the other split than their agent",
            Self::BelowTop => "they are not in the top share",
            Self::Limit => "they were not drawn, under --limit",
            Self::Markup => "they have text that a tokenizer could take for a control token",
            Self::OneOption => "only one option was open",
            Self::NoReturn => {
                "their agent had no reward under some option, in some rollout; raise --horizon, \
                 or if the reward is a judge's, which rollouts lack, name another with --reward"
            }
            Self::NoGap => {
                "no option was clearly better than another; raise --rollouts, or lower --min-gap"
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    /// The decisions that the tables let through.
    pub(super) candidates: u64,
    /// All of the runs' decisions.
    pub(super) sources: BTreeMap<String, u64>,
    omitted: BTreeMap<Omission, u64>,
    /// The rows by the model's share of their trajectory: none of it, under half, more, and all.
    pub(super) shares: [u64; 4],
    total_share: f64,
    /// The decisions that were selected by their advantage, and all that had one.
    pub(super) ranked: (u64, u64),
}

impl Tally {
    pub(super) fn admit(&mut self, omission: Option<Omission>) -> bool {
        self.candidates += u64::from(omission.is_none());
        omission.inspect(|&omission| self.omit_many(omission, 1)).is_none()
    }

    pub(super) fn rank(&mut self, step: &Step, recipe: &Recipe) {
        self.ranked.0 += u64::from(step.is_selected(recipe));
        self.ranked.1 += u64::from(step.advantage(recipe).is_some());
    }

    /// Fails if there was a selection to make, and it told no decision from another.
    pub(super) fn check_selection(&self, export: &Export) -> Result<(), Error> {
        let selects = export.top.map_or(export.format == Format::Kto, |share| share < 1.0);
        match self.ranked {
            (selected, all @ 1..) if selects && (selected == 0 || selected == all) => {
                Err(Error::Usage(format!(
                    "selection by advantage picks {selected} of the {all} decisions, so there is nothing to learn from; \
                 the reward may be the same for all, or too few agents have rows"
                )))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn omit_many(&mut self, omission: Omission, count: u64) {
        *self.omitted.entry(omission).or_default() += count;
    }

    pub(super) fn add_sources(&mut self, sources: &[(String, u64)]) {
        for (source, count) in sources {
            *self.sources.entry(source.clone()).or_default() += count;
        }
    }

    pub(super) fn add_row(&mut self, model_share: f64) {
        let steps = [model_share > 0.0, model_share >= 0.5, model_share >= 1.0];
        self.shares[steps.into_iter().filter(|&step| step).count()] += 1;
        self.total_share += model_share;
    }

    pub(super) fn model_share(&self) -> Option<f64> {
        let rows: u64 = self.shares.iter().sum();
        (rows > 0).then(|| self.total_share / rows as f64)
    }

    pub(super) fn left_out(&self) -> Vec<LeftOut> {
        let omitted = self.omitted.iter().filter(|&(_, &count)| count > 0);
        omitted
            .map(|(&reason, &count)| LeftOut { reason, count, message: reason.reason() })
            .collect()
    }

    pub(super) fn answered(&self) -> String {
        let counts: Vec<_> =
            self.sources.iter().map(|(name, count)| format!("{name} {count}")).collect();
        counts.join(", ")
    }

    pub(super) fn why_empty(&self, export: &Export) -> Error {
        let reasons: String =
            self.left_out().iter().map(|it| format!("\n  {}: {}", it.count, it.message)).collect();
        let sources: Vec<_> = export.sources.iter().map(|source| source.name()).collect();
        Error::Usage(match reasons.is_empty() {
            true if self.sources.is_empty() => "there is nothing to export: nobody has made a decision. If the run has stopped early, resume it".into(),
            true if export.format.has_counterfactuals() && sources.iter().any(|it| self.sources.contains_key(*it)) => format!(
                "there is nothing to export: `{}` answered no question that counts. `{}` leaves out \
                 choices among people, and any that --question does not name",
                sources.join("` or `"),
                export.format.name()
            ),
            true => format!(
                "there is nothing to export: no question that counts was answered by `{}`. The \
                 decisions by source are: {}. Choose another --source, or run with --mind model",
                sources.join("` or `"),
                self.answered()
            ),
            false => format!("there is nothing to export. These decisions were left out:{reasons}"),
        })
    }
}
