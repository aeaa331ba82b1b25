//! The keys with which a world says how its file of ties is laid out.

/// Each option is `None` or empty if the file itself must show it. A column is named by its header,
/// or by its position from 1.
#[derive(Default)]
pub struct TieOptions {
    pub layout: Option<TieLayout>,
    /// Whether a table's first row names its columns.
    pub header: Option<bool>,
    pub source: Option<String>,
    /// Several columns are nominations.
    pub targets: Vec<String>,
    pub weight: WeightField,
    pub directed: Option<bool>,
}

impl TieOptions {
    pub(crate) fn names_columns(&self) -> bool {
        self.source.is_some()
            || !self.targets.is_empty()
            || matches!(self.weight, WeightField::Named(_))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum TieLayout {
    EdgeList,
    Nominations,
    AdjacencyList,
    Matrix,
}

/// Where a tie's weight comes from.
#[derive(Clone, Default, PartialEq)]
pub enum WeightField {
    /// It is in a column or field that has one of the usual names.
    #[default]
    Usual,
    Named(String),
    /// The ties have no weights.
    Unweighted,
}
