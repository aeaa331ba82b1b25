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
    /// The kind of memory that being told leaves, about the teller.
    pub(crate) memory: Text,
    /// How many people it starts with [0].
    pub(crate) seeds: Option<Code>,
    /// The tick at which they have it [1].
    pub(crate) seed_at: Option<Code>,
    /// Those with the highest value are the seeds, and equals draw lots [all are equal].
    pub(crate) seed_by: Option<Code>,
    /// Who, of those with any certainty, goes round their ties [all].
    pub(crate) when: Option<Code>,
    /// The most ties that one of them gets to in a tick [32].
    pub(crate) listeners: Option<Count>,
    /// Asked once about each tie. An option with `ends = true` keeps it back.
    pub(crate) tell: TellConfig,
    /// Asked of the one who is told. An option's `amount` is the share of doubt that it removes.
    pub(crate) hear: HearConfig,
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

fn ends_belongs_in_tell(schema: &mut Schema) {
    schema.ensure_object()[BELONGS]["ends"] = "in `tell`".into();
}
