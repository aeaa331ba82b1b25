//! The keys of `[claims]`.

use schemars::{JsonSchema, Schema};
use serde::Deserialize;

use super::misplaced::BELONGS;
use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClaimConfig {
    /// The kind of memory that a listener forms about the teller.
    pub(crate) memory: Text,
    /// The number of agents who hold the claim at first [0].
    pub(crate) seeds: Option<Code>,
    /// The tick at which the seeds receive the claim [1].
    pub(crate) seed_at: Option<Code>,
    /// The agents with the highest value are the seeds. Equal values are ordered at random [all are
    /// equal].
    pub(crate) seed_by: Option<Code>,
    /// An agent with any certainty in the claim approaches its ties if this holds [always].
    pub(crate) when: Option<Code>,
    /// The largest number of ties that one teller approaches in a tick [32].
    pub(crate) listeners: Option<Count>,
    /// The teller is asked this once about each tie. An option with `ends = true` does not pass the
    /// claim on.
    pub(crate) tell: TellConfig,
    /// The listener is asked this. An option's `amount` is the share of doubt that it removes.
    pub(crate) hear: HearConfig,
    /// The claim's wording, which `tell` and `hear` show [none].
    pub(crate) text: Option<Text>,
    /// With `text`, the wordings that both questions are calibrated on [no words].
    #[serde(default)]
    pub(crate) examples: Vec<Text>,
    /// The number of ticks after which a claim that a verb starts is dropped [7].
    pub(crate) lifetime: Option<Count>,
    /// The claim announces a gathering, and those who hold it on the day come.
    pub(crate) gathering: Option<AnnouncedGatheringConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AnnouncedGatheringConfig {
    /// The number of ticks from the announcement to the gathering [3].
    pub(crate) delay: Option<Count>,
    /// One who holds the claim comes if this holds, with the host as `other` [always].
    pub(crate) when: Option<Code>,
    /// The changes for each guest, with the host as `other`.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// The changes for the host. They read the number of guests as `amount`.
    #[serde(default)]
    pub(crate) host_effects: Vec<Text>,
}

question_config! {
    /// The question of whether to pass a claim on.
    struct TellConfig of TellOptionConfig with [name, when, linked, scene] {}
}

option_config! {
    struct TellOptionConfig with [base, when, amount, ends, direction] {}
}

question_config! {
    /// The question of whether to believe a claim.
    struct HearConfig of HearOptionConfig with [name, when, linked, scene] {}
}

option_config! {
    #[schemars(transform = ends_belongs_in_tell)]
    struct HearOptionConfig with [base, when, amount, direction] {}
}

/// Adds the hint for an `ends` key that is written in `hear`.
fn ends_belongs_in_tell(schema: &mut Schema) {
    schema.ensure_object()[BELONGS]["ends"] = "in `tell`".into();
}
