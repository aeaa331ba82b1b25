//! The keys of `[places]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::population::{AttributeConfig, DecimalConfig};
use super::stats::StatConfig;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlacesConfig {
    /// The path of a table or of GeoJSON to read places from, relative to this file.
    pub(crate) file: Option<Text>,
    /// The sheet to read from an xlsx file [the first that has cells].
    pub(crate) sheet: Option<Text>,
    /// The encoding of the files' text, such as "windows-1251" [UTF-8, or a guess that is named].
    pub(crate) encoding: Option<Text>,
    /// The decimal mark that the files use, in case their numbers do not show it.
    pub(crate) decimal: Option<Spanned<DecimalConfig>>,
    /// These codes stand for a missing value in the file, such as -99.
    pub(crate) missing: Option<Spanned<Vec<Code>>>,
    /// Each entry renames a column of the file, as NAME = "its header".
    #[serde(default)]
    pub(crate) columns: Named<Text>,
    /// The places that are written out by name, each with the values that a file's row would have.
    #[serde(default)]
    pub(crate) list: Named<Named<Code>>,
    /// The path of a table of routes between the places of `file` or `list`.
    pub(crate) routes: Option<Text>,
    /// The kinds of place, and how their places are generated.
    #[serde(default)]
    pub(crate) kinds: Named<PlaceKindConfig>,
    /// The attributes that places have, and the distributions that they are sampled from.
    #[serde(default)]
    pub(crate) attributes: Named<AttributeConfig>,
    /// These are numbers that each place has, and that change.
    #[serde(default)]
    pub(crate) stats: Named<StatConfig>,
    /// The places that an agent has, such as a home and a workplace. Agents start at the first.
    pub(crate) anchors: Spanned<Named<AnchorConfig>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlaceKindConfig {
    /// The number of places that are generated [as many as an anchor needs, if none is listed].
    pub(crate) count: Option<Code>,
    /// How the generated places are laid out [random].
    pub(crate) layout: Option<Spanned<PlaceLayout>>,
    /// The number of places in each row of a grid [as many as make it square].
    pub(crate) width: Option<Count>,
    /// The distance between neighbours on a grid, or about that in a random layout that starts the
    /// map [1].
    pub(crate) spacing: Option<Number>,
    /// Each generated place is part of a place of this kind, such as a district, and lies around it.
    pub(crate) area: Option<Text>,
    /// The greatest distance of a place from its area's position [0.5].
    pub(crate) spread: Option<Number>,
    /// The first generated places have these names.
    pub(crate) names: Option<Spanned<Vec<Text>>>,
    /// The most people that a place has room for. It is worked out again in each tick [no limit].
    pub(crate) capacity: Option<Code>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PlaceLayout {
    Random,
    Grid,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AnchorConfig {
    /// Agents are given a place of this kind. With neither this nor `column`, only `move` gives one.
    pub(crate) kind: Option<Text>,
    /// An agent has this anchor for as long as this holds [always].
    pub(crate) when: Option<Code>,
    /// This attribute of each person holds the id or the name of their place.
    pub(crate) column: Option<Text>,
    /// The people who share one place: "household", "employer", or one of `network.groups`.
    pub(crate) shared_by: Option<Text>,
    /// The place is one of the nearest to this anchor [anywhere].
    pub(crate) near: Option<Text>,
    /// With `near`, the place is drawn from this many of the nearest that have room [1].
    pub(crate) pool: Option<Count>,
    /// Whether the place is picked again whenever the anchor that it is `near` changes [false].
    pub(crate) follows: Option<Spanned<bool>>,
    /// Whether a founder may go without, if no place has room [false].
    pub(crate) optional: Option<Spanned<bool>>,
}
