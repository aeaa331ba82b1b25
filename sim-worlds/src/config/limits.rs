//! The keys of `[limits]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Number};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LimitConfig {
    /// It must be one of these.
    pub(crate) values: Option<Vec<Code>>,
    /// Or else a number of at least this.
    pub(crate) min: Option<Number>,
    /// And of at most this.
    pub(crate) max: Option<Number>,
}
