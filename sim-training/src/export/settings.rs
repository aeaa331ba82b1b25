//! The settings of an export, and their defaults.

use sim_core::Source;

use crate::credit::config::Baseline;
use crate::credit::labels::LabelRule;
use crate::dataset::formats::DatasetFormat;

/// The settings of an export. `docs/training.md` explains each one under its flag.
#[derive(Clone, Debug)]
pub struct Export {
    pub format: DatasetFormat,
    /// The sources whose answers are exported.
    pub sources: Vec<Source>,
    /// The questions whose answers are exported. An empty list means all of them.
    pub questions: Vec<String>,
    /// The name and weight of each term of the reward. An empty list means the world's usual
    /// rewards.
    pub rewards: Vec<(String, f64)>,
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
    pub rollouts: u32,
    /// The number of ticks that a rollout continues after its decision's period ends.
    pub horizon: u32,
    /// The number of standard errors that the gap in a pair must exceed.
    pub min_gap: f64,
    /// The largest number of decisions to export. They are drawn at random.
    pub limit: Option<u64>,
    pub test_share: f64,
    /// The model whose chat format the prompts use. The default is the run's own model.
    pub model: Option<String>,
    pub seed: u64,
    pub threads: Option<usize>,
}

impl Export {
    /// Returns the default settings for a format.
    pub fn new(format: DatasetFormat) -> Self {
        Self {
            format,
            sources: vec![Source::Model],
            questions: Vec::new(),
            rewards: Vec::new(),
            exit_reward: None,
            discount: 0.9,
            baseline: Baseline::Start,
            turn_decay: 0.95,
            group: None,
            labels: Vec::new(),
            judge: None,
            shaping: 0.5,
            top: None,
            by_situation: false,
            speech: false,
            rollouts: 32,
            horizon: 0,
            min_gap: 2.0,
            limit: format.has_counterfactuals().then_some(500),
            test_share: 0.1,
            model: None,
            seed: 1,
            threads: None,
        }
    }
}
