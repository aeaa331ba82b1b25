//! A table with typed columns.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::wording::quoted;

#[derive(Clone, Debug, Default)]
pub struct Sheet {
    pub columns: Vec<SheetColumn>,
    pub(crate) places: RowLocations,
}

/// Where each row stands in its file.
#[derive(Clone, Debug, Default)]
pub(crate) struct RowLocations {
    /// "row", or "record".
    pub(crate) noun: &'static str,
    pub(crate) numbers: Vec<u32>,
}

impl RowLocations {
    pub(crate) fn of(&self, row: usize) -> String {
        format!("{} {}", self.noun, self.numbers[row])
    }
}

#[derive(Clone, Debug)]
pub struct SheetColumn {
    pub name: String,
    pub kind: SheetColumnKind,
    /// A gap is NaN.
    pub values: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SheetColumnKind {
    Number,
    Truth,
    /// A value is an index into these, which are in the order of their first rows.
    Text(Arc<[String]>),
}

impl Sheet {
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        self.places.numbers.len()
    }

    pub fn column(&self, name: &str) -> Option<&SheetColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub(crate) fn take(&mut self, names: &[&str]) -> Option<SheetColumn> {
        let at = |name: &&str| self.columns.iter().position(|column| column.name == *name);
        names.iter().find_map(at).map(|at| self.columns.remove(at))
    }

    /// Replaces any column of its name.
    pub(crate) fn put(&mut self, column: SheetColumn) {
        self.take(&[&column.name]);
        self.columns.push(column);
    }

    /// "row 7, column `age`".
    pub fn place(&self, row: usize, column: &SheetColumn) -> String {
        format!("{}, column {}", self.places.of(row), quoted(&column.name))
    }
}

impl SheetColumn {
    pub(crate) fn of_texts(name: &str, texts: impl Iterator<Item = Option<String>>) -> Self {
        let mut known = IndexSet::new();
        let index = |text: Option<String>| {
            text.filter(|it| !it.is_empty()).map_or(f64::NAN, |it| known.insert_full(it).0 as f64)
        };
        let values = texts.map(index).collect();
        Self { name: name.into(), kind: SheetColumnKind::Text(known.into_iter().collect()), values }
    }

    pub fn value(&self, row: usize) -> Option<f64> {
        Some(self.values[row]).filter(|value| !value.is_nan())
    }

    /// Those that are not gaps.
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

    /// By its name alone.
    pub fn is_identifier(&self) -> bool {
        ["id", "uid", "uuid", "rownames", "username", "node"].contains(&&*self.name)
            || self.name.ends_with("_id")
    }
}
