//! The keys of `[mechanisms]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Named, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CustomMechanismConfig {
    /// Who takes part [everyone].
    pub(crate) when: Option<Code>,
    /// Ticks between its runs [1].
    pub(crate) every: Option<Count>,
    /// Which of those ticks it runs on [the last].
    pub(crate) on: Option<Count>,
    /// The numbers that it is given for each of those who take part.
    #[serde(default)]
    pub(crate) inputs: Named<Code>,
    /// The kinds of event that it may return.
    pub(crate) events: Named<CustomEventConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CustomEventConfig {
    /// Whether it has a second person, who is `other` in its effects [false].
    #[serde(default)]
    pub(crate) has_target: bool,
    /// For its actor, with its `amount`.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
}
