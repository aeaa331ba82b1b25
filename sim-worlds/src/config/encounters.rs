//! The keys of `[encounters]` and `[gatherings]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EncounterConfig {
    /// Whom to seek out. Its two options are for a person, and against.
    pub(crate) seek: SeekConfig,
    /// The answer of the one sought.
    pub(crate) accept: Option<EncounterStepConfig>,
    /// The ticks until they meet.
    pub(crate) delay: Option<Code>,
    /// On the day, each may cancel.
    pub(crate) keep: Option<EncounterStepConfig>,
    /// The seeker picks what they do.
    pub(crate) together: Option<EncounterStepConfig>,
    /// A conversation's name.
    pub(crate) talk: Option<Text>,
}

question_config! {
    /// The first step of an encounter, in which the agent picks someone from a shortlist.
    struct SeekConfig of SeekOptionConfig with [name, when, linked] {
        /// It is asked once in this many ticks [1].
        pub(crate) every: Option<Count>,
        /// On which of those ticks [the last].
        pub(crate) on: Option<Count>,
        /// How many of the agent's ties are shortlisted [2].
        pub(crate) known: Option<Count>,
        /// How many strangers are shortlisted [1].
        pub(crate) strangers: Option<Count>,
        /// How likely someone is to come to mind; 0 rules them out.
        pub(crate) salience: Option<Code>,
        /// With `salience`, how many are weighed for each stranger's place [4].
        pub(crate) pool: Option<Count>,
    }
}

option_config! {
    struct SeekOptionConfig with [amount] {}
}

question_config! {
    /// A step of an encounter that follows `seek`.
    struct EncounterStepConfig of EncounterOptionConfig with [name, linked] {}
}

option_config! {
    struct EncounterOptionConfig with [base, when, amount, ends] {}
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
