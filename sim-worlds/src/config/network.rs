//! The keys of `[network]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NetworkConfig {
    /// The kind of graph that is generated [small_world].
    pub(crate) shape: Option<Spanned<NetworkShape>>,
    /// Its mean number of ties, which is even [8, or 0 beside `groups` or `ties`].
    pub(crate) degree: Option<Count>,
    /// In a small world, the share of links that are moved [0.1].
    pub(crate) rewiring: Option<Number>,
    /// In blocks, the value that those of one block share.
    pub(crate) by: Option<Code>,
    /// In blocks, the share of links that are drawn from one's own block [0.8].
    pub(crate) homophily: Option<Number>,
    /// A graph to read in place of a generated one, as a path from this file.
    pub(crate) file: Option<Text>,
    /// The sheet of an xlsx file [the first that has cells].
    pub(crate) sheet: Option<Text>,
    /// The people's column that the file's nodes are matched to, or "agent" [the best match].
    #[serde(rename = "match")]
    pub(crate) matched_by: Option<Text>,
    /// Whether the file's ties go one way [as the file says, or false].
    pub(crate) directed: Option<Spanned<bool>>,
    /// Households, workplaces and the like, whose members are tied to each other.
    #[serde(default)]
    pub(crate) groups: Named<TieGroupConfig>,
    /// Ties between people who are named.
    #[serde(default)]
    pub(crate) ties: Vec<Spanned<NamedTieConfig>>,
    /// A new tie past this ends the agent's faintest [32].
    pub(crate) max_ties: Option<Count>,
    /// Of a starting tie, from -100 to 100; `amount` is its weight in a file [0].
    pub(crate) affection: Option<Code>,
    /// Of a starting tie, from -100 to 100 [0].
    pub(crate) respect: Option<Code>,
    /// Added at each update.
    pub(crate) affection_drift: Option<Code>,
    /// Added at each update.
    pub(crate) respect_drift: Option<Code>,
    /// A tie ends at an update at which this holds.
    pub(crate) ends_when: Option<Code>,
    /// Ticks between updates [1].
    pub(crate) every: Option<Count>,
    /// A tie has the first kind whose condition holds. The last must be `true`.
    pub(crate) kinds: Option<Spanned<Named<Code>>>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NetworkShape {
    #[default]
    SmallWorld,
    Preferential,
    Blocks,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TieGroupConfig {
    /// Who belongs to one [everyone].
    pub(crate) when: Option<Code>,
    /// Only those who share this value are grouped together.
    pub(crate) by: Option<Code>,
    /// Of each group; it may roll dice [all who share `by`].
    pub(crate) size: Option<Code>,
    /// In a larger group, each has ties to this many, an even number [`max_ties`].
    pub(crate) degree: Option<Count>,
    /// In place of the network's.
    pub(crate) affection: Option<Code>,
    /// In place of the network's.
    pub(crate) respect: Option<Code>,
}

/// `between`, or `from` and `to`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NamedTieConfig {
    /// Two or more, who are each tied to the others.
    pub(crate) between: Option<Spanned<Vec<Text>>>,
    /// Who holds a one-way tie.
    pub(crate) from: Option<Text>,
    /// Whom it is held to.
    pub(crate) to: Option<Text>,
    /// In place of the network's.
    pub(crate) affection: Option<Code>,
    /// In place of the network's.
    pub(crate) respect: Option<Code>,
}
