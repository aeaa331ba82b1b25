//! One table's Parquet parts. A part cannot be read until its footer is written, so it is made
//! outside the table's folder and moved in when it is whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::manifest::TableRecord;
use crate::Error;
use crate::disk::{FileRecord, SCRATCH, Summed, sync_folder};

/// The name of the part that holds a last sample which is off the schedule.
pub(crate) const LAST_PART: &str = "part-last.parquet";

pub(crate) struct Parts {
    folder: PathBuf,
    unfinished: PathBuf,
    open: Option<ArrowWriter<Summed<File>>>,
    sealed: Option<Summed<File>>,
    /// The rows that are not yet in the record, and the tick of the last.
    pending: (u64, u32),
    pub(crate) record: TableRecord,
}

impl Parts {
    pub(crate) fn new(run: &Path, table: &str, record: TableRecord) -> Self {
        let (folder, unfinished) = (run.join(table), run.join(SCRATCH).join(table));
        Self { folder, unfinished, open: None, sealed: None, pending: (0, 0), record }
    }

    /// A table's first part is written even without rows, so that it can always be read.
    pub(crate) fn append(&mut self, tick: u32, rows: &RecordBatch) -> Result<(), Error> {
        if rows.num_rows() == 0 && !self.record.parts.is_empty() {
            return Ok(());
        }
        let writer = match &mut self.open {
            Some(writer) => writer,
            None => {
                let file = File::create(&self.unfinished).map_err(Error::write(&self.folder))?;
                let writer = ArrowWriter::try_new_with_options(
                    Summed::new(file),
                    rows.schema(),
                    parquet_writer_options(rows),
                );
                self.open
                    .insert(writer.map_err(parquet_io_error).map_err(Error::write(&self.folder))?)
            }
        };
        self.pending = (self.pending.0 + rows.num_rows() as u64, tick);
        writer.write(rows).map_err(parquet_io_error).map_err(Error::write(&self.folder))
    }

    /// Finishes the open part, if there is one, and syncs it.
    pub(crate) fn seal(&mut self) -> Result<(), Error> {
        if let Some(writer) = self.open.take() {
            let file = writer
                .into_inner()
                .map_err(parquet_io_error)
                .map_err(Error::write(&self.folder))?;
            self.sealed.insert(file).sync().map_err(Error::write(&self.folder))?;
        }
        Ok(())
    }

    /// Moves the sealed part, if there is one, into the table: under the next number, or `name`.
    pub(crate) fn publish(&mut self, name: Option<&str>) -> Result<(), Error> {
        let Some(file) = self.sealed.take() else { return Ok(()) };
        let name = name
            .map_or_else(|| format!("part-{:06}.parquet", self.record.parts.len()), String::from);
        fs::create_dir_all(&self.folder)
            .and_then(|()| fs::rename(&self.unfinished, self.folder.join(&name)))
            .and_then(|()| sync_folder(&self.folder))
            .map_err(Error::write(&self.folder))?;
        let (rows, tick) = std::mem::take(&mut self.pending);
        self.record.rows += rows;
        self.record.parts.push(FileRecord { rows: Some(rows), ..file.record(name, tick) });
        Ok(())
    }
}

/// A table that is one file.
pub(crate) fn write_whole(rows: &RecordBatch, file: impl io::Write + Send) -> io::Result<()> {
    let mut writer =
        ArrowWriter::try_new_with_options(file, rows.schema(), parquet_writer_options(rows))
            .map_err(parquet_io_error)?;
    writer.write(rows).and_then(|()| writer.close().map(drop)).map_err(parquet_io_error)
}

/// The system's own error, such as a full disk, from inside Parquet's.
pub fn parquet_io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => {
            inner.downcast().map_or_else(io::Error::other, |inner| *inner)
        }
        other => io::Error::other(other),
    }
}

pub fn parquet_writer_options(rows: &RecordBatch) -> ArrowWriterOptions {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_key_value_metadata(Some(vec![KeyValue::new(
            "populace.version".into(),
            crate::version::VERSION.to_owned(),
        )]))
        .set_statistics_enabled(EnabledStatistics::None);
    for field in rows.schema_ref().fields() {
        let column = || field.name().as_str().into();
        if field.data_type().is_integer() {
            // Ids mostly count up, so their differences are tiny where a dictionary would grow.
            properties = properties
                .set_column_dictionary_enabled(column(), false)
                .set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
        } else if *field.data_type() == DataType::Float64 {
            properties = properties.set_column_dictionary_enabled(column(), false);
        }
        // Rows are in the order of these, so a reader that filters on one can skip the rest.
        if ["tick", "decision"].contains(&field.name().as_str()) {
            properties =
                properties.set_column_statistics_enabled(column(), EnabledStatistics::Chunk);
        }
    }
    // With Arrow's own schema in the file, readers would take names for categories.
    ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true)
}
