//! The keys of `[rewards]`, `[metrics]` and `[life_reward]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Number, Spanned};

/// The statistic that summarizes the agents' values in a metric.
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
    /// This expression is evaluated for each agent.
    pub(crate) value: Code,
    /// In a metric, this statistic summarizes the agents' values [mean].
    pub(crate) statistic: Option<Spanned<MetricStatistic>>,
    /// The agents for whom this holds are measured [all].
    pub(crate) when: Option<Code>,
    /// The measure is logged once in this many ticks [1].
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
    /// The definition of the reward that is used [default].
    #[serde(default)]
    pub(crate) preset: LifeRewardPreset,
    /// The number of ticks in a year.
    pub(crate) every: Count,
    /// The needs are read once in this many ticks [7].
    pub(crate) read_every: Option<Count>,
    /// The number of years that the world needs to leave its starting state behind [1].
    pub(crate) settling: Option<Count>,
    /// The agents for whom this holds are rewarded, and their feelings for others count [all].
    pub(crate) when: Option<Code>,
    /// The needs that make up the subjective part. Each is a value from 0 to 100.
    pub(crate) needs: Spanned<Vec<Code>>,
    /// This is one more need, which counts only when it is low.
    pub(crate) vitality: Option<Code>,
    /// The economy part is measured on this value.
    pub(crate) wealth: Code,
    /// Wealth above this level adds nothing to the reward.
    pub(crate) enough: Option<Number>,
    /// A rater's feelings are divided by their total size, or by this if it is larger [600].
    pub(crate) attention: Option<Number>,
    /// The weights of the social, subjective and economy parts [0.4, 0.4, 0.2].
    pub(crate) weights: Option<[Number; 3]>,
}
