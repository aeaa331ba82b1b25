//! The result of credit assignment: a run's candidate decisions, each with its credit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sim_data::Error;

use super::config::CreditConfig;
use super::disk_stack::DiskStack;
use super::labels::StepLabel;
use super::methods::DiscountedReturn;
use super::option_model::OptionModel;

/// What one decision earned.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Credit {
    /// The tick at which the trajectory's reward was paid.
    pub period_end: u32,
    pub reward: f64,
    pub discounted_return: f64,
    /// The advantage before shaping. Under [`Baseline::Start`](super::config::Baseline::Start), it
    /// is `None` in an agent's first period.
    pub advantage: Option<f64>,
    /// The lowest advantage that is selected, if only a top share is.
    pub threshold: Option<f64>,
    /// The share of the trajectory's decisions that the model answered.
    pub model_share: f64,
}

/// A candidate decision, with its credit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct CreditedStep {
    pub decision: u64,
    pub tick: u32,
    pub agent: u32,
    /// A hash of the question and the option that was taken.
    pub choice: u64,
    pub option_count: u8,
    /// The decision's episode. It is set only if the game's payoff is part of the reward.
    pub episode: Option<u64>,
    /// The credit is `None` if no reward came after the decision.
    pub credit: Option<Credit>,
    pub label: Option<StepLabel>,
    /// Whether the step belongs to the test split.
    pub is_test: bool,
}

impl CreditedStep {
    /// Returns the advantage, with the label's shaping added.
    pub(crate) fn advantage(&self, config: &CreditConfig) -> Option<f64> {
        Some(self.credit?.advantage? + config.shaping * self.label.map_or(0.0, StepLabel::score))
    }

    /// Returns whether the step is in the top share or, if none is set, better than its baseline.
    pub(crate) fn is_selected(&self, config: &CreditConfig) -> bool {
        let threshold = self.credit.and_then(|credit| credit.threshold);
        self.advantage(config).is_some_and(|advantage| {
            threshold.map_or(advantage > 0.0, |threshold| advantage >= threshold)
        })
    }
}

/// One tick's candidates and rewards.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct TickSteps {
    pub tick: u32,
    /// The candidates, in the order of their decision ids.
    pub steps: Vec<CreditedStep>,
    /// Each agent's weighted reward in this tick.
    pub rewards: BTreeMap<u32, f64>,
}

/// What the tables say about a run as a whole.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunOutline {
    /// The number of decisions that each source answered, whether or not they are candidates.
    pub decisions_by_source: Vec<(String, u64)>,
    /// The name of the reward that ends periods. It is `None` if no term was ever paid.
    pub period_reward: Option<String>,
    pub has_decisions_outside_games: bool,
    /// The ticks at which periods end, in order.
    pub period_ends: Vec<u32>,
    pub mean_period_reward: f64,
    /// The reward for the period in which an agent dies or leaves, and for each one after it.
    pub exit_reward: f64,
    /// The number of agents that were paid that reward.
    pub exits: u64,
    /// The share of the variance of the periods' returns that the value model explains.
    pub explained_by_state: Option<f64>,
    /// The number of decisions that are not candidates because a term of their reward is null.
    pub unjudged: u64,
}

impl RunOutline {
    /// Returns the number of periods that end after `tick`.
    pub(crate) fn periods_after(&self, tick: u32) -> usize {
        self.period_ends.len() - self.period_ends.partition_point(|&end| end <= tick)
    }

    /// Returns the return of an agent that died or left at `tick`, from the next period on. Without
    /// it, a short life would lose nothing by being short.
    pub(crate) fn after_exit(&self, tick: u32, discount: f64) -> DiscountedReturn {
        let periods = self.periods_after(tick.saturating_sub(1)).saturating_sub(1);
        DiscountedReturn::steady(self.exit_reward, periods, discount)
    }
}

/// A run's candidates with their credit, held in a temporary file.
pub(crate) struct RunCredit {
    /// The ticks that have not been read yet, with the earliest on top.
    pub(super) ticks: DiskStack<TickSteps>,
    pub outline: RunOutline,
    /// The option model, if the export needs one and the log has choices to fit it to.
    pub option_model: Option<OptionModel>,
    /// The number of candidates that are left out because their episode and their agent are in
    /// different splits.
    pub straddling: u64,
}

impl RunCredit {
    /// Returns the next tick that has a candidate, a game's turn, a reward or an exit.
    pub(crate) fn next_tick(&mut self) -> Result<Option<TickSteps>, Error> {
        self.ticks.pop()
    }
}
