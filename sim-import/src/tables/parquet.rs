//! Parquet, whose columns have their types already. It is also the form in which a run keeps a sheet.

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
use super::raw_table::{RawTable, check_bytes, check_size};
use super::sheet::{Sheet, SheetColumn, SheetColumnKind};
use crate::context::{ReadContext, ReadResult, guarded};

/// Marks a file that a run keeps.
const KEPT: &str = "populace";

/// The table, and whether a run kept it.
pub(crate) fn read_draft(bytes: Vec<u8>) -> ReadResult<(RawTable, bool)> {
    let damaged = |error| format!("it cannot be read as Parquet: {error}");
    guarded(|| {
        let reader = SerializedFileReader::new(Bytes::from(bytes)).map_err(damaged)?;
        let (about, mut draft) = (reader.metadata(), RawTable::new("row"));
        let groups = about.row_groups().iter().map(|group| group.total_byte_size().unsigned_abs());
        check_bytes(groups.fold(0, u64::saturating_add))?;
        let file = about.file_metadata();
        check_size(file.num_rows().unsigned_abs() as usize, file.schema_descr().num_columns())?;
        let is_kept = file.key_value_metadata().into_iter().flatten().any(|it| it.key == KEPT);
        for field in file.schema().get_fields().iter().filter(|it| it.is_primitive()) {
            draft.column(field.name())?;
        }
        for (index, row) in reader.get_row_iter(None).map_err(damaged)?.enumerate() {
            let mut record = Vec::new();
            for (name, field) in row.map_err(damaged)?.into_columns() {
                match field {
                    Field::Null => record.push((name, RawCell::Empty)),
                    Field::Double(number) => record.push((name, RawCell::number(number))),
                    // By way of its shortest spelling, so that 0.1 stays 0.1.
                    Field::Float(number) => record.push((
                        name,
                        number.to_string().parse().map_or(RawCell::Empty, RawCell::number),
                    )),
                    Field::Decimal(_) => record.push((
                        name,
                        field.to_string().parse().map_or(RawCell::Empty, RawCell::number),
                    )),
                    field => record.extend(json::flattened(
                        [(name, field.to_json_value())].into_iter().collect(),
                    )),
                }
            }
            draft.push_record(index + 1, record)?;
        }
        Ok((draft, is_kept))
    })
}

/// Text stays text, whatever it looks like.
pub(crate) fn typed(mut draft: RawTable, reading: &ReadContext<'_>) -> Sheet {
    draft.fill_gaps(reading);
    let typed = |(name, cells): (String, Vec<RawCell>)| {
        let given = || cells.iter().filter(|cell| cell.is_filled());
        let kind = match given().next() {
            Some(_) if given().all(|it| matches!(it, RawCell::Number(n) if n.is_finite())) => {
                SheetColumnKind::Number
            }
            Some(_) if given().all(|it| matches!(it, RawCell::Truth(_))) => SheetColumnKind::Truth,
            _ => {
                return SheetColumn::of_texts(
                    &name,
                    cells.iter().map(|cell| Some(cell.to_string())),
                );
            }
        };
        let value = |cell: &RawCell| cell.readings()[0].or(cell.truth().map(f64::from));
        SheetColumn {
            name,
            kind,
            values: cells.iter().map(|it| value(it).unwrap_or(f64::NAN)).collect(),
        }
    };
    Sheet { columns: draft.columns.into_iter().map(typed).collect(), places: draft.places }
}

impl SheetColumn {
    fn array(&self) -> ArrayRef {
        let values = (0..self.values.len()).map(|row| self.value(row));
        match &self.kind {
            SheetColumnKind::Number => Arc::new(values.collect::<Float64Array>()),
            SheetColumnKind::Truth => {
                Arc::new(values.map(|it| Some(it? != 0.0)).collect::<BooleanArray>())
            }
            SheetColumnKind::Text(texts) => {
                Arc::new(values.map(|it| Some(&texts[it? as usize])).collect::<StringArray>())
            }
        }
    }

    /// The Parquet file that holds these.
    pub fn write_all(columns: &[Self]) -> ReadResult<Vec<u8>> {
        let write = || -> Result<_, Box<dyn std::error::Error>> {
            let arrays = columns.iter().map(|column| (&column.name, column.array(), true));
            let batch = RecordBatch::try_from_iter_with_nullable(arrays)?;
            let settings =
                WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
            let settings =
                settings.set_key_value_metadata(Some(vec![KeyValue::new(KEPT.into(), None)]));
            let mut writer =
                ArrowWriter::try_new(Vec::new(), batch.schema(), Some(settings.build()))?;
            writer.write(&batch)?;
            Ok(writer.into_inner()?)
        };
        write().map_err(|error| error.to_string())
    }
}
