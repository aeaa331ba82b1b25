//! The keys of `[encounters]` and `[gatherings]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::questions::QuestionConfig;
use super::values::{Code, Count, Number, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EncounterConfig {
    /// Whom to seek out. Its two options are for a person, and against.
    pub(crate) seek: QuestionConfig,
    /// The answer of the one sought.
    pub(crate) accept: Option<QuestionConfig>,
    /// The ticks until they meet.
    pub(crate) delay: Option<Code>,
    /// On the day, each may cancel.
    pub(crate) keep: Option<QuestionConfig>,
    /// The seeker picks what they do.
    pub(crate) together: Option<QuestionConfig>,
    /// A conversation's name.
    pub(crate) talk: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GatheringConfig {
    /// Who comes [everyone].
    pub(crate) when: Option<Code>,
    /// It is held once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// Only those who share this value meet.
    pub(crate) place: Option<Code>,
    /// Of a group [2].
    pub(crate) size: Option<Count>,
    /// How many seats people stray from their usual one. Without it, groups are drawn afresh.
    pub(crate) mixing: Option<Number>,
    /// Logged with it, and usable in its effects.
    pub(crate) amount: Option<Code>,
    /// For each member, with the next member as `other`.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// A conversation's name.
    pub(crate) talk: Option<Text>,
}
