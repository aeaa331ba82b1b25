//! The settings of an export, and their defaults.

use sim_core::Source;

use crate::credit::config::Baseline;
use crate::credit::labels::LabelRule;
use crate::credit::steps::CreditedStep;
use crate::dataset::formats::DatasetFormat;

const DEFAULT_ROLLOUTS: u32 = 32;

/// The settings of an export. `docs/exports.md` explains each one under its flag.
#[derive(Clone, Debug)]
pub struct Export {
    pub format: DatasetFormat,
    /// The sources whose answers are exported. An empty list means all but the rules, or the rules
    /// in a run that has no other.
    pub sources: Vec<Source>,
    /// The questions whose answers are exported. An empty list means all of them.
    pub questions: Vec<String>,
    /// The name and weight of each term of the reward. An empty list means the world's usual
    /// rewards.
    pub rewards: Vec<(String, f64)>,
    /// The reward for dying or leaving. The default follows from each run's rewards.
    pub exit_reward: Option<f64>,
    pub discount: f64,
    pub baseline: Baseline,
    pub turn_decay: f64,
    /// The attribute within whose values each term of the reward is standardised (`--by`).
    pub group: Option<String>,
    pub labels: Vec<LabelRule>,
    /// The model that labels the steps that no rule labels.
    pub judge: Option<String>,
    pub shaping: f64,
    pub top: Option<f64>,
    pub by_situation: bool,
    /// Whether the lines that the model spoke are exported too.
    pub speech: bool,
    /// The number of times that each option is played out. If this or `horizon` is set, all payoffs
    /// come from rollouts. Otherwise only those of a game's turns do.
    pub rollouts: Option<u32>,
    /// The number of ticks that a rollout continues after its decision's period ends.
    pub horizon: Option<u32>,
    /// The number of standard errors that the gap in a pair must exceed.
    pub min_gap: f64,
    /// The largest number of decisions to export. They are drawn at random.
    pub limit: Option<u64>,
    pub test_share: f64,
    /// The model whose chat format the prompts use. The default is the run's own model.
    pub model: Option<String>,
    /// Whether prompts and replies are lists of chat messages, which need no model.
    pub messages: bool,
    pub seed: u64,
    pub threads: Option<usize>,
}

impl Export {
    /// Returns the default settings for a format.
    pub fn new(format: DatasetFormat) -> Self {
        Self {
            format,
            sources: Vec::new(),
            questions: Vec::new(),
            rewards: Vec::new(),
            exit_reward: None,
            discount: 0.9,
            baseline: Baseline::Value,
            turn_decay: 0.95,
            group: None,
            labels: Vec::new(),
            judge: None,
            shaping: 0.5,
            top: None,
            by_situation: false,
            speech: false,
            rollouts: None,
            horizon: None,
            min_gap: 2.0,
            limit: None,
            test_share: 0.1,
            model: None,
            messages: false,
            seed: 1,
            threads: None,
        }
    }

    /// Returns whether each text is a list of chat messages.
    pub(super) fn has_messages(&self) -> bool {
        self.messages || matches!(self.format, DatasetFormat::Verl | DatasetFormat::Messages)
    }

    pub(super) fn rollout_count(&self) -> u32 {
        self.rollouts.unwrap_or(DEFAULT_ROLLOUTS)
    }

    /// Returns whether the payoffs of decisions outside games come from the option model.
    pub(super) fn uses_log(&self) -> bool {
        self.format.has_payoffs() && self.rollouts.is_none() && self.horizon.is_none()
    }

    /// Returns whether a decision's payoffs come from rollouts.
    pub(super) fn rolls_out(&self, step: &CreditedStep) -> bool {
        self.format.has_payoffs() && (step.episode.is_some() || !self.uses_log())
    }
}
