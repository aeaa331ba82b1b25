//! The keys of `[stories]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Named, Number, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoryConfig {
    /// Whether one story is told by nobody, and befalls all for whom `when` holds [false].
    #[serde(default)]
    pub(crate) narrator: bool,
    /// Who tells one [everyone].
    pub(crate) when: Option<Code>,
    /// It is told once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// In place of the population's.
    pub(crate) persona: Option<Text>,
    /// The request for the story.
    pub(crate) ask: Text,
    /// Its first words.
    pub(crate) lead: Text,
    /// The cues that it may show, in the prompt's order.
    #[serde(default)]
    pub(crate) cues: Vec<Text>,
    /// How many memories it shows [0].
    pub(crate) recall: Option<Count>,
    /// A memory that they form keeps the sentence.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// What the model proposes after its sentence.
    #[serde(default)]
    pub(crate) numbers: Named<StoryNumberConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoryNumberConfig {
    /// The model's number is clamped to this.
    pub(crate) min: Number,
    /// The model's number is clamped to this.
    pub(crate) max: Number,
    /// In these, `amount` is the number.
    pub(crate) effects: Vec<Text>,
}
