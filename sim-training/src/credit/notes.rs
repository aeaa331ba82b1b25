//! The notes on each tick that the forward pass keeps for the backward passes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::agent_states::StateRow;
use super::labels::StepLabel;
use super::option_model::Surprises;

/// An episode's id, and the id of an agent that plays in it.
pub(super) type PlayerKey = (u64, u32);

/// A decision that credit needs: a candidate, or any decision in an episode.
#[derive(Serialize, Deserialize)]
pub(super) struct NotedTurn {
    pub(super) decision: u64,
    pub(super) agent: u32,
    pub(super) episode: Option<u64>,
    /// A hash of the role, the question and the cues.
    pub(super) situation: u64,
    /// A hash of the question and the option that was taken.
    pub(super) choice: u64,
    pub(super) option_count: u8,
    pub(super) label: Option<StepLabel>,
    pub(super) is_candidate: bool,
    pub(super) is_by_model: bool,
}

/// An agent's period that has just ended.
#[derive(Serialize, Deserialize)]
pub(super) struct ClosedPeriod {
    pub(super) agent: u32,
    /// The sum of the period's rewards, without the reward for an exit.
    pub(super) reward: f64,
    pub(super) is_exit: bool,
    pub(super) stats: PeriodStats,
}

/// What is known so far about an agent's current period.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct PeriodStats {
    /// The reward of the period before. It is `None` in the agent's first period.
    pub(super) previous_reward: Option<f64>,
    pub(super) decisions: u32,
    pub(super) decisions_by_model: u32,
    /// Whether any candidate takes its credit from this period, and not from a game.
    pub(super) has_candidate: bool,
    /// The agent's state before the first decision that takes its credit from this period.
    pub(super) start: Option<StateRow>,
    pub(super) surprises: Surprises,
}

/// One player's part in an episode.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct PlayerEpisode {
    /// A hash of the game and the role.
    pub(super) role: u64,
    pub(super) payoff: f64,
    /// The payoff minus the role's baseline.
    pub(super) role_advantage: f64,
    /// The player's turns, as indices into [`TickNotes::turns`].
    pub(super) turns: Vec<usize>,
}

/// What the backward pass needs to know about one tick.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct TickNotes {
    pub(super) tick: u32,
    pub(super) turns: Vec<NotedTurn>,
    /// Each agent's weighted reward in this tick.
    pub(super) rewards: BTreeMap<u32, f64>,
    /// Whether the tick ends the period of everyone who has had a reward in theirs.
    pub(super) ends_period: bool,
    pub(super) closed_periods: Vec<ClosedPeriod>,
    pub(super) players: BTreeMap<PlayerKey, PlayerEpisode>,
}
