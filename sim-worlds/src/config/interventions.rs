//! The keys of `[interventions]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct InterventionConfig {
    /// The tick at which the intervention begins. With `once`, it is the earliest tick [the next to
    /// run].
    pub(crate) at: Option<Code>,
    /// The intervention waits for this condition on the society, such as "metrics.gini > 0.4".
    pub(crate) once: Option<Code>,
    /// The intervention can apply to the agents for whom this holds [everyone].
    pub(crate) when: Option<Code>,
    /// The names or ids of the only agents that it can apply to.
    pub(crate) agents: Option<Spanned<Vec<Code>>>,
    /// The share of the eligible agents that it does apply to, drawn at random [1].
    pub(crate) share: Option<Code>,
    /// The `share` is of those with the highest values of this, such as "network.pagerank".
    pub(crate) by: Option<Code>,
    /// This value is logged with the event, and its effects can use it.
    pub(crate) amount: Option<Code>,
    /// The changes that the intervention makes, such as "earn('state', amount)".
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// The intervention applies to the same agents again after this many ticks.
    pub(crate) repeat_every: Option<Count>,
    /// With `repeat_every`, the intervention applies this many times in all [with no end].
    pub(crate) times: Option<Count>,
    /// This employer closes permanently, and the intervention applies to its staff.
    pub(crate) close: Option<Text>,
    /// The agents' ties for which this holds end in both directions, such as "tie.kind ==
    /// 'friend'".
    pub(crate) cut_ties: Option<Code>,
    /// The agents get new ties, in both directions, to strangers who are drawn at random.
    pub(crate) add_ties: Option<Spanned<NewTiesConfig>>,
    /// The agents say this of themselves in every later prompt, such as "I am a miser."
    pub(crate) text: Option<Text>,
    /// This group of `[minds]` answers for the agents from then on.
    pub(crate) mind: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewTiesConfig {
    /// The number of new ties for each agent that the intervention applies to.
    pub(crate) count: Count,
    /// A stranger, as `other`, can be picked if this holds [anyone].
    pub(crate) when: Option<Code>,
    /// The affection that each new tie starts with [0].
    pub(crate) affection: Option<Number>,
}
