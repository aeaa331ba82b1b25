//! Reads a file of places, or of the routes between them.

use crate::context::{ReadContext, ReadResult};
use crate::file_format::read_unpacked;
use crate::tables::raw_table::RawTable;
use crate::tables::read::{FileContents, read_contents, read_delimited};
use crate::tables::sheet::Sheet;
use crate::tables::{geojson, json};

/// Reads a table in any format, or GeoJSON, whose features become rows with a position.
pub fn read_sheet(context: &mut ReadContext<'_>) -> ReadResult<Sheet> {
    let table = match read_contents(read_unpacked(context.path)?, context)? {
        FileContents::Table(sheet) | FileContents::Stored(sheet) => return with_rows(sheet),
        FileContents::Png(_) => return Err("it is a picture, and not a table".into()),
        FileContents::Text(text) if geojson::is_geojson(&text) => geojson::read_table(&text)?,
        FileContents::Text(text) if json::is_json(&text) => {
            let mut table = RawTable::new("record");
            json::for_each_object(&text, &mut |object| {
                table.push_record(table.len() + 1, json::flattened(object))
            })?;
            table
        }
        FileContents::Text(text) => read_delimited(text, context)?,
    };
    with_rows(table.into_sheet(context)?)
}

fn with_rows(sheet: Sheet) -> ReadResult<Sheet> {
    if sheet.is_empty() { Err("it has no rows".into()) } else { Ok(sheet) }
}
