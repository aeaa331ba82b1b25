//! Holds a row of a text file or a sheet, before it is known to be a header or data.

use super::cell::RawCell;
use crate::context::ReadResult;

/// Holds a row of a file. It has at least one filled cell.
#[derive(Clone, Default)]
pub(crate) struct RawRow {
    /// Rows are numbered as in the file, from 1.
    pub(crate) number: usize,
    pub(crate) cells: Vec<RawCell>,
    pub(crate) follows_blank: bool,
    pub(crate) is_comment: bool,
    /// Whether the first cell is in quotes.
    pub(crate) is_quoted: bool,
}

impl RawRow {
    pub(crate) fn filled(&self) -> impl Iterator<Item = &RawCell> {
        self.cells.iter().filter(|cell| cell.is_filled())
    }

    /// Returns the number of cells up to the last that is filled.
    pub(crate) fn width(&self) -> usize {
        self.cells.iter().rposition(RawCell::is_filled).map_or(0, |last| last + 1)
    }

    pub(crate) fn fills(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(RawCell::is_filled)
    }

    /// Removes the comment mark, for a header that was written as a comment.
    pub(crate) fn uncommented(mut self) -> Self {
        let rest = self.cells[0].as_text().trim_start_matches(['#', '%']);
        self.cells[0] = RawCell::text(rest);
        Self { is_comment: false, ..self }
    }
}

pub(crate) type RawRows<'a> = Box<dyn Iterator<Item = ReadResult<RawRow>> + 'a>;
