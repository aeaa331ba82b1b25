//! Defines the table with typed columns that every file of people is read into.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::context::Remarks;
use crate::wording::quoted;

/// Holds named, typed columns, and the location of each row in its file.
#[derive(Clone, Debug, Default)]
pub struct Sheet {
    pub columns: Vec<SheetColumn>,
    pub(crate) locations: RowLocations,
}

/// Records where each row is in its file, for messages.
#[derive(Clone, Debug, Default)]
pub(crate) struct RowLocations {
    /// Messages call a row by this noun, such as "row" or "record".
    pub(crate) noun: &'static str,
    pub(crate) numbers: Vec<u32>,
}

impl RowLocations {
    pub(crate) fn describe(&self, row: usize) -> String {
        format!("{} {}", self.noun, self.numbers[row])
    }
}

#[derive(Clone, Debug)]
pub struct SheetColumn {
    pub name: String,
    pub kind: SheetColumnKind,
    /// A gap (a missing value) is NaN.
    pub values: Vec<f64>,
    /// What there is to say of this column, if the world uses it.
    pub remarks: Remarks,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SheetColumnKind {
    Number,
    Truth,
    /// Each value is an index into these texts, which are in order of first appearance.
    Text(Arc<[String]>),
}

impl Sheet {
    /// Makes a sheet of `rows` rows that is in no file. Messages call each row a `noun`.
    pub fn new(columns: Vec<SheetColumn>, rows: usize, noun: &'static str) -> Self {
        Self { columns, locations: RowLocations { noun, numbers: (1..=rows as u32).collect() } }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        self.locations.numbers.len()
    }

    pub fn column(&self, name: &str) -> Option<&SheetColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Removes and returns the column with the first of `names` that the sheet has.
    pub fn take(&mut self, names: &[&str]) -> Option<SheetColumn> {
        let position = |name: &&str| self.columns.iter().position(|column| column.name == *name);
        names.iter().find_map(position).map(|index| self.columns.remove(index))
    }

    /// Appends a column, and removes any other with the same name.
    pub(crate) fn put(&mut self, column: SheetColumn) {
        self.take(&[&column.name]);
        self.columns.push(column);
    }

    /// Describes a row's location, as in "row 7".
    pub fn row_name(&self, row: usize) -> String {
        self.locations.describe(row)
    }

    /// Describes a cell's location, as in "row 7, column `age`".
    pub fn place(&self, row: usize, column: &SheetColumn) -> String {
        format!("{}, column {}", self.locations.describe(row), quoted(&column.name))
    }
}

impl SheetColumn {
    pub fn new(name: &str, kind: SheetColumnKind, values: Vec<f64>) -> Self {
        Self { name: name.into(), kind, values, remarks: Remarks::default() }
    }

    pub fn from_texts(name: &str, texts: impl Iterator<Item = Option<String>>) -> Self {
        let mut known = IndexSet::new();
        let encode = |text: Option<String>| {
            let Some(text) = text.filter(|text| !text.is_empty()) else { return f64::NAN };
            let (index, _) = known.insert_full(text);
            index as f64
        };
        let values = texts.map(encode).collect();
        Self::new(name, SheetColumnKind::Text(known.into_iter().collect()), values)
    }

    pub fn value(&self, row: usize) -> Option<f64> {
        Some(self.values[row]).filter(|value| !value.is_nan())
    }

    /// Returns the values that are not gaps.
    pub fn given(&self) -> impl Iterator<Item = f64> + Clone {
        self.values.iter().copied().filter(|value| !value.is_nan())
    }

    pub fn text(&self, row: usize) -> Option<String> {
        self.value(row).map(|value| match &self.kind {
            SheetColumnKind::Text(texts) => texts[value as usize].clone(),
            SheetColumnKind::Truth => if value == 0.0 { "no" } else { "yes" }.into(),
            SheetColumnKind::Number => value.to_string(),
        })
    }

    pub fn texts(&self) -> impl Iterator<Item = Option<String>> {
        (0..self.values.len()).map(|row| self.text(row))
    }

    /// Returns whether the column's name suggests that it holds ids.
    pub fn is_identifier(&self) -> bool {
        ["id", "uid", "uuid", "rownames", "username", "node"].contains(&&*self.name)
            || self.name.ends_with("_id")
    }
}
