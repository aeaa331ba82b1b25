//! The keys of `[ledger]` and `[work]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LedgerConfig {
    /// Where money comes from and goes to.
    pub(crate) accounts: Spanned<Vec<Text>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkConfig {
    /// There is a round once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// The share of each employer's positions at each rank above 0.
    pub(crate) ranks: Option<Spanned<Vec<Number>>>,
    /// A category that a hiring sets to the employer's `title`.
    pub(crate) title_attribute: Option<Text>,
    /// Which founders start with a job.
    pub(crate) starts_when: Option<Code>,
    /// Who applies in a round.
    pub(crate) applies_when: Option<Code>,
    /// Who may fill a vacancy one rank up [anyone].
    pub(crate) promotable_when: Option<Code>,
    /// Who is laid off, besides those for whom there is no position.
    pub(crate) laid_off_when: Option<Code>,
    /// The highest are hired and promoted first, and the lowest laid off [by lot].
    pub(crate) merit: Option<Code>,
    /// One or more.
    pub(crate) employers: Spanned<Named<EmployerConfig>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EmployerConfig {
    /// How many it employs at most.
    pub(crate) positions: Code,
    /// A number for each rank, which expressions read as `job.pay`.
    pub(crate) pay: Spanned<Vec<Number>>,
    /// A value of the block's `title_attribute`.
    pub(crate) title: Option<Text>,
    /// Whom it would hire [anyone].
    pub(crate) requires: Option<Code>,
}
