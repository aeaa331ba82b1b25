//! The keys of `[stories]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::history::HistoryConfig;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoryConfig {
    /// Whether a narrator tells one story, which applies to all agents for whom `when` holds
    /// [false].
    #[serde(default)]
    pub(crate) narrator: bool,
    /// Each agent for whom this holds tells a story [everyone].
    pub(crate) when: Option<Code>,
    /// The story is told once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// The tick, within each period of `every` ticks, on which it is told [the last].
    pub(crate) on: Option<Count>,
    /// This replaces `population.persona` for this story.
    pub(crate) persona: Option<Text>,
    /// The prompt that asks for the story.
    pub(crate) ask: Text,
    /// The first words of the story, which the model continues.
    pub(crate) lead: Text,
    /// The cues that the prompt may show, in order.
    #[serde(default)]
    pub(crate) cues: Vec<Text>,
    /// The number of memories that the prompt shows [0].
    pub(crate) recall: Option<Count>,
    /// The number of the agent's latest events that the prompt shows in order, or
    /// { last = N, of = [KINDS] } for some kinds of memory only [0].
    pub(crate) history: Option<Spanned<HistoryConfig>>,
    /// The changes that the story makes. A memory that they form keeps the story's sentence.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// The numbers that the model proposes after its sentence.
    #[serde(default)]
    pub(crate) numbers: Named<StoryNumberConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoryNumberConfig {
    /// A lower number from the model is raised to this.
    pub(crate) min: Number,
    /// A higher number from the model is lowered to this.
    pub(crate) max: Number,
    /// The changes that the number makes. They read it as `amount`.
    pub(crate) effects: Vec<Text>,
}
