//! Finds a tie's ends and weight in a table that has no header. Where it has two readings, the error
//! gives both, and the key for each.

use std::collections::HashSet;

use super::graph::person;
use super::tie_columns::TieColumns;
use super::tie_table::{COMPARED_ROWS, TieTable};
use crate::context::ReadResult;
use crate::tables::cell::RawCell;
use crate::tables::raw_table::RawTable;
use crate::tie_options::{TieOptions, WeightField};
use crate::wording::quoted;

const NAME_POSITIONS: &str = "give the positions of a tie's columns in `network.source`, `network.target` and `network.weight`";

/// A row is two people and perhaps a weight, unless its values suggest something else.
pub(crate) fn find(
    raw: &RawTable,
    is_konect: bool,
    options: &TieOptions,
) -> ReadResult<TieColumns> {
    let table = TieTable::new(raw);
    let named = TieColumns::named(&table, options)?;
    let has_named_ends = named.is_some();
    let mut columns = named.unwrap_or(TieColumns::pair([0, 1]));
    if let WeightField::Named(key) = &options.weight {
        columns.weight = Some(table.find(key)?);
    }
    let is_list = is_konect || options.layout.is_some() || columns.weight.is_some();
    if !has_named_ends && !is_list {
        table.check_pairs(options)?;
    }
    if options.header.is_none() && !is_konect && columns.targets.len() == 1 {
        let ends = [columns.source, columns.targets[0]];
        table.check_first_row(ends)?;
        table.check_counts(ends)?;
    }
    let is_third_free = columns.source < 2 && columns.targets.iter().all(|&target| target < 2);
    if options.weight == WeightField::Usual
        && is_third_free
        && raw.columns.len() > 2
        && table.is_numeric(2)
    {
        if table.holds_times(2) {
            return Err("its third column could be weights or times; set `network.weight = 3`, or `network.weight = false`".into());
        }
        columns.weight = Some(2);
    }
    Ok(columns)
}

