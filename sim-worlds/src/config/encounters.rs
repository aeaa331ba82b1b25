//! The keys of `[encounters]` and `[gatherings]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EncounterConfig {
    /// This question picks a person to seek out. Its first option is for a person, and its second
    /// is against.
    pub(crate) seek: SeekConfig,
    /// The person who is sought is asked this, and may decline.
    pub(crate) accept: Option<EncounterStepConfig>,
    /// The number of ticks until the two meet.
    pub(crate) delay: Option<Code>,
    /// Each of the two is asked this on the agreed tick, and may cancel.
    pub(crate) keep: Option<EncounterStepConfig>,
    /// The seeker is asked this, to pick what the two do.
    pub(crate) together: Option<EncounterStepConfig>,
    /// The name of the conversation that the two then have.
    pub(crate) talk: Option<Text>,
}

question_config! {
    /// The first step of an encounter, in which the agent picks someone from a shortlist.
    struct SeekConfig of SeekOptionConfig with [name, when, linked] {
        /// The question is asked once in this many ticks [1].
        pub(crate) every: Option<Count>,
        /// The tick, within each period of `every` ticks, on which it is asked [the last].
        pub(crate) on: Option<Count>,
        /// The number of the agent's ties that are shortlisted [2].
        pub(crate) known: Option<Count>,
        /// The number of strangers that are shortlisted [1].
        pub(crate) strangers: Option<Count>,
        /// Strangers are drawn from these people, such as "near(home, 2)" [friends of friends, or
        /// else anyone].
        pub(crate) strangers_from: Option<Text>,
        /// This weight says how likely a person is to be shortlisted. A weight of 0 rules them out.
        pub(crate) salience: Option<Code>,
        /// With `salience`, each shortlisted stranger is drawn from this many candidates [4].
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
    /// The agents for whom this holds attend [everyone].
    pub(crate) when: Option<Code>,
    /// The gathering is held once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// The tick, within each period of `every` ticks, on which it is held [the last].
    pub(crate) on: Option<Count>,
    /// Only agents who share this value meet.
    pub(crate) place: Option<Code>,
    /// The number of agents in a group [2].
    pub(crate) size: Option<Count>,
    /// The typical number of seats that people move from their usual one. Without it, groups are
    /// drawn anew each time.
    pub(crate) mixing: Option<Number>,
    /// This value is logged with the event, and its effects can use it.
    pub(crate) amount: Option<Code>,
    /// These effects apply to each member, with the next member as `other`.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// The name of the conversation that each group has.
    pub(crate) talk: Option<Text>,
}
