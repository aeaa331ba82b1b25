//! The keys of `[network]`.

use schemars::JsonSchema;
use serde::Deserialize;
use sim_import::TieLayout;

use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NetworkConfig {
    /// The kind of graph that is generated [small_world].
    pub(crate) shape: Option<Spanned<NetworkShape>>,
    /// The mean number of ties in the generated graph, which must be even [8, or 0 beside `groups`
    /// or `ties`].
    pub(crate) degree: Option<Count>,
    /// In the `small_world` shape, this share of the links is moved at random [0.1].
    pub(crate) rewiring: Option<Number>,
    /// In the `blocks` shape, agents who share this value form a block.
    pub(crate) by: Option<Code>,
    /// In the `blocks` shape, this share of the links is drawn within an agent's own block [0.8].
    pub(crate) homophily: Option<Number>,
    /// The path of a graph to read instead of generating one, relative to this file.
    pub(crate) file: Option<Text>,
    /// The sheet to read from an xlsx file [the first that has cells].
    pub(crate) sheet: Option<Text>,
    /// The encoding of the file's text, such as "windows-1251" [UTF-8, or a guess that is named].
    pub(crate) encoding: Option<Text>,
    /// How a plain table lays out its ties [its only reading].
    pub(crate) layout: Option<Spanned<LayoutConfig>>,
    /// Whether a table's first row names its columns [as its cells show].
    pub(crate) header: Option<Spanned<bool>>,
    /// The column of those who hold the ties, by its header or its position from 1.
    pub(crate) source: Option<Code>,
    /// The column of those whom the ties are to.
    pub(crate) target: Option<Code>,
    /// The columns of each person's nominations.
    pub(crate) targets: Option<Spanned<Vec<Code>>>,
    /// The column or field of a tie's weight, or false for none [`weight`, `value`, `strength` or
    /// `count`].
    pub(crate) weight: Option<Code>,
    /// These codes stand for no nomination, or for a missing weight, such as -99.
    pub(crate) missing: Option<Spanned<Vec<Code>>>,
    /// What to do with a pair that the file has more than once [one tie, if the values agree].
    pub(crate) repeats: Option<Spanned<Repeats>>,
    /// The column of the people that the file's nodes are matched to, or "agent" for their order
    /// [the best match].
    #[serde(rename = "match")]
    pub(crate) matched_by: Option<Text>,
    /// Whether the file's ties go one way [as the file says, or false].
    pub(crate) directed: Option<Spanned<bool>>,
    /// These groups, such as households and workplaces, start with ties among their members.
    #[serde(default)]
    pub(crate) groups: Named<TieGroupConfig>,
    /// These ties are made between people who are named.
    #[serde(default)]
    pub(crate) ties: Vec<Spanned<NamedTieConfig>>,
    /// When an agent has this many ties, a new one ends its weakest [32].
    pub(crate) max_ties: Option<Count>,
    /// The affection of a starting tie, from -100 to 100. `amount` is the tie's weight in a file
    /// [0].
    pub(crate) affection: Option<Code>,
    /// The respect of a starting tie, from -100 to 100 [0].
    pub(crate) respect: Option<Code>,
    /// This is added to each tie's affection at each update.
    pub(crate) affection_drift: Option<Code>,
    /// This is added to each tie's respect at each update.
    pub(crate) respect_drift: Option<Code>,
    /// A tie ends at an update at which this holds.
    pub(crate) ends_when: Option<Code>,
    /// Ties are updated once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// Measures such as `network.pagerank` are taken once in this many ticks [`every`].
    pub(crate) measure_every: Option<Count>,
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

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LayoutConfig {
    EdgeList,
    Nominations,
    AdjacencyList,
    Matrix,
}

impl From<LayoutConfig> for TieLayout {
    fn from(layout: LayoutConfig) -> Self {
        match layout {
            LayoutConfig::EdgeList => Self::EdgeList,
            LayoutConfig::Nominations => Self::Nominations,
            LayoutConfig::AdjacencyList => Self::AdjacencyList,
            LayoutConfig::Matrix => Self::Matrix,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Repeats {
    Sum,
    First,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TieGroupConfig {
    /// The agents for whom this holds belong to a group [everyone].
    pub(crate) when: Option<Code>,
    /// Only agents who share this value are grouped together.
    pub(crate) by: Option<Code>,
    /// The size of each group, which may be a random draw [all who share `by`].
    pub(crate) size: Option<Code>,
    /// In a larger group, each member has this many ties, which must be even [`max_ties`].
    pub(crate) degree: Option<Count>,
    /// This replaces `network.affection` for the group's ties.
    pub(crate) affection: Option<Code>,
    /// This replaces `network.respect` for the group's ties.
    pub(crate) respect: Option<Code>,
}

/// A named tie has either `between`, or `from` and `to`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NamedTieConfig {
    /// The names of two or more people, who are each tied to the others.
    pub(crate) between: Option<Spanned<Vec<Text>>>,
    /// The name of the person who holds a one-way tie.
    pub(crate) from: Option<Text>,
    /// The name of the person that the one-way tie points to.
    pub(crate) to: Option<Text>,
    /// This replaces `network.affection` for these ties.
    pub(crate) affection: Option<Code>,
    /// This replaces `network.respect` for these ties.
    pub(crate) respect: Option<Code>,
}
