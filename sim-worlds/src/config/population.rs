//! The keys of `[population]`.

use schemars::JsonSchema;
use serde::Deserialize;
use sim_import::DecimalMark;

use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PopulationConfig {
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
    pub(crate) decimal: Option<Spanned<DecimalConfig>>,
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
    pub(crate) attributes: Named<AttributeConfig>,
    /// Between two normal attributes, as A.B = 0.3.
    #[serde(default)]
    pub(crate) correlations: Named<Named<Number>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum DecimalConfig {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// `values`; or `mean` and `sd`; or `min` and `max` alone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AttributeConfig {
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

impl From<DecimalConfig> for DecimalMark {
    fn from(mark: DecimalConfig) -> Self {
        match mark {
            DecimalConfig::Point => Self::Point,
            DecimalConfig::Comma => Self::Comma,
        }
    }
}
