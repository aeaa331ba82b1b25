//! A training example: everything about one decision that any format may write.

use std::collections::BTreeMap;

use sim_core::Source;

use crate::credit::steps::CreditedStep;

/// What an agent faced when it made a decision.
#[derive(Clone, Debug)]
pub(crate) struct DecisionState {
    pub tick: u32,
    pub question: String,
    /// The prompt as one string, in the model's chat format. It is empty if rows have messages.
    pub prompt: String,
    /// The system message and the user message, if rows have messages.
    pub messages: [String; 2],
    pub cues: Vec<String>,
    /// The names of the alternatives.
    pub choices: Vec<String>,
}

/// What each option of a decision is worth, and the two of them that make its pair.
#[derive(Clone, Debug, Default)]
pub(crate) struct OptionPayoffs {
    /// Each option's mean return in the rollouts, or else its advantage in the option model.
    pub means: Vec<f64>,
    /// The standard error of each mean.
    pub errors: Vec<f64>,
    /// The number of rollouts, which is 0 if the payoffs come from the log.
    pub rollouts: u32,
    /// The index of the pair's better option.
    pub chosen: usize,
    /// The index of the pair's worse option.
    pub rejected: usize,
    /// The standard error of the gap. It leaves out the error that the two options share.
    pub gap_error: f64,
}

impl OptionPayoffs {
    pub(crate) fn gap(&self) -> f64 {
        self.means[self.chosen] - self.means[self.rejected]
    }

    /// Returns whether the gap is over `min_gap` standard errors.
    pub(crate) fn is_clear(&self, min_gap: f64) -> bool {
        self.gap() > (min_gap * self.gap_error).max(1e-9)
    }
}

/// One row of a dataset, in any format.
#[derive(Clone, Debug)]
pub(crate) struct TrainingExample {
    /// The index of the run among those that are exported.
    pub run: u32,
    pub step: CreditedStep,
    pub state: DecisionState,
    pub source: Source,
    /// The group whose mind answered.
    pub group: Option<String>,
    /// The episode and the role, if the decision is in a game.
    pub seat: Option<(u64, String)>,
    /// The text that continues the prompt, for each alternative.
    pub option_texts: Vec<String>,
    /// The probability of each alternative.
    pub probs: Vec<f32>,
    /// The index of the alternative that was chosen.
    pub pick: usize,
    /// The text of the chosen alternative, or a spoken line if `is_speech` is set.
    pub completion: String,
    pub is_speech: bool,
    pub advantage: Option<f64>,
    pub is_selected: bool,
    pub payoffs: OptionPayoffs,
    /// In a transition, the reward that was paid between `state` and `next_state`.
    pub reward: f64,
    /// In a transition, the state at the agent's next decision.
    pub next_state: Option<DecisionState>,
    /// In a transition, whether the agent can have no next state.
    pub is_done: bool,
    /// In `messages`, the conversation in which this decision is its agent's first turn.
    pub chat: AgentChat,
}

/// A whole conversation, from the side of one of its speakers.
#[derive(Clone, Debug, Default)]
pub(crate) struct AgentChat {
    pub conversation: u64,
    /// What the others said before each of the speaker's turns, and then after the last.
    pub heard: Vec<String>,
    pub turns: Vec<ChatTurn>,
    /// Whether any of the words were written after the fact.
    pub is_after_the_fact: bool,
    /// The judge's score of the speaker on each dimension that it has.
    pub scores: BTreeMap<String, f64>,
}

/// One of a speaker's turns.
#[derive(Clone, Debug)]
pub(crate) struct ChatTurn {
    pub decision: u64,
    pub option: String,
    pub text: String,
    pub reward: Option<f64>,
    pub advantage: Option<f64>,
}
