//! The reasons why a decision is left out of an export.

use serde::Serialize;

use super::settings::Export;
use crate::credit::config::CreditConfig;
use crate::credit::steps::CreditedStep;
use crate::dataset::formats::DatasetFormat;

/// The number of decisions that were left out for one reason.
#[derive(Debug, Serialize)]
pub struct LeftOut {
    pub(super) reason: Omission,
    pub count: u64,
    pub message: &'static str,
}

/// A reason for leaving a decision out. [`Omission::message`] explains each one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Omission {
    Unrewarded,
    Unjudged,
    FirstPeriod,
    Straddling,
    BelowTop,
    Limit,
    Markup,
    CutOff,
    Unvoiced,
    OneOption,
    Unexplored,
    NoReturn,
    NoGap,
}

impl Omission {
    pub(super) fn message(self) -> &'static str {
        match self {
            Self::Unrewarded => {
                "no reward came after them before the run, or their agent's stay, ended"
            }
            Self::Unjudged => "the judge gave their player no score; --reward names other terms",
            Self::CutOff => "their spoken line was cut off, so only the line is left out",
            Self::Unvoiced => {
                "their conversation has words in only some turns; `populace voice` adds the rest"
            }
            Self::Unexplored => {
                "the log has too little on one of their options; --rollouts tries it"
            }
            Self::FirstPeriod => {
                "they are in their agent's first period, which --baseline start has nothing to compare with"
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
                "neither option of their pair was clearly better; a larger run, more --rollouts or a lower --min-gap keeps more"
            }
        }
    }
}

impl Export {
    /// Returns the reason to leave a candidate out, if the tables alone give one.
    pub(super) fn omission(&self, step: &CreditedStep, config: &CreditConfig) -> Option<Omission> {
        match (self.format, step.credit) {
            (DatasetFormat::Transitions, _) => None,
            (_, None) => Some(Omission::Unrewarded),
            (format, _) if format.has_payoffs() && step.option_count < 2 => {
                Some(Omission::OneOption)
            }
            (DatasetFormat::Sft | DatasetFormat::Kto, Some(credit))
                if credit.advantage.is_none() =>
            {
                Some(Omission::FirstPeriod)
            }
            // With a judge, the advantage is not final until the step is labelled in the replay.
            _ => (self.judge.is_none() && self.is_below_top(step, config))
                .then_some(Omission::BelowTop),
        }
    }

    /// Returns whether `--top` excludes the step. Only `sft` drops such steps.
    pub(super) fn is_below_top(&self, step: &CreditedStep, config: &CreditConfig) -> bool {
        self.format == DatasetFormat::Sft && self.top.is_some() && !step.is_selected(config)
    }
}
