//! What every reader shares: its options, its limits, and where its notes and warnings go.

use std::path::Path;

use crate::column_names::column_name;
use crate::decoding;

/// Of a file, and of what it unpacks to.
pub(crate) const MAX_BYTES: u64 = 1 << 30;
pub(crate) const MAX_COLUMNS: usize = 1000;
pub(crate) const MAX_ROWS: usize = 10_000_000;
pub(crate) const MAX_CELLS: usize = 100_000_000;

/// An error is worded to follow the file's name.
pub type ReadResult<T> = Result<T, String>;

/// What a world says of how to read a file.
#[derive(Default)]
pub struct ReadOptions {
    /// The block whose `sheet` it is.
    pub block: &'static str,
    pub sheet: Option<String>,
    pub decimal: Option<DecimalMark>,
    pub missing: Vec<String>,
    pub no_gaps: Vec<String>,
    /// Each new name, and the header that it is for.
    pub columns: Vec<(String, String)>,
}

impl ReadOptions {
    pub(crate) fn has_no_gaps(&self, header: &str) -> bool {
        self.no_gaps.iter().any(|it| column_name(it) == column_name(header))
    }
}

/// What the author of a valid world should know.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// How its files were read, and what was filled in.
    pub notes: Vec<String>,
    /// What may well be a mistake.
    pub warnings: Vec<String>,
}

/// The mark before the fraction of a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// One file being read.
pub struct ReadContext<'a> {
    pub path: &'a Path,
    pub dialect: &'a ReadOptions,
    pub remarks: &'a mut Remarks,
}

impl ReadContext<'_> {
    pub fn note(&mut self, note: String) {
        self.remarks.notes.push(format!("{}: {note}", self.path.display()));
    }

    pub fn warn(&mut self, warning: String) {
        self.remarks.warnings.push(format!("{}: {warning}", self.path.display()));
    }

    pub(crate) fn check_sheet(&self, format: Option<&FileFormat>) -> ReadResult<()> {
        match (&self.dialect.sheet, format) {
            (None, _) | (_, Some(FileFormat::Xlsx)) => Ok(()),
            _ => Err(format!(
                "`{}.sheet` is set, and this is not an xlsx workbook",
                self.dialect.block
            )),
        }
    }

    pub(crate) fn text(&mut self, bytes: Vec<u8>) -> ReadResult<String> {
        let mut text =
            decoding::decode(bytes, &self.path.display().to_string(), &mut self.remarks.warnings)?;
        // A table that was pasted from a chat may still be in its fence. Its rows keep their numbers.
        if text.starts_with("```")
            && let Some((first, last)) = text.find('\n').zip(text.trim_end().strip_suffix("\n```"))
        {
            text = last.get(first..).unwrap_or_default().into();
        }
        Ok(text)
    }
}

/// What a file is, by its contents. Its name may say anything.
pub(crate) enum FileFormat {
    Parquet,
    Xlsx,
    Png,
    Text,
}

impl FileFormat {
    pub(crate) fn of(bytes: &[u8]) -> ReadResult<Self> {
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

/// Some libraries panic on a damaged file.
pub(crate) fn guarded<T>(read: impl FnOnce() -> ReadResult<T>) -> ReadResult<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
    outcome.unwrap_or_else(|_| Err("it is damaged".into()))
}
