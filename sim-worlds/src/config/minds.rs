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
    /// The model and its student, the model alone, or the options' weights [hybrid].
    pub(crate) kind: MindKind,
    /// A GGUF file, or a Hugging Face repository or folder.
    pub(crate) model: Option<Text>,
    /// The most tokens that the model evaluates in a hybrid run [20,000].
    pub(crate) budget: Option<Spanned<u64>>,
    /// The names or ids of those whom the model answers first.
    pub(crate) focal: Vec<Code>,
    /// The names or ids of the only ones whom this mind answers. The rules answer the rest.
    pub(crate) only: Option<Vec<Code>>,
    /// The names or ids of those whom another program answers, through `populace play`.
    pub(crate) external: Vec<Code>,
    /// Whether the model continues its own line, or is asked plainly [continuation].
    pub(crate) form: PromptForm,
    /// Whether levels come from the options' `base` [true].
    pub(crate) calibrate: Option<Spanned<bool>>,
    /// The cases that each question is calibrated on [16].
    pub(crate) panel: Option<Count>,
    /// The share of the allowance that goes to words [0.4].
    pub(crate) speech: Option<Number>,
    /// Whether the students learn from no live question, and audits only measure [false].
    pub(crate) frozen: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GroupMindConfig {
    /// Who is in it, at the moment of a question [everyone].
    pub(crate) when: Option<Code>,
    /// Only those who have one of these roles in a game.
    #[serde(default)]
    pub(crate) roles: Vec<Text>,
    /// Only these kinds of question.
    #[serde(default)]
    pub(crate) questions: Vec<Text>,
    /// In place of `[mind]`'s.
    pub(crate) kind: Option<MindKind>,
    /// In place of `[mind]`'s.
    pub(crate) model: Option<Text>,
    /// In place of `[mind]`'s.
    pub(crate) form: Option<PromptForm>,
    /// In place of `[mind]`'s.
    pub(crate) calibrate: Option<bool>,
    /// In place of `[mind]`'s.
    pub(crate) speech: Option<Number>,
}
