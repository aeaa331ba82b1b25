//! The settings that every Parquet file is written with, here and in other crates.

use std::io;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use crate::version::VERSION;

/// The most rows in a row group. A group is held in memory until it is full.
const ROW_GROUP_ROWS: usize = 1 << 17;

/// Writes a whole table as one Parquet file.
pub(crate) fn write_parquet_file(
    rows: &RecordBatch,
    file: impl io::Write + Send,
) -> io::Result<()> {
    let mut writer =
        ArrowWriter::try_new_with_options(file, rows.schema(), parquet_writer_options(rows))
            .map_err(parquet_io_error)?;
    writer.write(rows).and_then(|()| writer.close().map(drop)).map_err(parquet_io_error)
}

/// Extracts the system's own error, such as a full disk, from a Parquet error.
pub fn parquet_io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => {
            inner.downcast().map_or_else(io::Error::other, |inner| *inner)
        }
        other => io::Error::other(other),
    }
}

/// Returns the compression, encodings and statistics to write a table like `rows` with.
pub fn parquet_writer_options(rows: &RecordBatch) -> ArrowWriterOptions {
    let version = KeyValue::new("populace.version".into(), VERSION.to_owned());
    let metadata = rows.schema_ref().metadata().iter();
    let metadata = metadata.map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_key_value_metadata(Some([version].into_iter().chain(metadata).collect()))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        // Values are encoded faster in batches that are larger than the default.
        .set_write_batch_size(16_384)
        .set_statistics_enabled(EnabledStatistics::None);
    for field in rows.schema_ref().fields() {
        let column = || field.name().as_str().into();
        if field.name() == "tick" {
            // Long runs of one value compress to nothing, faster than any encoding takes them.
            properties = properties.set_column_dictionary_enabled(column(), false);
        } else if field.data_type().is_integer() {
            // Ids mostly count up, so their differences are tiny where a dictionary would grow.
            properties = properties
                .set_column_dictionary_enabled(column(), false)
                .set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
        } else if let Some(floats) = float_column(field) {
            // Most floats are noise to a compressor, and at this level it gives up on them sooner.
            let level = ZstdLevel::try_new(-5).unwrap_or_default();
            properties = properties
                .set_column_dictionary_enabled(floats.clone(), false)
                .set_column_compression(floats, Compression::ZSTD(level));
        }
        // Rows are in the order of these, so a reader that filters on one can skip the rest.
        if ["tick", "decision"].contains(&field.name().as_str()) {
            properties =
                properties.set_column_statistics_enabled(column(), EnabledStatistics::Chunk);
        }
    }
    // With Arrow's own schema in the file, readers would treat names as categories.
    ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true)
}

/// Returns the path of a field's floats, if it is a float or a list of them.
fn float_column(field: &Field) -> Option<ColumnPath> {
    let name = field.name().clone();
    match field.data_type() {
        DataType::List(item) if item.data_type().is_floating() => {
            Some(vec![name, "list".into(), "item".into()].into())
        }
        other => other.is_floating().then(|| name.into()),
    }
}
