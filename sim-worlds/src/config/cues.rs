//! The keys of `[cues]`, `[steering]` and `[base_rates]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Named, Number, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CueConfig {
    /// The cue applies when this condition holds.
    pub(crate) when: Code,
    /// The sentence that the agent says when the cue applies, such as "I am exhausted."
    pub(crate) text: Text,
    /// Among the cues with the same group, a prompt shows only the first that holds.
    pub(crate) group: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SteeringConfig {
    /// An agent is steered if this holds when it is asked a question [everyone].
    pub(crate) when: Option<Code>,
    /// The path of a llama.cpp control vector, relative to this file.
    pub(crate) vector: Text,
    /// The vector is multiplied by this number or parameter [1].
    pub(crate) coefficient: Option<Code>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BaseRatesConfig {
    /// The question whose answers the factors change.
    pub(crate) question: Text,
    /// The factors apply to an agent if this holds when it is asked [everyone].
    pub(crate) when: Option<Code>,
    /// Each option's probability is multiplied by its factor here [1].
    #[serde(default)]
    pub(crate) factors: Named<Number>,
}
