//! The keys of `[population]` and `[network]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Population {
    /// How many there are at the start [as many as the cast and the file have].
    pub(crate) size: Option<Count>,
    /// Draws the starting state, so that every run begins with the same people [the run's].
    pub(crate) seed: Option<u64>,
    /// The sentence that opens an agent's prompts ["You are {name}."].
    pub(crate) persona: Option<Text>,
    /// The most characters kept of a written `persona` attribute [600].
    pub(crate) persona_length: Option<Count>,
    /// For those who have no name. Each is one word.
    pub(crate) first_names: Option<Spanned<Vec<Text>>>,
    /// For those who have no name.
    pub(crate) last_names: Option<Spanned<Vec<Text>>>,
    /// Written people, by name, each with attributes and starting stats.
    #[serde(default)]
    pub(crate) cast: Named<Named<Code>>,
    /// A table or personas to read people from, as a path from this file.
    pub(crate) file: Option<Text>,
    /// The sheet of an xlsx file [the first that has cells].
    pub(crate) sheet: Option<Text>,
    /// The files' decimal mark, where their numbers do not show it.
    pub(crate) decimal: Option<Spanned<Decimal>>,
    /// Codes that stand for a missing value in the file, such as -99.
    pub(crate) missing: Option<Spanned<Vec<Code>>>,
    /// Columns of text in which nothing is a gap: `NA` is a value, and an empty cell is "none".
    pub(crate) no_gaps: Option<Spanned<Vec<Text>>>,
    /// New names for the file's columns, as NAME = "its header".
    #[serde(default)]
    pub(crate) columns: Named<Text>,
    /// The world's values for the file's, as ATTRIBUTE."the file's" = "the world's".
    #[serde(default)]
    pub(crate) recode: Named<Named<Text>>,
    /// The file's column of survey weights, or false for none.
    pub(crate) weight_column: Option<Code>,
    /// If false, `size` takes the file's rows in order, and the rest are sampled [true].
    pub(crate) resample: Option<Spanned<bool>>,
    /// Effects on everyone's arrival.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// What people are like, and how it is sampled.
    #[serde(default)]
    pub(crate) attributes: Named<Attribute>,
    /// Between two normal attributes, as A.B = 0.3.
    #[serde(default)]
    pub(crate) correlations: Named<Named<Number>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum Decimal {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// `values`; or `mean` and `sd`; or `min` and `max` alone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Attribute {
    /// Those of a category.
    pub(crate) values: Option<Spanned<Vec<Text>>>,
    /// How common each of the values is [alike].
    pub(crate) weights: Option<Spanned<Vec<f64>>>,
    /// Of a normal distribution.
    pub(crate) mean: Option<f64>,
    /// Of a normal distribution.
    pub(crate) sd: Option<f64>,
    /// The low end of a uniform distribution, or where a normal one is clamped.
    pub(crate) min: Option<f64>,
    /// The high end of a uniform distribution, or where a normal one is clamped.
    pub(crate) max: Option<f64>,
    /// Whether it is a whole number [false].
    pub(crate) integer: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Network {
    /// The kind of graph that is generated [small_world].
    pub(crate) shape: Option<Spanned<Shape>>,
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
    pub(crate) groups: Named<Group>,
    /// Ties between people who are named.
    #[serde(default)]
    pub(crate) ties: Vec<Spanned<NamedTie>>,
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
pub(crate) enum Shape {
    #[default]
    SmallWorld,
    Preferential,
    Blocks,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Group {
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
pub(crate) struct NamedTie {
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
