//! The keys of `[rewards]`, `[metrics]` and `[life_reward]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Number, Spanned};

/// How a metric sums up its agents' values.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MetricStatistic {
    Mean,
    Sum,
    Sd,
    Median,
    Min,
    Max,
    Gini,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MeasureConfig {
    /// For each agent.
    pub(crate) value: Code,
    /// In a metric, how the values are summed up [mean].
    pub(crate) statistic: Option<Spanned<MetricStatistic>>,
    /// Which agents count [all].
    pub(crate) when: Option<Code>,
    /// Ticks between rows [1].
    pub(crate) every: Option<Count>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LifeRewardPreset {
    #[default]
    Default,
    Agentopia,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LifeRewardConfig {
    /// Whose definition it follows.
    #[serde(default)]
    pub(crate) preset: LifeRewardPreset,
    /// The ticks in a year.
    pub(crate) every: Count,
    /// The ticks between readings [7].
    pub(crate) read_every: Option<Count>,
    /// The years that the world needs to leave its starting state behind [1].
    pub(crate) settling: Option<Count>,
    /// Who counts, as rated and as rater [all].
    pub(crate) when: Option<Code>,
    /// Values from 0 to 100.
    pub(crate) needs: Spanned<Vec<Code>>,
    /// One more, which only counts when it is low.
    pub(crate) vitality: Option<Code>,
    /// What the economy part is measured on.
    pub(crate) wealth: Code,
    /// Wealth past this counts for nothing.
    pub(crate) enough: Option<Number>,
    /// The least that a rater's feelings are divided by [600].
    pub(crate) attention: Option<Number>,
    /// Of the social, subjective and economy parts [0.4, 0.4, 0.2].
    pub(crate) weights: Option<[Number; 3]>,
}
