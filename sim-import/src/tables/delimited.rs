//! The rows of CSV and its kin.

use std::collections::BTreeMap;

use super::cell::RawCell;
use super::layout::{RawRow, RawRows, SAMPLE};
use crate::context::{MAX_COLUMNS, ReadResult};

/// Of two that fit a file equally, the first is taken: a comma may be in any number or sentence.
const SEPARATORS: [u8; 4] = *b"\t;|,";

pub(crate) struct DelimitedText<'a> {
    text: &'a str,
    /// The lines before `text`.
    above: usize,
    /// There is none in a file of one column.
    pub(crate) separator: Option<u8>,
    comments: &'static [char],
}

impl<'a> DelimitedText<'a> {
    /// A line that starts with one of `comments` is a comment.
    pub(crate) fn new(text: &'a str, comments: &'static [char]) -> Self {
        let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
        if let &[b's', b'e', b'p', b'=', separator @ ..128, ..] = first.trim_matches('"').as_bytes()
        {
            return Self { text: rest, above: 1, separator: Some(separator), comments };
        }
        let with = |separator| Self { text, above: 0, separator, comments };
        let fits = SEPARATORS.into_iter().rev().filter_map(|it| Some((with(Some(it)).fit()?, it)));
        with(fits.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, separator)| separator))
    }

    pub(crate) fn or_spaces(self) -> Self {
        Self { separator: self.separator.or(Some(b' ')), ..self }
    }

    /// The share of the first rows that the separator cuts into the usual number of cells.
    fn fit(&self) -> Option<f64> {
        let (mut widths, mut count) = (BTreeMap::new(), 0);
        let rows = self.rows().take(SAMPLE).map_while(Result::ok).filter(|row| !row.is_comment);
        // Titles have no separator.
        for row in rows {
            count += 1;
            *widths.entry(row.cells.len()).or_insert(0) += usize::from(row.cells.len() > 1);
        }
        let (most, cut) = (widths.values().copied().max()?, widths.values().sum::<usize>());
        (cut > 1 && cut * 4 > count || cut == count).then(|| most as f64 / count as f64)
    }

    pub(crate) fn rows(&self) -> RawRows<'a> {
        let Self { text, comments, .. } = *self;
        let separator = self.separator.unwrap_or(b',');
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator);
        let (mut reader, mut record) =
            (builder.from_reader(text.as_bytes()), csv::StringRecord::new());
        let (mut line, mut follows_blank) = (self.above + 1, false);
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
                let cells = cells(&record, written, separator);
                let cells = cells.map_err(|problem| format!("row {number} {problem}"))?;
                if cells.iter().any(RawCell::is_filled) {
                    let is_comment = written.trim_start_matches(' ').starts_with(comments);
                    let follows_blank = std::mem::take(&mut follows_blank);
                    return Ok(Some(RawRow { number, cells, follows_blank, is_comment }));
                }
                follows_blank = true;
            }
        };
        Box::new(std::iter::from_fn(move || next().transpose()))
    }
}

fn cells(record: &csv::StringRecord, written: &str, separator: u8) -> ReadResult<Vec<RawCell>> {
    if record.as_slice().contains('\n') && written.matches('"').count() % 2 == 1 {
        return Err("opens a quote that is never closed".into());
    } else if record.len() > 20 * MAX_COLUMNS {
        return Err(format!("has over {MAX_COLUMNS} columns, which is the limit"));
    }
    let cell = |field: &str| {
        // The reader takes a quote that follows a space for text.
        let inner =
            field.strip_prefix(' ').and_then(|it| it.trim().strip_prefix('"')?.strip_suffix('"'));
        RawCell::text(inner.unwrap_or(field))
    };
    let fields = record.iter().filter(|field| separator != b' ' || !field.is_empty());
    Ok(fields.map(cell).collect())
}
