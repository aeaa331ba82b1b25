//! A training example: everything about one decision that any format may write.

use sim_core::Source;

use crate::credit::steps::CreditedStep;

/// What an agent faced when it made a decision.
#[derive(Clone, Debug)]
pub(crate) struct DecisionState {
    pub tick: u32,
    pub question: String,
    /// The prompt as one string, in the model's chat format.
    pub prompt: String,
    pub cues: Vec<String>,
    /// The names of the alternatives.
    pub choices: Vec<String>,
}

/// What each option of a decision led to in the counterfactual rollouts.
#[derive(Clone, Debug, Default)]
pub(crate) struct OptionPayoffs {
    /// Each option's mean return.
    pub means: Vec<f64>,
    /// The standard error of each mean.
    pub errors: Vec<f64>,
    pub rollouts: u32,
    /// The index of the option with the highest mean.
    pub best: usize,
    /// The index of the option with the lowest mean.
    pub worst: usize,
    /// The standard error of the gap. It is a paired error, since the options of one rollout share
    /// their random draws.
    pub gap_error: f64,
}

impl OptionPayoffs {
    /// Returns the difference between the best option's mean return and the worst's.
    pub(crate) fn gap(&self) -> f64 {
        self.means[self.best] - self.means[self.worst]
    }
}

/// One row of a dataset, in any format.
#[derive(Clone, Debug)]
pub(crate) struct TrainingExample {
    /// The index of the run among those that are exported.
    pub run: u32,
    pub step: CreditedStep,
    pub state: DecisionState,
    /// The system message and the user message. Only the `verl` format writes them.
    pub messages: [String; 2],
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
}
