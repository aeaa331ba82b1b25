//! Reads Parquet, whose columns already have types. Also writes the Parquet file in which a run
//! stores a sheet.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, RecordBatch, StringArray};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use super::cell::RawCell;
use super::json;
use super::raw_table::{RawTable, check_size};
use super::sheet::{Sheet, SheetColumn, SheetColumnKind};
use crate::context::{ReadContext, ReadResult, catch_panic, check_bytes};

/// This metadata key marks a file that a run stored.
const STORED_BY_RUN: &str = "populace";

/// Returns the table, and whether a run stored it.
pub(crate) fn read_table(bytes: Vec<u8>) -> ReadResult<(RawTable, bool)> {
    let damaged = |error| format!("it cannot be read as Parquet: {error}");
    catch_panic(|| {
        let reader = SerializedFileReader::new(Bytes::from(bytes)).map_err(damaged)?;
        let metadata = reader.metadata();
        let mut table = RawTable::new("row");
        let groups =
            metadata.row_groups().iter().map(|group| group.total_byte_size().unsigned_abs());
        check_bytes(groups.fold(0, u64::saturating_add))?;
        let file = metadata.file_metadata();
        check_size(file.num_rows().unsigned_abs() as usize, file.schema_descr().num_columns())?;
        let is_from_run =
            file.key_value_metadata().into_iter().flatten().any(|entry| entry.key == STORED_BY_RUN);
        for field in file.schema().get_fields().iter().filter(|field| field.is_primitive()) {
            table.column(field.name())?;
        }
        for (index, row) in reader.get_row_iter(None).map_err(damaged)?.enumerate() {
            let mut record = Vec::new();
            for (name, field) in row.map_err(damaged)?.into_columns() {
                match field {
                    Field::Null => record.push((name, RawCell::Empty)),
                    Field::Double(number) => record.push((name, RawCell::number(number))),
                    Field::Float(number) => record.push((name, RawCell::single(number))),
                    Field::Decimal(_) => record.push((
                        name,
                        field.to_string().parse().map_or(RawCell::Empty, RawCell::number),
                    )),
                    field => record.extend(json::flattened(
                        [(name, field.to_json_value())].into_iter().collect(),
                    )),
                }
            }
            table.push_record(index + 1, record)?;
        }
        Ok((table, is_from_run))
    })
}

/// Converts a table to a sheet with the types that its cells have. Text stays text, even if it
/// looks like a number.
pub(crate) fn typed_sheet(mut table: RawTable, context: &ReadContext<'_>) -> Sheet {
    table.mark_gaps(context.options);
    let typed_column = |(name, cells): (String, Vec<RawCell>)| {
        let filled = || cells.iter().filter(|cell| cell.is_filled());
        let kind = match filled().next() {
            Some(_) if filled().all(|cell| matches!(cell, RawCell::Number(n) if n.is_finite())) => {
                SheetColumnKind::Number
            }
            Some(_) if filled().all(|cell| matches!(cell, RawCell::Truth(_))) => {
                SheetColumnKind::Truth
            }
            _ => {
                return SheetColumn::from_texts(
                    &name,
                    cells.iter().map(|cell| Some(cell.to_string())),
                );
            }
        };
        let value = |cell: &RawCell| cell.as_numbers()[0].or(cell.as_bool().map(f64::from));
        let values = cells.iter().map(|cell| value(cell).unwrap_or(f64::NAN));
        SheetColumn::new(&name, kind, values.collect())
    };
    Sheet {
        columns: table.columns.into_iter().map(typed_column).collect(),
        locations: table.locations,
    }
}

impl SheetColumn {
    fn array(&self) -> ArrayRef {
        let values = (0..self.values.len()).map(|row| self.value(row));
        match &self.kind {
            SheetColumnKind::Number => Arc::new(values.collect::<Float64Array>()),
            SheetColumnKind::Truth => {
                Arc::new(values.map(|value| Some(value? != 0.0)).collect::<BooleanArray>())
            }
            SheetColumnKind::Text(texts) => {
                Arc::new(values.map(|value| Some(&texts[value? as usize])).collect::<StringArray>())
            }
        }
    }

    /// Encodes columns as a Parquet file, marked as stored by a run.
    pub fn write_all(columns: &[Self]) -> ReadResult<Vec<u8>> {
        let write = || -> Result<_, Box<dyn std::error::Error>> {
            let arrays = columns.iter().map(|column| (&column.name, column.array(), true));
            let batch = RecordBatch::try_from_iter_with_nullable(arrays)?;
            let settings =
                WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
            let settings = settings
                .set_key_value_metadata(Some(vec![KeyValue::new(STORED_BY_RUN.into(), None)]));
            let mut writer =
                ArrowWriter::try_new(Vec::new(), batch.schema(), Some(settings.build()))?;
            writer.write(&batch)?;
            Ok(writer.into_inner()?)
        };
        write().map_err(|error| error.to_string())
    }
}
