//! The keys of `[stats]` and `[stocks]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::Code;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StatConfig {
    /// Its first value.
    pub(crate) start: Code,
    /// Every change is clamped to this.
    pub(crate) min: Option<f64>,
    /// Every change is clamped to this.
    pub(crate) max: Option<f64>,
    /// Added each tick.
    pub(crate) drift: Option<Code>,
}
