//! Reads a file's bytes as a table, in any of the formats that hold one.

use super::delimited::DelimitedText;
use super::headers::name_columns;
use super::raw_table::RawTable;
use super::sheet::Sheet;
use super::{layout, parquet, spss, stata, xlsx};
use crate::context::{ReadContext, ReadResult};
use crate::file_format::FileFormat;

/// What a file turned out to hold.
pub(crate) enum FileContents {
    Table(Sheet),
    /// A table that a run stored, as it was understood then.
    Stored(Sheet),
    Text(String),
    Png(Vec<u8>),
}

/// Reads a table that is in a binary format. Text is only decoded, since it may not be a table.
pub(crate) fn read_contents(
    bytes: Vec<u8>,
    context: &mut ReadContext<'_>,
) -> ReadResult<FileContents> {
    let format = FileFormat::detect(&bytes)?;
    context.check_sheet(format == FileFormat::Xlsx)?;
    let table = match format {
        FileFormat::Parquet => {
            let (table, is_from_run) = parquet::read_table(bytes)?;
            let sheet = name_columns(parquet::typed_sheet(table, context), context)?;
            return Ok(if is_from_run {
                FileContents::Stored(sheet)
            } else {
                FileContents::Table(sheet)
            });
        }
        FileFormat::Xlsx => layout::read_table(xlsx::rows(&bytes, context)?, context)?,
        FileFormat::Spss => spss::read_table(bytes)?,
        FileFormat::Stata => stata::read_table(&bytes, context.options)?,
        FileFormat::Png => return Ok(FileContents::Png(bytes)),
        FileFormat::Text => return context.decode(bytes).map(FileContents::Text),
    };
    table.into_sheet(context).map(FileContents::Table)
}

pub(crate) fn read_delimited(text: String, context: &mut ReadContext<'_>) -> ReadResult<RawTable> {
    let mut delimited = DelimitedText::new(&text, &['#']);
    if delimited.separator.is_none()
        && let mut lines = text.lines().filter(|line| !line.starts_with('#') && !line.is_empty())
        && let words @ 2.. = lines.next().map_or(0, |header| header.split_whitespace().count())
        && lines.clone().any(|line| line.split_whitespace().any(|word| word.parse::<f64>().is_ok()))
        && let counts = lines.map(|line| line.split_whitespace().count())
        && counts.clone().all(|count| count >= words)
    {
        if counts.clone().min() != counts.max() {
            return Err(
                "its columns are set apart by spaces, and its rows have different numbers \
                        of words; use commas or tabs"
                    .into(),
            );
        }
        delimited = delimited.or_spaces();
    }
    let mut table = layout::read_table(delimited.rows(), context)?;
    table.points_are_ambiguous = delimited.separator == Some(b';');
    Ok(table)
}
