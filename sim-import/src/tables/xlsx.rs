//! Reads the rows of one sheet of an Excel workbook.

use std::io::{self, Cursor, Read as _};

use calamine::{DataRef, Reader, SheetVisible, Xlsx};

use super::cell::RawCell;
use super::raw_row::{RawRow, RawRows};
use super::raw_table::check_size;
use crate::context::{MAX_BYTES, ReadContext, ReadResult, catch_panic, check_bytes};
use crate::wording::{listed, quoted, unknown};

/// Reads the sheet that the options name, or else the first visible sheet that is not empty.
pub(crate) fn rows(bytes: &[u8], context: &mut ReadContext<'_>) -> ReadResult<RawRows<'static>> {
    check_decompressed_size(bytes)?;
    let rows = catch_panic(|| {
        let mut book = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
        let names = book.sheet_names();
        if let Some(name) = &context.options.sheet {
            return match names.contains(name) {
                true => read_sheet(&mut book, name),
                false => Err(unknown("sheet", name, names.iter().map(String::as_str))),
            };
        }
        let visible =
            book.sheets_metadata().iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
        for name in visible.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
            let rows = read_sheet(&mut book, &name)?;
            if rows.is_empty() {
                continue;
            } else if names.len() > 1 {
                let others =
                    names.iter().filter(|other| **other != name).map(|other| quoted(other));
                let name = quoted(&name);
                let others = listed(others, 8);
                context.note(format!(
                    "read the sheet {name}, and not {others}; `{}` picks one",
                    context.options.key("sheet")
                ));
            }
            return Ok(rows);
        }
        Ok(Vec::new())
    })?;
    Ok(Box::new(rows.into_iter().map(Ok)))
}

fn damaged(error: impl std::fmt::Display) -> String {
    format!("it is not a whole xlsx workbook: {error}")
}

/// Checks the decompressed size. An archive may state false sizes, so each entry is also
/// decompressed and its bytes are counted.
fn check_decompressed_size(bytes: &[u8]) -> ReadResult<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    if archive.index_for_name("[Content_Types].xml").is_none() {
        return Err(
            "it is a ZIP archive, and no xlsx workbook; unpack it, or save it as xlsx".into()
        );
    }
    let mut total = 0;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        check_bytes(entry.size().saturating_add(total))?;
        total +=
            io::copy(&mut entry.take(MAX_BYTES + 1 - total), &mut io::sink()).map_err(damaged)?;
        check_bytes(total)?;
    }
    Ok(())
}

/// Reads a sheet cell by cell, because its range may be huge and nearly empty.
fn read_sheet(book: &mut Xlsx<Cursor<&[u8]>>, name: &str) -> ReadResult<Vec<RawRow>> {
    let mut rows = Vec::<RawRow>::new();
    let mut width = 0;
    let mut bytes = 0;
    let mut reader = book.worksheet_cells_reader(name).map_err(damaged)?;
    while let Some(found) = reader.next_cell().map_err(damaged)? {
        let cell = cell(found.get_value());
        let (row, column) = found.get_position();
        let number = row as usize + 1;
        let column = column as usize;
        if !cell.is_filled() {
            continue;
        }
        width = width.max(column + 1);
        bytes += cell.as_text().len() as u64;
        check_size(rows.len(), width).and(check_bytes(bytes))?;
        let last = rows.last().map_or(0, |last| last.number);
        if number != last {
            let is_comment = column == 0 && cell.as_text().starts_with("# ");
            let follows_blank = number > last + 1;
            rows.push(RawRow { number, follows_blank, is_comment, ..RawRow::default() });
        }
        if let Some(RawRow { cells, .. }) = rows.last_mut() {
            cells.resize(cells.len().max(column + 1), RawCell::Empty);
            cells[column] = cell;
        }
    }
    rows.iter_mut().for_each(|row| row.cells.resize(width, RawCell::Empty));
    Ok(rows)
}

fn cell(value: &DataRef<'_>) -> RawCell {
    match value {
        DataRef::Empty => RawCell::Empty,
        DataRef::Int(number) => RawCell::number(*number as f64),
        DataRef::Float(number) => RawCell::number(*number),
        DataRef::Bool(truth) => RawCell::Truth(*truth),
        DataRef::SharedString(text) => RawCell::text(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            RawCell::text(text)
        }
        DataRef::Error(error) => RawCell::text(&error.to_string()),
        DataRef::DateTime(date) => {
            let (year, month, day, hour, minute, second, _) = date.to_ymd_hms_milli();
            let text = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
            RawCell::text(text.trim_end_matches(" 00:00:00"))
        }
    }
}
