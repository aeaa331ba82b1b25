//! The keys of `[interventions]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct InterventionConfig {
    /// Its tick; with `once`, the earliest [the next to run].
    pub(crate) at: Option<Code>,
    /// It waits for this condition on the society, such as "metrics.gini > 0.4".
    pub(crate) once: Option<Code>,
    /// Whom it may befall [everyone].
    pub(crate) when: Option<Code>,
    /// The names or ids of the only ones whom it may befall.
    pub(crate) agents: Option<Spanned<Vec<Code>>>,
    /// The share of those whom it does befall, by lot [1].
    pub(crate) share: Option<Code>,
    /// Logged with it, and usable in its effects.
    pub(crate) amount: Option<Code>,
    /// What it changes, such as "earn('state', amount)".
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// It befalls the same people again after this many ticks.
    pub(crate) repeat_every: Option<Count>,
    /// With `every`, how often it befalls them in all [with no end].
    pub(crate) times: Option<Count>,
    /// An employer that closes for good. It befalls the staff.
    pub(crate) close: Option<Text>,
    /// Which of their ties end, both ways, such as "tie.kind == 'friend'".
    pub(crate) cut_ties: Option<Code>,
    /// New ties, both ways, to strangers drawn by lot.
    pub(crate) add_ties: Option<Spanned<NewTiesConfig>>,
    /// What they say of themselves in every prompt from then on, such as "I am a miser."
    pub(crate) text: Option<Text>,
    /// One of `[minds]`, which answers for them from then on.
    pub(crate) mind: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewTiesConfig {
    /// For each one whom it befalls.
    pub(crate) count: Count,
    /// Who `other` may be [anyone].
    pub(crate) when: Option<Code>,
    /// Each tie's first [0].
    pub(crate) affection: Option<Number>,
}
