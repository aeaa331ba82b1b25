//! Holds a table's cells as its file has them, before their types are known.

use std::collections::{BTreeSet, HashMap};

use super::cell::RawCell;
use super::sheet::RowLocations;
use crate::context::{MAX_CELLS, MAX_COLUMNS, MAX_ROWS, ReadOptions, ReadResult, check_bytes};
use crate::wording::{listed, quoted};

pub(crate) struct RawTable {
    /// Each column is a header and its cells. A column that ends early has gaps in the remaining
    /// rows.
    pub(crate) columns: Vec<(String, Vec<RawCell>)>,
    pub(crate) locations: RowLocations,
    /// This is true if the format makes "1.234" ambiguous, as in a file with semicolons.
    pub(crate) points_are_ambiguous: bool,
    /// Maps a header to the labels of its column's codes, in a file of SPSS or Stata.
    pub(crate) value_labels: HashMap<String, HashMap<String, String>>,
    by_header: HashMap<String, usize>,
    bytes: u64,
}

impl RawTable {
    /// Creates an empty table. Messages call each of its rows a `noun`.
    pub(crate) fn new(noun: &'static str) -> Self {
        Self {
            columns: Vec::new(),
            locations: RowLocations { noun, numbers: Vec::new() },
            points_are_ambiguous: false,
            value_labels: HashMap::new(),
            by_header: HashMap::new(),
            bytes: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.locations.numbers.len()
    }

    /// Returns the index of the column with this header, and adds the column if it is new.
    pub(crate) fn column(&mut self, header: &str) -> ReadResult<usize> {
        self.by_header.get(header).copied().map_or_else(|| self.add_column(header), Ok)
    }

    /// Adds a column, even if another has the same header, and returns its index.
    pub(crate) fn add_column(&mut self, header: &str) -> ReadResult<usize> {
        check_size(self.len(), self.columns.len() + 1)?;
        self.by_header.insert(header.into(), self.columns.len());
        self.columns.push((header.into(), Vec::new()));
        Ok(self.columns.len() - 1)
    }

    /// Adds a row, which has this `number` in its file. Each cell comes with its column's index.
    pub(crate) fn push(
        &mut self,
        number: usize,
        cells: impl Iterator<Item = (usize, RawCell)>,
    ) -> ReadResult<()> {
        let row = self.len();
        check_size(row + 1, self.columns.len())?;
        self.locations.numbers.push(number as u32);
        for (column, cell) in cells.filter(|(_, cell)| cell.is_filled()) {
            let (header, cells) = &mut self.columns[column];
            if cells.len() > row {
                return Err(format!(
                    "{} has {} twice",
                    self.locations.describe(row),
                    quoted(header)
                ));
            }
            self.bytes += cell.as_text().len() as u64;
            cells.resize(row, RawCell::Empty);
            cells.push(cell);
        }
        check_bytes(self.bytes)
    }

    /// Adds a row whose cells name their own columns.
    pub(crate) fn push_record(
        &mut self,
        number: usize,
        record: Vec<(String, RawCell)>,
    ) -> ReadResult<()> {
        let cells = record.into_iter().map(|(header, cell)| Ok((self.column(&header)?, cell)));
        let cells: Vec<_> = cells.collect::<ReadResult<_>>()?;
        self.push(number, cells.into_iter())
    }

    /// Pads every column to its full length, and empties the cells that hold a code for a gap. In a
    /// `no_gaps` column, empty cells become "none" instead.
    pub(crate) fn mark_gaps(&mut self, options: &ReadOptions) {
        let rows = self.len();
        let is_gap_code = options.gap_test();
        for (header, cells) in &mut self.columns {
            cells.resize(rows, RawCell::Empty);
            if options.has_no_gaps(header) {
                let blank = cells.iter_mut().filter(|cell| !cell.is_filled());
                blank.for_each(|cell| *cell = RawCell::text("none"));
                continue;
            }
            for cell in cells.iter_mut().filter(|cell| is_gap_code(cell)) {
                *cell = RawCell::Empty;
            }
        }
    }

    /// Replaces a column's codes with their value labels, if all have one and the world does not
    /// need numbers. Returns a warning about a column that keeps some labelled codes.
    pub(crate) fn apply_labels(&mut self, column: usize, options: &ReadOptions) -> Option<String> {
        let (header, cells) = &mut self.columns[column];
        let labels = self.value_labels.get(header)?;
        let label =
            |cell: &RawCell| labels.get(&cell.to_string()).filter(|label| !label.trim().is_empty());
        let is_gap_code =
            |label: &String| options.missing.iter().any(|code| code.trim() == label.trim());
        for cell in cells.iter_mut().filter(|cell| label(cell).is_some_and(is_gap_code)) {
            *cell = RawCell::Empty;
        }
        if cells.iter().any(|cell| cell.is_filled() && label(cell).is_none()) {
            let labelled: BTreeSet<_> = cells
                .iter()
                .filter_map(|cell| Some(format!("{cell} ({})", quoted(label(cell)?))))
                .collect();
            return (!labelled.is_empty()).then(|| {
                format!(
                    "{} keeps its codes, since only some have labels: {}; list any that stand for \
                     a gap in `{}`",
                    quoted(header),
                    listed(labelled, 6),
                    options.key("missing")
                )
            });
        } else if !options.needs_numbers(header) {
            for cell in cells {
                *cell = label(cell).map_or(RawCell::Empty, |label| RawCell::text(label));
            }
        }
        None
    }
}

pub(crate) fn check_size(rows: usize, columns: usize) -> ReadResult<()> {
    let limits = [
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows.saturating_mul(columns), MAX_CELLS, "cells"),
    ];
    let exceeded = limits.into_iter().find(|(count, limit, _)| count > limit);
    exceeded.map_or(Ok(()), |(_, limit, what)| {
        Err(format!("it has over {limit} {what}, which is the limit"))
    })
}

impl ReadOptions {
    /// Returns a test of whether a cell has one of the codes that stand for a gap.
    pub(crate) fn gap_test(&self) -> impl Fn(&RawCell) -> bool + use<> {
        let codes: Vec<RawCell> = self.missing.iter().map(|code| RawCell::text(code)).collect();
        move |cell| {
            let has_number = |number: f64| cell.as_numbers().contains(&Some(number));
            codes.iter().any(|code| cell == code || code.as_numbers()[0].is_some_and(has_number))
        }
    }
}
