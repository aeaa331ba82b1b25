//! The keys of `[life]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Named, Number, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LifeConfig {
    /// The block's conditions are tested once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// The tick, within each period of `every` ticks, on which they are tested [the last].
    pub(crate) on: Option<Count>,
    /// An agent has a child if this holds.
    pub(crate) gives_birth_when: Option<Code>,
    /// An agent becomes the host of a newcomer if this holds.
    pub(crate) welcomes_when: Option<Code>,
    /// An agent dies if this holds.
    pub(crate) dies_when: Option<Code>,
    /// An agent moves away if this holds, with any partner and the children at home.
    pub(crate) leaves_when: Option<Code>,
    /// An agent for whom this holds has completed its stay, so its leaving has no price in training.
    pub(crate) completes_when: Option<Code>,
    /// An agent for whom this holds is adopted, by a relative if possible, or else by a tie or a
    /// stranger.
    pub(crate) orphaned_when: Option<Code>,
    /// A person, as `other`, can adopt an orphan if this holds.
    pub(crate) adopts_when: Option<Code>,
    /// This account takes the money that has no heir, and the money of agents who leave.
    pub(crate) estates: Option<Text>,
    /// Besides the family, an agent with a tie to the dead person is bereaved if this holds.
    pub(crate) mourned_when: Option<Code>,
    /// Each entry says how closely a child's attribute follows its parents' mean, from 0 to 1.
    #[serde(default)]
    pub(crate) heredity: Named<Number>,
    /// These effects apply to a newborn, with the parent as `other`.
    #[serde(default)]
    pub(crate) newborn: Vec<Text>,
    /// These effects apply to a newcomer, with the host as `other`.
    #[serde(default)]
    pub(crate) newcomer: Vec<Text>,
    /// These effects apply between agents who come to live together as a family.
    #[serde(default)]
    pub(crate) kin: Vec<Text>,
    /// The families that the world starts with.
    #[serde(default)]
    pub(crate) founders: FoundersConfig,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FoundersConfig {
    /// Whether the agent and `other` can be partners.
    pub(crate) partners_when: Option<Code>,
    /// Whether those partners are married.
    pub(crate) married_when: Option<Code>,
    /// Whether `other` can be the agent's parent.
    pub(crate) parent_when: Option<Code>,
}
