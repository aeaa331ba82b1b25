//! The keys of `[life]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Named, Number, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LifeConfig {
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
    pub(crate) founders: FoundersConfig,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FoundersConfig {
    /// Whether two can be partners.
    pub(crate) partners_when: Option<Code>,
    /// Whether those partners are married.
    pub(crate) married_when: Option<Code>,
    /// Whether `other` can be the agent's parent.
    pub(crate) parent_when: Option<Code>,
}
