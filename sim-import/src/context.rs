//! Defines what every reader shares: its options, its limits, and its notes and warnings.

use std::path::Path;

use crate::column_names::column_name;
use crate::decoding;

/// This limit applies both to a file and to its decompressed contents.
pub(crate) const MAX_BYTES: u64 = 1 << 30;
pub(crate) const MAX_COLUMNS: usize = 1000;
pub(crate) const MAX_ROWS: usize = 10_000_000;
pub(crate) const MAX_CELLS: usize = 100_000_000;

/// A reader's error is a phrase that is written to follow the file's name.
pub type ReadResult<T> = Result<T, String>;

/// These options come from the world file, and say how to read a file of people or ties.
#[derive(Default)]
pub struct ReadOptions {
    /// Messages name this block of the world file as the place where `sheet` is set.
    pub block: &'static str,
    pub sheet: Option<String>,
    pub decimal: Option<DecimalMark>,
    /// These codes stand for a gap (a missing value).
    pub missing: Vec<String>,
    /// These columns are read as text, and none of their values counts as a gap.
    pub no_gaps: Vec<String>,
    /// Each pair holds a column's new name and its header in the file.
    pub columns: Vec<(String, String)>,
}

impl ReadOptions {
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
        self.remarks.warnings.push(format!("{}: {warning}", self.path.display()));
    }

    /// Fails if the options name a sheet and the file is not a workbook.
    pub(crate) fn check_sheet(&self, format: Option<&FileFormat>) -> ReadResult<()> {
        match (&self.options.sheet, format) {
            (None, _) | (_, Some(FileFormat::Xlsx)) => Ok(()),
            _ => Err(format!(
                "`{}.sheet` is set, and this is not an xlsx workbook",
                self.options.block
            )),
        }
    }

    pub(crate) fn decode(&mut self, bytes: Vec<u8>) -> ReadResult<String> {
        let mut text =
            decoding::decode(bytes, &self.path.display().to_string(), &mut self.remarks.warnings)?;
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

/// A file's format is detected from its contents, because its extension may be wrong.
pub(crate) enum FileFormat {
    Parquet,
    Xlsx,
    Png,
    Text,
}

impl FileFormat {
    pub(crate) fn detect(bytes: &[u8]) -> ReadResult<Self> {
        match bytes {
            [b'P', b'A', b'R', b'1', ..] => Ok(Self::Parquet),
            [b'P', b'K', 3, 4, ..] => Ok(Self::Xlsx),
            [0x89, b'P', b'N', b'G', ..] => Ok(Self::Png),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                Err("it is an old or an encrypted Excel file; save it as xlsx or CSV".into())
            }
            [0x1f, 0x8b, ..] => Err("it is compressed with gzip; unpack it first".into()),
            _ => Ok(Self::Text),
        }
    }
}

/// Runs `read` and turns a panic into an error, because some libraries panic on a damaged file.
pub(crate) fn catch_panic<T>(read: impl FnOnce() -> ReadResult<T>) -> ReadResult<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
    outcome.unwrap_or_else(|_| Err("it is damaged".into()))
}
