//! The keys of the blocks for money, work, families and the life reward.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ledger {
    /// Where money comes from and goes to.
    pub(crate) accounts: Spanned<Vec<Text>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Work {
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
    pub(crate) employers: Spanned<Named<Employer>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Employer {
    /// How many it employs at most.
    pub(crate) positions: Code,
    /// A number for each rank, which expressions read as `job.pay`.
    pub(crate) pay: Spanned<Vec<Number>>,
    /// A value of the block's `title_attribute`.
    pub(crate) title: Option<Text>,
    /// Whom it would hire [anyone].
    pub(crate) requires: Option<Code>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Life {
    /// Its conditions are tested once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// Who has a child.
    pub(crate) gives_birth_when: Option<Code>,
    /// Who is host to a newcomer.
    pub(crate) welcomes_when: Option<Code>,
    /// Who dies.
    pub(crate) dies_when: Option<Code>,
    /// Who moves away, with any partner and the children at home.
    pub(crate) leaves_when: Option<Code>,
    /// The account that takes money with no heir, and that of those who leave.
    pub(crate) estates: Option<Text>,
    /// Who else with a tie is bereaved, besides the family.
    pub(crate) mourned_when: Option<Code>,
    /// By attribute, how far a child follows its parents' mean, from 0 to 1.
    #[serde(default)]
    pub(crate) heredity: Named<Number>,
    /// A newborn's effects, with the parent as `other`.
    #[serde(default)]
    pub(crate) newborn: Vec<Text>,
    /// A newcomer's effects, with the host as `other`.
    #[serde(default)]
    pub(crate) newcomer: Vec<Text>,
    /// Effects between those who come to live together as family.
    #[serde(default)]
    pub(crate) kin: Vec<Text>,
    /// The families that the world starts with.
    #[serde(default)]
    pub(crate) founders: Founders,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Founders {
    /// Whether two can be partners.
    pub(crate) partners_when: Option<Code>,
    /// Whether those partners are married.
    pub(crate) married_when: Option<Code>,
    /// Whether `other` can be the agent's parent.
    pub(crate) parent_when: Option<Code>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Preset {
    #[default]
    Default,
    Agentopia,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LifeReward {
    /// Whose definition it follows.
    #[serde(default)]
    pub(crate) preset: Preset,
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
