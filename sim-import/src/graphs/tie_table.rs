//! Tests that tell the columns of a table of ties apart.

use std::borrow::Cow;
use std::collections::HashSet;

use super::graph::{ImportedEdge, WEIGHTS, person};
use crate::column_names::column_name;
use crate::context::ReadResult;
use crate::tables::cell::RawCell;
use crate::tables::raw_table::RawTable;
use crate::wording::{listed, quoted, unknown};

/// A column with one of these words in its header says when a tie was seen.
const TIME_WORDS: [&str; 11] =
    ["t", "time", "timestamp", "date", "datetime", "day", "year", "wave", "tick", "start", "end"];
/// Whether two columns hold the same people is judged from this many rows.
pub(super) const COMPARED_ROWS: usize = 20_000;

pub(super) struct TieTable<'a> {
    pub(super) table: &'a RawTable,
    pub(super) names: Vec<String>,
}

impl<'a> TieTable<'a> {
    pub(super) fn new(table: &'a RawTable) -> Self {
        Self { table, names: table.columns.iter().map(|(header, _)| column_name(header)).collect() }
    }

    pub(super) fn cells(&self, column: usize) -> &'a [RawCell] {
        let (_, cells) = &self.table.columns[column];
        cells
    }

    pub(super) fn header(&self, column: usize) -> &'a str {
        let (header, _) = &self.table.columns[column];
        header
    }

    pub(super) fn describe(&self, columns: &[usize]) -> String {
        listed(columns.iter().map(|&column| quoted(self.header(column))), 6)
    }

    pub(super) fn values(
        &self,
        column: usize,
    ) -> impl Iterator<Item = &'a RawCell> + Clone + use<'a> {
        self.cells(column).iter().filter(|cell| !cell.is_gap_among_numbers())
    }

    pub(super) fn has_gaps(&self, column: usize) -> bool {
        self.values(column).count() < self.table.len()
    }

    pub(super) fn is_numeric(&self, column: usize) -> bool {
        self.values(column).all(RawCell::is_number)
    }

    pub(super) fn people(&self, column: usize, rows: usize) -> HashSet<Cow<'a, str>> {
        self.cells(column).iter().take(rows).filter_map(person).collect()
    }

    /// Returns the share of two columns' values that both have.
    pub(super) fn overlap(&self, a: usize, b: usize) -> f64 {
        let [a, b] = [a, b].map(|column| self.people(column, COMPARED_ROWS));
        a.intersection(&b).count() as f64 / a.union(&b).count().max(1) as f64
    }

    /// Finds the column that a key names, by its header or by its position from 1.
    pub(super) fn find(&self, key: &str) -> ReadResult<usize> {
        let columns = || 0..self.names.len();
        let exact = columns().find(|&column| self.header(column) == key);
        let similar = || columns().find(|&column| self.names[column] == column_name(key));
        let position = || columns().find(|column| key.parse() == Ok(column + 1));
        let found = exact.or_else(similar).or_else(position);
        found.ok_or_else(|| unknown("column", key, columns().map(|column| self.header(column))))
    }

    /// Returns the columns that are neither an index nor, by their headers, a weight or a time.
    pub(super) fn possible_ends(&self) -> Vec<usize> {
        let is_possible = |&column: &usize| {
            let name = &*self.names[column];
            !["", "unnamed_0"].contains(&name)
                && !WEIGHTS.contains(&name)
                && !ImportedEdge::VALUES.contains(&name)
                && !name.split('_').any(|word| TIME_WORDS.contains(&word))
        };
        (0..self.names.len()).filter(is_possible).collect()
    }

    /// Returns whether two columns could hold the ids of the same people.
    pub(super) fn could_be_ends(&self, [a, b]: [usize; 2]) -> bool {
        let numbers = || {
            let cells =
                self.values(a).take(COMPARED_ROWS).chain(self.values(b).take(COMPARED_ROWS));
            cells.filter_map(RawCell::as_plain_number)
        };
        let are_flags =
            self.table.len() > 2 && numbers().all(|number| number == 0.0 || number == 1.0);
        let is_numeric = self.is_numeric(a);
        (is_numeric == self.is_numeric(b) || self.overlap(a, b) > 0.0)
            && !(is_numeric && (are_flags || numbers().any(|number| number.fract() != 0.0)))
    }
}