impl TieTable<'_> {
    /// Returns whether a column's numbers look like years, dates or Unix times, or only ever rise.
    fn holds_times(&self, column: usize) -> bool {
        let numbers = self.values(column).filter_map(RawCell::as_plain_number);
        let are_within = |low: f64, high: f64| {
            numbers.clone().all(|number| number.fract() == 0.0 && (low..high).contains(&number))
        };
        let rises = numbers.clone().zip(numbers.clone().skip(1)).filter(|(a, b)| a < b);
        numbers.clone().next().is_some()
            && (are_within(1900.0, 2100.0)
                || are_within(19e6, 21e6)
                || numbers.clone().all(|number| number >= 1e8)
                || numbers.clone().is_sorted() && rises.count() >= 20)
    }

    /// Returns whether three columns look as much like a time and two people as like two people and
    /// a weight.
    fn may_start_with_times(&self) -> bool {
        let numbers = |column| self.values(column).filter_map(RawCell::as_plain_number);
        let are_contacts = self.is_numeric(0)
            && numbers(0).is_sorted()
            && self.cells(1).iter().zip(self.cells(2)).all(|(a, b)| a != b);
        let [first_pair, last_pair] = [self.overlap(0, 1), self.overlap(1, 2)];
        // The first column also rises in a sorted list of pairs, but then it has the same people as
        // the second.
        let may_be_times = first_pair < 0.1 || are_contacts && 2.0 * last_pair > first_pair;
        numbers(2).all(|number| number.fract() == 0.0)
            && (last_pair > 2.0 * first_pair
                || are_contacts && last_pair >= first_pair
                || may_be_times && self.holds_times(0) && !self.holds_times(1))
    }

    /// Fails unless the rows of a table with no header can only be pairs, with or without weights.
    fn check_pairs(&self, options: &TieOptions) -> ReadResult<()> {
        let width = self.names.len();
        let are_numbered = self.is_numeric(0) && self.is_numeric(1);
        let doubt = |readings: &str| Err(format!("it has no header, and {readings}"));
        if width > 3 || width == 3 && !self.is_numeric(2) {
            let row = self
                .cells(width - 1)
                .iter()
                .position(|cell| cell.is_filled() && (width > 3 || !cell.is_number()));
            let row = self.table.locations.describe(row.unwrap_or(0));
            return doubt(&format!(
                "{row} could be a tie with more columns, a person and their ties, a row of a \
                 matrix, or names with spaces that need quotes; {NAME_POSITIONS}, or set \
                 `network.layout` to \"adjacency_list\" or \"matrix\""
            ));
        } else if width == 3 && self.may_start_with_times() {
            return doubt(
                "a row could be a time and two people, or two people and a weight; set \
                 `network.source = 2` and `network.target = 3` for the first, or \
                 `network.weight = 3` for the second",
            );
        } else if !self.could_be_ends([0, 1]) {
            return doubt(&format!(
                "its first two columns do not look like the same kind of people; {NAME_POSITIONS}, \
                 or set `network.layout = \"matrix\"`"
            ));
        } else if width == 3 && are_numbered && options.weight == WeightField::Usual {
            let rows = self.table.len();
            let is_known =
                |cell: &RawCell| self.cells(0).contains(cell) || self.cells(1).contains(cell);
            let repeats_in_row = |(row, third): (usize, &RawCell)| {
                (0..2).any(|column| self.cells(column).get(row) == Some(third))
            };
            // In an adjacency list everyone has one row, and lists others.
            if self.people(0, COMPARED_ROWS).len() == rows.min(COMPARED_ROWS)
                && !self.cells(2).iter().enumerate().any(repeats_in_row)
                && self.values(2).take(100).all(is_known)
            {
                return doubt(
                    "a row could be two people and a weight, or a person and their two ties; set \
                     `network.layout` to \"edge_list\" for the first, or \"adjacency_list\" for the second",
                );
            }
        }
        Ok(())
    }

    /// Fails if the first row has the numbers of people and of ties, as some formats do.
    fn check_counts(&self, ends: [usize; 2]) -> ReadResult<()> {
        let first = (0..self.names.len()).filter_map(|column| self.cells(column).first());
        let numbers: Vec<f64> = first.filter_map(RawCell::as_plain_number).collect();
        let rest = self.table.len() - 1;
        if let [stated, .., ties] = numbers[..]
            && rest > 3
            && ties == rest as f64
        {
            let cells = ends.into_iter().flat_map(|column| self.cells(column).iter().skip(1));
            let people = cells.filter_map(person).collect::<HashSet<_>>().len() as f64;
            if (people..2.0 * people).contains(&stated) {
                return Err(format!(
                    "{} could be a tie, or the numbers of people and ties; delete it, or set \
                     `network.header = false` to keep it",
                    self.table.locations.describe(0)
                ));
            }
        }
        Ok(())
    }

    /// Fails if the first row is two words that no other row has, since it may then be a header.
    fn check_first_row(&self, ends: [usize; 2]) -> ReadResult<()> {
        let first = ends.map(|column| self.cells(column).first().unwrap_or(&RawCell::Empty));
        let mut later = ends.into_iter().flat_map(|column| self.cells(column).iter().skip(1));
        let has_weight = (0..self.names.len()).any(|column| {
            !ends.contains(&column) && self.cells(column).first().is_some_and(RawCell::is_number)
        });
        if self.table.len() > 1
            && !has_weight
            && !first.iter().all(|cell| cell.is_number())
            && !later.any(|cell| first.contains(&cell))
        {
            return Err(format!(
                "{} could be a header, or a tie between {} and {}; set `network.header` to true or false",
                self.table.locations.describe(0),
                quoted(&first[0].to_string()),
                quoted(&first[1].to_string())
            ));
        }
        Ok(())
    }
}
