//! The keys of `[ledger]` and `[work]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LedgerConfig {
    /// The accounts that money comes from and goes to.
    pub(crate) accounts: Spanned<Vec<Text>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkConfig {
    /// A round of promotions, hiring and layoffs is held once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// The tick, within each period of `every` ticks, on which the round is held [the last].
    pub(crate) on: Option<Count>,
    /// The share of each employer's positions that is at each rank above 0.
    pub(crate) ranks: Option<Spanned<Vec<Number>>>,
    /// Hiring sets this categorical attribute to the employer's `title`.
    pub(crate) title_attribute: Option<Text>,
    /// The founders for whom this holds apply for a job before the first tick.
    pub(crate) starts_when: Option<Code>,
    /// The agents for whom this holds apply for a job in a round.
    pub(crate) applies_when: Option<Code>,
    /// The agents for whom this holds may fill a vacancy one rank up [anyone].
    pub(crate) promotable_when: Option<Code>,
    /// The agents for whom this holds are laid off, as is anyone who has no position left.
    pub(crate) laid_off_when: Option<Code>,
    /// Agents with a higher value are hired and promoted first, and laid off last [at random].
    pub(crate) merit: Option<Code>,
    /// The employers, by name. There must be at least one.
    pub(crate) employers: Spanned<Named<EmployerConfig>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EmployerConfig {
    /// The largest number of agents that the employer has on its staff.
    pub(crate) positions: Code,
    /// The pay at each rank, which expressions read as `job.pay`.
    pub(crate) pay: Spanned<Vec<Number>>,
    /// The value of `title_attribute` that an agent gets when it is hired here.
    pub(crate) title: Option<Text>,
    /// The employer hires only agents for whom this holds [anyone].
    pub(crate) requires: Option<Code>,
}
