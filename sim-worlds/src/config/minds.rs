//! The keys of `[mind]` and `[minds]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Number, Spanned, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MindKind {
    #[default]
    Hybrid,
    Model,
    Rules,
}

impl MindKind {
    pub const ALL: [Self; 3] = [Self::Hybrid, Self::Model, Self::Rules];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hybrid => "hybrid",
            Self::Model => "model",
            Self::Rules => "rules",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PromptForm {
    #[default]
    Continuation,
    Chat,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct MindConfig {
    /// This says who answers: the model and its student, the model alone, or the options' weights
    /// [hybrid].
    pub(crate) kind: MindKind,
    /// The language model, as a GGUF file, or a Hugging Face repository or folder.
    pub(crate) model: Option<Text>,
    /// The largest number of tokens that the model evaluates in a hybrid run [worked out from the
    /// world's questions and texts].
    pub(crate) budget: Option<Spanned<u64>>,
    /// The names or ids of the agents whose questions the model answers first.
    pub(crate) focal: Vec<Code>,
    /// The names or ids of the only agents that this mind answers for. The rules answer for the
    /// rest.
    pub(crate) only: Option<Vec<Code>>,
    /// The names or ids of the agents that another program answers for, through `populace play`.
    pub(crate) external: Vec<Code>,
    /// Whether the model continues the agent's own sentence, or is asked in a chat [continuation].
    pub(crate) form: PromptForm,
    /// Whether the model's average answers are calibrated to the options' `base` rates [true].
    pub(crate) calibrate: Option<Spanned<bool>>,
    /// The model that `model` was tuned from, which it is calibrated on, or false for none [the one
    /// that its files record].
    pub(crate) base: Option<Code>,
    /// Whether SFT trained `model` on a world's choices, so that it has learned their calibration
    /// [what its scores and its card show].
    pub(crate) sft: Option<bool>,
    /// The number of cases that each question is calibrated on [24, or 8 for a rare question].
    pub(crate) panel: Option<Count>,
    /// The share of the token budget that is spent on generated speech [0.4].
    pub(crate) speech: Option<Number>,
    /// Whether the students stop learning during the run, so that audits only measure them [false].
    pub(crate) frozen: bool,
    /// The BERT embedding model that encodes free text for the student, or false for none
    /// [sentence-transformers/all-MiniLM-L6-v2].
    pub(crate) encoder: Option<Code>,
    /// Whether the model reads the most common texts once, for the student [true].
    pub(crate) readings: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GroupMindConfig {
    /// An agent is in the group if this holds when it is asked a question [everyone].
    pub(crate) when: Option<Code>,
    /// The group is limited to agents who have one of these roles in a game.
    #[serde(default)]
    pub(crate) roles: Vec<Text>,
    /// The group is limited to these kinds of question.
    #[serde(default)]
    pub(crate) questions: Vec<Text>,
    /// This replaces `mind.kind` for the group.
    pub(crate) kind: Option<MindKind>,
    /// This replaces `mind.model` for the group.
    pub(crate) model: Option<Text>,
    /// This replaces `mind.form` for the group.
    pub(crate) form: Option<PromptForm>,
    /// This replaces `mind.calibrate` for the group.
    pub(crate) calibrate: Option<bool>,
    /// This replaces `mind.base`, which a group with a `model` of its own does not inherit.
    pub(crate) base: Option<Code>,
    /// This replaces `mind.sft`, which a group with a `model` of its own does not inherit.
    pub(crate) sft: Option<bool>,
    /// This replaces `mind.speech` for the group.
    pub(crate) speech: Option<Number>,
}
