//! A table with typed columns.

use std::sync::Arc;

use indexmap::IndexSet;
use sim_worlds::quoted;



#[derive(Clone, Debug, Default)]
pub(crate) struct Sheet {
    pub(crate) columns: Vec<Column>,
    pub(super) places: Places,
}

/// Where each row stands in its file.
#[derive(Clone, Debug, Default)]
pub(super) struct Places {
    /// "row", or "record".
    pub(super) noun: &'static str,
    pub(super) numbers: Vec<u32>,
}

impl Places {
    pub(super) fn of(&self, row: usize) -> String {
        format!("{} {}", self.noun, self.numbers[row])
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// A gap is NaN.
    pub(crate) values: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Number,
    Truth,
    /// A value is an index into these, which are in the order of their first rows.
    Text(Arc<[String]>),
}

impl Sheet {
    pub(crate) fn len(&self) -> usize {
        self.places.numbers.len()
    }

    pub(crate) fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub(super) fn take(&mut self, names: &[&str]) -> Option<Column> {
        let at = |name: &&str| self.columns.iter().position(|column| column.name == *name);
        names.iter().find_map(at).map(|at| self.columns.remove(at))
    }

    /// Replaces any column of its name.
    pub(super) fn put(&mut self, column: Column) {
        self.take(&[&column.name]);
        self.columns.push(column);
    }

    /// "row 7, column `age`".
    pub(crate) fn place(&self, row: usize, column: &Column) -> String {
        format!("{}, column {}", self.places.of(row), quoted(&column.name))
    }
}

impl Column {
    pub(crate) fn of_texts(name: &str, texts: impl Iterator<Item = Option<String>>) -> Self {
        let mut known = IndexSet::new();
        let index = |text: Option<String>| {
            text.filter(|it| !it.is_empty()).map_or(f64::NAN, |it| known.insert_full(it).0 as f64)
        };
        let values = texts.map(index).collect();
        Self { name: name.into(), kind: Kind::Text(known.into_iter().collect()), values }
    }

    pub(crate) fn value(&self, row: usize) -> Option<f64> {
        Some(self.values[row]).filter(|value| !value.is_nan())
    }

    /// Those that are not gaps.
    pub(crate) fn given(&self) -> impl Iterator<Item = f64> + Clone {
        self.values.iter().copied().filter(|value| !value.is_nan())
    }

    pub(crate) fn text(&self, row: usize) -> Option<String> {
        self.value(row).map(|value| match &self.kind {
            Kind::Text(texts) => texts[value as usize].clone(),
            Kind::Truth => if value == 0.0 { "no" } else { "yes" }.into(),
            Kind::Number => value.to_string(),
        })
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = Option<String>> {
        (0..self.values.len()).map(|row| self.text(row))
    }

    /// By its name alone.
    pub(crate) fn is_identifier(&self) -> bool {
        ["id", "uid", "uuid", "rownames", "username", "node"].contains(&&*self.name)
            || self.name.ends_with("_id")
    }
}

/// A header as expressions can spell it: "Year of Birth " is `year_of_birth`.
pub(crate) fn column_name(header: &str) -> String {
    let lower = header.to_lowercase();
    let words: Vec<_> =
        lower.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let name = words.join("_");
    if name.starts_with(char::is_numeric) { format!("column_{name}") } else { name }
}
