//! The keys of `[limits]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Number};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LimitConfig {
    /// The parameter must be one of these values.
    pub(crate) values: Option<Vec<Code>>,
    /// The parameter must be a number of at least this. It cannot be combined with `values`.
    pub(crate) min: Option<Number>,
    /// The parameter must be a number of at most this. It cannot be combined with `values`.
    pub(crate) max: Option<Number>,
}
