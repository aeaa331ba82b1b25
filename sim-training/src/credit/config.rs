//! The settings that say how credit is computed for one run.

use sim_core::Source;

use super::labels::LabelRule;

/// The value that is subtracted from a return to give the advantage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Baseline {
    /// In a game, subtracts the value of each turn's situation. Outside games, subtracts the value
    /// of the agent's state at the start of the period.
    Value,
    /// In a game, it is the same as `Value`. Outside games, subtracts the previous period's return.
    Start,
    /// In a game, subtracts the role's running mean payoff. Outside games, it is the same as
    /// `Value`.
    Role,
    /// Subtracts nothing.
    None,
}

/// One term of the weighted sum that makes up the reward.
#[derive(Clone, Debug)]
pub(crate) struct RewardTerm {
    pub name: String,
    /// Whether the term uses the reward's value from before it was standardised.
    pub is_raw: bool,
    pub weight: f64,
}

impl RewardTerm {
    /// Returns the term's unweighted value in a row of `rewards`, or `None` if the row is for
    /// another reward.
    pub(crate) fn value_in(&self, name: &str, value: f64, raw: Option<f64>) -> Option<f64> {
        if self.name != name {
            return None;
        }
        if self.is_raw { raw } else { Some(value) }
    }
}

/// An export's credit settings, with their defaults filled in from one run's worlds.
#[derive(Clone, Debug)]
pub(crate) struct CreditConfig {
    pub terms: Vec<RewardTerm>,
    /// The reward for dying or leaving. If it is not set, it follows from the run's rewards.
    pub exit_reward: Option<f64>,
    /// The discount factor for each period.
    pub discount: f64,
    pub baseline: Baseline,
    /// The lambda of generalised advantage estimation, for each turn of a game.
    pub turn_decay: f64,
    /// A column of `agents`. Each term is standardised among the agents that share a value in it.
    pub group: Option<String>,
    /// The rules that label decisions. The first rule that matches applies.
    pub labels: Vec<LabelRule>,
    /// The weight of a label's score in the advantage.
    pub shaping: f64,
    /// The share of each period's trajectories that is selected.
    pub top: Option<f64>,
    /// Whether a game's turn is ranked only against the turns in the same situation.
    pub by_situation: bool,
    /// The sources whose answers can be candidates.
    pub sources: Vec<Source>,
    /// The questions whose answers can be candidates.
    pub questions: Vec<String>,
    /// The questions that are choices among people, which the option model leaves out.
    pub with_shortlists: Vec<String>,
    /// The number of ticks that a rollout continues after its decision's period ends.
    pub horizon: u32,
    /// Whether to fit the option model.
    pub estimates_options: bool,
    /// The share of the agents that goes to the test split.
    pub test_share: f64,
}
