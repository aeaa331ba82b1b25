//! The keys of `[cues]`, `[steering]` and `[base_rates]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Named, Number, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CueConfig {
    /// The condition.
    pub(crate) when: Code,
    /// What the agent says of it, such as "I am exhausted."
    pub(crate) text: Text,
    /// Of a group's cues, a prompt shows only the first that holds.
    pub(crate) group: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SteeringConfig {
    /// Who is steered, at the moment of a question [everyone].
    pub(crate) when: Option<Code>,
    /// A llama.cpp control vector, as a path from this file.
    pub(crate) vector: Text,
    /// What the vector is multiplied by: a number or a parameter [1].
    pub(crate) coefficient: Option<Code>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BaseRatesConfig {
    /// The question whose answers they change.
    pub(crate) question: Text,
    /// Whose answers, at the moment of the question [everyone's].
    pub(crate) when: Option<Code>,
    /// What each option's probability is multiplied by [1].
    #[serde(default)]
    pub(crate) factors: Named<Number>,
}
