//! Reads the rows of CSV and other delimited text, and detects the separator.

use std::collections::BTreeMap;

use super::cell::RawCell;
use super::layout::SAMPLE_ROWS;
use super::raw_row::{RawRow, RawRows};
use crate::context::{MAX_COLUMNS, ReadResult};

/// If two separators fit a file equally well, the earlier one wins. The comma is last, because it
/// can appear in any number or sentence.
const SEPARATORS: [u8; 4] = *b"\t;|,";

pub(crate) struct DelimitedText<'a> {
    text: &'a str,
    /// The file has this many lines before `text`.
    lines_above: usize,
    /// A file with one column has no separator.
    pub(crate) separator: Option<u8>,
    comment_marks: &'static [char],
    /// Whether this is R's `write.table`, which puts one space between cells, quotes all text, and
    /// writes `\"` for a quote.
    is_from_r: bool,
}

impl<'a> DelimitedText<'a> {
    /// Detects the separator of `text`. A line that starts with one of `comment_marks` is a
    /// comment.
    pub(crate) fn new(text: &'a str, comment_marks: &'static [char]) -> Self {
        let with_separator =
            |separator| Self { text, lines_above: 0, separator, comment_marks, is_from_r: false };
        let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
        if let &[b's', b'e', b'p', b'=', separator @ ..128, ..] = first.trim_matches('"').as_bytes()
        {
            return Self { text: rest, lines_above: 1, ..with_separator(Some(separator)) };
        }
        let mut between_quotes = first.split('"').step_by(2).filter(|gap| !gap.is_empty());
        if first.contains("\" \"") && between_quotes.all(|gap| gap == " ") {
            return Self { is_from_r: true, ..with_separator(Some(b' ')) };
        }
        let fits = SEPARATORS
            .into_iter()
            .rev()
            .filter_map(|separator| Some((with_separator(Some(separator)).fit()?, separator)));
        with_separator(fits.max_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, separator)| separator))
    }

    /// Splits on spaces if no separator was detected.
    pub(crate) fn or_spaces(self) -> Self {
        Self { separator: self.separator.or(Some(b' ')), ..self }
    }

    /// Returns the share of the first rows that the separator splits into the most common number of
    /// cells, or `None` if it splits too few rows.
    fn fit(&self) -> Option<f64> {
        let mut widths = BTreeMap::new();
        let mut count = 0;
        let rows =
            self.rows().take(SAMPLE_ROWS).map_while(Result::ok).filter(|row| !row.is_comment);
        // Titles have no separator.
        for row in rows {
            count += 1;
            *widths.entry(row.cells.len()).or_insert(0) += usize::from(row.cells.len() > 1);
        }
        let most_common = widths.values().copied().max()?;
        let split_rows = widths.values().sum::<usize>();
        (split_rows > 1 && split_rows * 4 > count || split_rows == count)
            .then(|| most_common as f64 / count as f64)
    }

    pub(crate) fn rows(&self) -> RawRows<'a> {
        let Self { text, comment_marks, is_from_r, .. } = *self;
        let separator = self.separator.unwrap_or(b',');
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator);
        builder.escape(is_from_r.then_some(b'\\'));
        let mut reader = builder.from_reader(text.as_bytes());
        let mut record = csv::StringRecord::new();
        let mut line = self.lines_above + 1;
        let mut follows_blank = false;
        let mut next = move || -> ReadResult<Option<RawRow>> {
            loop {
                let start = reader.position().byte() as usize;
                if !reader.read_record(&mut record).map_err(|error| error.to_string())? {
                    return Ok(None);
                }
                let whole = &text[start..reader.position().byte() as usize];
                let written = whole.trim_start_matches('\n');
                let number = line + whole.len() - written.len();
                follows_blank |= number > line;
                line += whole.bytes().filter(|&byte| byte == b'\n').count();
                let cells = cells(&record, written, separator == b' ' && !is_from_r);
                let cells = cells.map_err(|problem| format!("row {number} {problem}"))?;
                if cells.iter().any(RawCell::is_filled) {
                    let is_comment = written.trim_start_matches(' ').starts_with(comment_marks);
                    let follows_blank = std::mem::take(&mut follows_blank);
                    let is_quoted = written.starts_with('"');
                    return Ok(Some(RawRow {
                        number,
                        cells,
                        follows_blank,
                        is_comment,
                        is_quoted,
                    }));
                }
                follows_blank = true;
            }
        };
        Box::new(std::iter::from_fn(move || next().transpose()))
    }
}

/// Converts a record to cells. If it `is_padded`, several separators in a row count as one.
fn cells(record: &csv::StringRecord, written: &str, is_padded: bool) -> ReadResult<Vec<RawCell>> {
    if record.as_slice().contains('\n') && written.matches('"').count() % 2 == 1 {
        return Err("opens a quote that is never closed".into());
    } else if record.len() > 2 * MAX_COLUMNS {
        return Err(format!("has over {MAX_COLUMNS} columns, which is the limit"));
    }
    let cell = |field: &str| {
        // The CSV reader treats a quote that follows a space as plain text.
        let inner = field
            .strip_prefix(' ')
            .and_then(|rest| rest.trim().strip_prefix('"')?.strip_suffix('"'));
        RawCell::text(inner.unwrap_or(field))
    };
    let fields = record.iter().filter(|field| !is_padded || !field.is_empty());
    Ok(fields.map(cell).collect())
}
