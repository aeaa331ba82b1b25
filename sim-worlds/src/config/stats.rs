//! The keys of `[stats]` and `[stocks]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::Code;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StatConfig {
    /// The value at the start.
    pub(crate) start: Code,
    /// The value is never allowed below this.
    pub(crate) min: Option<f64>,
    /// The value is never allowed above this.
    pub(crate) max: Option<f64>,
    /// This is added to the value in each tick.
    pub(crate) drift: Option<Code>,
}
