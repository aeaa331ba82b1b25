//! The keys of `[population]`.

use schemars::JsonSchema;
use serde::Deserialize;
use sim_import::DecimalMark;

use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PopulationConfig {
    /// The number of agents at the start [as many as the cast and the file have].
    pub(crate) size: Option<Count>,
    /// This seed draws the starting state, so that every run begins with the same people [the run's
    /// seed].
    pub(crate) seed: Option<u64>,
    /// The sentence that opens an agent's prompts ["You are {name}."].
    pub(crate) persona: Option<Text>,
    /// A written `persona` attribute is cut to this many characters [600].
    pub(crate) persona_length: Option<Count>,
    /// Agents who have no name draw a first name from this list. Each is one word.
    pub(crate) first_names: Option<Spanned<Vec<Text>>>,
    /// Each entry has the first names for one value of the attribute `gender` or `sex` [those of
    /// `first_names` that are not known to be the other sex's].
    #[serde(default)]
    pub(crate) first_names_for: Named<Spanned<Vec<Text>>>,
    /// Agents who have no name draw a last name from this list.
    pub(crate) last_names: Option<Spanned<Vec<Text>>>,
    /// The people who are written out by name, each with attributes and starting stats.
    #[serde(default)]
    pub(crate) cast: Named<Named<Code>>,
    /// The path of a table or of personas to read people from, relative to this file.
    pub(crate) file: Option<Text>,
    /// The sheet to read from an xlsx file [the first that has cells].
    pub(crate) sheet: Option<Text>,
    /// The encoding of the file's text, such as "windows-1251" [UTF-8, or a guess that is named].
    pub(crate) encoding: Option<Text>,
    /// The decimal mark that the files use, in case their numbers do not show it.
    pub(crate) decimal: Option<Spanned<DecimalConfig>>,
    /// These codes stand for a missing value in the file, such as -99.
    pub(crate) missing: Option<Spanned<Vec<Code>>>,
    /// These columns of text have no missing values: `NA` is a value, and an empty cell is "none".
    pub(crate) no_gaps: Option<Spanned<Vec<Text>>>,
    /// Each entry fills the gaps in a column that is not one of `attributes`, as NAME = a constant,
    /// or NAME = "draw" for the value of a person drawn at random [gaps stay gaps].
    #[serde(default)]
    pub(crate) fill: Named<Code>,
    /// Each entry renames a column of the file, as NAME = "its header".
    #[serde(default)]
    pub(crate) columns: Named<Text>,
    /// Each entry maps a value of the file to one of the world, as ATTRIBUTE."the file's" = "the
    /// world's".
    #[serde(default)]
    pub(crate) recode: Named<Named<Text>>,
    /// The column of the file that holds survey weights, or false for none.
    pub(crate) weight_column: Option<Code>,
    /// If this is false, `size` takes the file's rows in order, and any further agents are sampled
    /// [true].
    pub(crate) resample: Option<Spanned<bool>>,
    /// These effects apply to every agent when it arrives.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// The attributes that people have, and the distributions that they are sampled from.
    #[serde(default)]
    pub(crate) attributes: Named<AttributeConfig>,
    /// Each entry correlates two normal attributes, as A.B = 0.3.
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

/// An attribute has `values`, or `mean` and `sd`, or only `min` and `max`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AttributeConfig {
    /// The values that a categorical attribute can have.
    pub(crate) values: Option<Spanned<Vec<Text>>>,
    /// These weights say how common each of the values is [all equal].
    pub(crate) weights: Option<Spanned<Vec<f64>>>,
    /// The mean of a normal distribution.
    pub(crate) mean: Option<f64>,
    /// The standard deviation of a normal distribution.
    pub(crate) sd: Option<f64>,
    /// The low end of a uniform distribution, or where a normal one is clamped.
    pub(crate) min: Option<f64>,
    /// The high end of a uniform distribution, or where a normal one is clamped.
    pub(crate) max: Option<f64>,
    /// Whether the attribute is a whole number [false].
    pub(crate) integer: Option<bool>,
    /// Whether prompts hide a sampled value from an agent who has a written `persona` [true with
    /// `mean` and `sd`, and otherwise false].
    #[serde(rename = "trait")]
    pub(crate) is_trait: Option<bool>,
}

impl From<DecimalConfig> for DecimalMark {
    fn from(mark: DecimalConfig) -> Self {
        match mark {
            DecimalConfig::Point => Self::Point,
            DecimalConfig::Comma => Self::Comma,
        }
    }
}
