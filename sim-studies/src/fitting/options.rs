//! Describes which choices a fit reads, and how it is tested.

use std::path::PathBuf;

/// The settings of a fit to people's choices.
pub struct FitOptions {
    /// The table of people's choices.
    pub choices: PathBuf,
    pub table: TableOptions,
    /// A questionnaire, whose items are fitted in place of the world's questions.
    pub survey: Option<PathBuf>,
    /// The question or the item to fit. By default the table's columns say which.
    pub question: Option<String>,
    /// The new world's or questionnaire's file. Without one, the choices are only scored.
    pub out: Option<PathBuf>,
    /// Whether the world's model is asked. By default it is, unless the world's mind is the rules.
    pub asks_model: Option<bool>,
    /// The expressions that the fit may use. If there are none, they come from the columns.
    pub terms: Vec<String>,
    /// The column whose values are held out whole. By default people are.
    pub split: Option<String>,
    /// The columns whose values are the subgroups. By default they are those that the world reads.
    pub by: Vec<String>,
    /// The most parts that the rows are split into.
    pub folds: usize,
    /// The most people that a fit learns from before it is scored on a held-out part.
    pub train: Option<usize>,
}

/// What an empty answer to an item with several answers means.
#[derive(Clone, Copy)]
pub enum BlankTicks {
    NoTick,
    /// The person was not asked.
    Skip,
}

/// Says how a table of choices is read.
#[derive(Default)]
pub struct TableOptions {
    /// The column that says whose choice a row is, or `false`.
    pub person: Option<String>,
    /// The column of survey weights, or `false`.
    pub weight: Option<String>,
    /// The most people to keep.
    pub sample: Option<usize>,
    /// Each pair is a column's new name and its header.
    pub columns: Vec<(String, String)>,
    /// Each pair is `COLUMN.VALUE` and the value that takes its place.
    pub recode: Vec<(String, String)>,
    pub missing: Vec<String>,
    pub blank: Option<BlankTicks>,
    pub sheet: Option<String>,
    pub encoding: Option<String>,
    pub decimal: Option<sim_import::DecimalMark>,
}
