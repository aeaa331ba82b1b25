//! The keys of `[mechanisms]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Named, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CustomMechanismConfig {
    /// The agents for whom this holds take part [everyone].
    pub(crate) when: Option<Code>,
    /// The mechanism runs once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// The tick, within each period of `every` ticks, on which it runs [the last].
    pub(crate) on: Option<Count>,
    /// The mechanism receives these values for each agent that takes part.
    #[serde(default)]
    pub(crate) inputs: Named<Code>,
    /// The kinds of event that the mechanism may return.
    pub(crate) events: Named<CustomEventConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CustomEventConfig {
    /// Whether the event has a second person, who is `other` in its effects [false].
    #[serde(default)]
    pub(crate) has_target: bool,
    /// These effects apply to the event's actor, and may use the event's `amount`.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
}
