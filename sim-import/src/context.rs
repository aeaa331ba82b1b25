//! Defines what every reader shares: its options, its limits, and its notes and warnings.

use std::path::Path;

use crate::column_names::column_name;
use crate::decoding::{self, DecodedText, TextEncoding};
use crate::tie_options::TieOptions;

/// This limit applies both to a file and to its decompressed contents.
pub(crate) const MAX_BYTES: u64 = 1 << 30;
pub(crate) const MAX_COLUMNS: usize = 10_000;
pub(crate) const MAX_ROWS: usize = 10_000_000;
pub(crate) const MAX_CELLS: usize = 100_000_000;

/// A reader's error is a phrase that is written to follow the file's name.
pub type ReadResult<T> = Result<T, String>;

pub(crate) fn check_bytes(bytes: u64) -> ReadResult<()> {
    match bytes {
        ..=MAX_BYTES => Ok(()),
        _ => Err(format!("it unpacks to over {} MiB, which is the limit", MAX_BYTES >> 20)),
    }
}

/// These options come from the world file, and say how to read a file.
#[derive(Default)]
pub struct ReadOptions {
    /// Messages name this block of the world file as the place where `sheet` and `encoding` are set.
    /// If it is empty, they name flags.
    pub block: &'static str,
    pub sheet: Option<String>,
    pub encoding: Option<TextEncoding>,
    pub decimal: Option<DecimalMark>,
    /// These codes stand for a gap (a missing value).
    pub missing: Vec<String>,
    /// These columns are read as text, and none of their values counts as a gap.
    pub no_gaps: Vec<String>,
    /// Each pair holds a column's new name and its header in the file.
    pub columns: Vec<(String, String)>,
    /// The world needs these columns as numbers, so they keep their codes and not their value
    /// labels.
    pub numbers: Vec<String>,
    pub ties: TieOptions,
}

impl ReadOptions {
    /// Returns the world's key for an option, or the flag if the file is no part of a world.
    pub(crate) fn key(&self, option: &str) -> String {
        match (self.block, option) {
            ("", _) => format!("--{option}"),
            // A file of ties has the options of the people's file for its cells.
            ("network", "decimal" | "missing") => format!("population.{option}"),
            (block, _) => format!("{block}.{option}"),
        }
    }

    pub(crate) fn needs_numbers(&self, header: &str) -> bool {
        let name = column_name(header);
        let renamed = self.columns.iter().find(|(_, known)| column_name(known) == name);
        self.numbers.contains(&renamed.map_or(name, |(new, _)| column_name(new)))
    }

    pub(crate) fn has_no_gaps(&self, header: &str) -> bool {
        self.no_gaps.iter().any(|listed| column_name(listed) == column_name(header))
    }
}

/// Remarks are messages for the author of a valid world. None of them is an error.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// Notes say how the world's files were read, and what was filled in.
    pub notes: Vec<String>,
    /// Warnings point out likely mistakes.
    pub warnings: Vec<String>,
}

/// The decimal mark comes before the fraction of a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// Holds the path and options of the file that is being read, and collects remarks about it.
pub struct ReadContext<'a> {
    pub path: &'a Path,
    pub options: &'a ReadOptions,
    pub remarks: &'a mut Remarks,
}

impl ReadContext<'_> {
    pub fn note(&mut self, note: String) {
        self.remarks.notes.push(format!("{}: {note}", self.path.display()));
    }

    pub fn warn(&mut self, warning: String) {
        let warning = format!("{}: {warning}", self.path.display());
        if !self.remarks.warnings.contains(&warning) {
            self.remarks.warnings.push(warning);
        }
    }

    /// Fails if the options name a sheet and the file is not a workbook.
    pub(crate) fn check_sheet(&self, is_workbook: bool) -> ReadResult<()> {
        match (&self.options.sheet, is_workbook) {
            (None, _) | (_, true) => Ok(()),
            _ => Err(format!(
                "`{}` is set, and this is not an xlsx workbook",
                self.options.key("sheet")
            )),
        }
    }

    /// Decodes the file, or one of the folder's files, and warns if the encoding is a guess.
    pub(crate) fn decode(&mut self, bytes: Vec<u8>) -> ReadResult<String> {
        let key = format!("`{}`", self.options.key("encoding"));
        let DecodedText { mut text, guess } = decoding::decode(&bytes, self.options.encoding)
            .map_err(|problem| {
                format!("{problem}, or in any other known format; if it is text, set {key}")
            })?;
        if let Some(guess) = guess {
            self.warn(format!(
                "not UTF-8, so read as {guess}, which is a guess; check its names, and set {key}"
            ));
        }
        // A table that was pasted from a chat may still be in its Markdown code fence. Removing the
        // fence keeps the rows' numbers.
        if text.starts_with("```")
            && let Some((start, fenced)) =
                text.find('\n').zip(text.trim_end().strip_suffix("\n```"))
        {
            text = fenced.get(start..).unwrap_or_default().into();
        }
        Ok(text)
    }
}

/// Runs `read` and turns a panic into an error, because some libraries panic on a damaged file.
pub(crate) fn catch_panic<T>(read: impl FnOnce() -> ReadResult<T>) -> ReadResult<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
    outcome.unwrap_or_else(|_| Err("it is damaged".into()))
}
