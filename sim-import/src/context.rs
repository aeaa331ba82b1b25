//! Users' files of people and of ties. Whatever its format, a file becomes a [`Sheet`] or a
//! [`Graph`], and nothing here knows the world that it is for.


use std::path::Path;

use sim_worlds::{Remarks, Decimal};

pub(crate) use crate::graphs::graph::{Edge, Graph};
pub(crate) use crate::personas::read::read_people;
pub(crate) use crate::tables::sheet::{Column, Kind, Sheet, column_name};

/// Of a file, and of what it unpacks to.
const MAX_BYTES: u64 = 1 << 30;
const MAX_COLUMNS: usize = 1000;
const MAX_ROWS: usize = 10_000_000;
const MAX_CELLS: usize = 100_000_000;

/// An error is worded to follow the file's name.
type Read<T> = Result<T, String>;

/// What a world says of how to read a file.
#[derive(Default)]
pub(crate) struct Dialect {
    /// The block whose `sheet` it is.
    pub(crate) block: &'static str,
    pub(crate) sheet: Option<String>,
    pub(crate) decimal: Option<Decimal>,
    pub(crate) missing: Vec<String>,
    pub(crate) no_gaps: Vec<String>,
    /// Each new name, and the header that it is for.
    pub(crate) columns: Vec<(String, String)>,
}

impl Dialect {
    fn has_no_gaps(&self, header: &str) -> bool {
        self.no_gaps.iter().any(|it| column_name(it) == column_name(header))
    }
}

/// One file being read.
pub(crate) struct Reading<'a> {
    pub(crate) path: &'a Path,
    pub(crate) dialect: &'a Dialect,
    pub(crate) remarks: &'a mut Remarks,
}

impl Reading<'_> {
    pub(crate) fn note(&mut self, note: String) {
        self.remarks.notes.push(format!("{}: {note}", self.path.display()));
    }

    pub(crate) fn warn(&mut self, warning: String) {
        self.remarks.warnings.push(format!("{}: {warning}", self.path.display()));
    }

    fn check_sheet(&self, format: Option<&Format>) -> Read<()> {
        match (&self.dialect.sheet, format) {
            (None, _) | (_, Some(Format::Xlsx)) => Ok(()),
            _ => Err(format!(
                "`{}.sheet` is set, and this is not an xlsx workbook",
                self.dialect.block
            )),
        }
    }

    fn text(&mut self, bytes: Vec<u8>) -> Read<String> {
        let mut text =
            source::decode(bytes, &self.path.display().to_string(), &mut self.remarks.warnings)?;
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
enum Format {
    Parquet,
    Xlsx,
    Png,
    Text,
}

impl Format {
    fn of(bytes: &[u8]) -> Read<Self> {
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
fn guarded<T>(read: impl FnOnce() -> Read<T>) -> Read<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
    outcome.unwrap_or_else(|_| Err("it is damaged".into()))
}
