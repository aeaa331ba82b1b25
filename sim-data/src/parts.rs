//! One table's Parquet parts. A part cannot be read until its footer is written, so it is made
//! outside the table's folder and moved in when it is whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::Error;
use crate::manifest::TableRecord;

/// The name of the part that holds a last sample which is off the schedule.
pub(crate) const LAST_PART: &str = "part-last.parquet";

pub(crate) struct Parts {
    folder: PathBuf,
    unfinished: PathBuf,
    open: Option<ArrowWriter<File>>,
    /// The rows in the open part.
    pending: u64,
    pub(crate) record: TableRecord,
}

impl Parts {
    pub(crate) fn create(run: &Path, scratch: &Path, table: &str) -> Result<Self, Error> {
        let folder = run.join(table);
        fs::create_dir(&folder).map_err(Error::write(&folder))?;
        Ok(Self {
            folder,
            unfinished: scratch.join(table),
            open: None,
            pending: 0,
            record: TableRecord::default(),
        })
    }

    /// A table's first part is written even without rows, so that it can always be read.
    pub(crate) fn append(&mut self, rows: &RecordBatch) -> Result<(), Error> {
        if rows.num_rows() == 0 && !self.record.parts.is_empty() {
            return Ok(());
        }
        let writer = match &mut self.open {
            Some(writer) => writer,
            None => {
                let file =
                    File::create(&self.unfinished).map_err(Error::write(&self.unfinished))?;
                let writer = ArrowWriter::try_new(file, rows.schema(), Some(properties(rows)));
                self.open.insert(writer.map_err(cause).map_err(Error::write(&self.folder))?)
            }
        };
        self.pending += rows.num_rows() as u64;
        writer.write(rows).map_err(cause).map_err(Error::write(&self.folder))
    }

    /// Finishes the open part, if there is one, and syncs it.
    pub(crate) fn seal(&mut self) -> Result<Option<u64>, Error> {
        let Some(writer) = self.open.take() else {
            return Ok(None);
        };
        writer
            .into_inner()
            .map_err(cause)
            .and_then(|file| file.sync_all())
            .map_err(Error::write(&self.folder))?;
        Ok(Some(std::mem::take(&mut self.pending)))
    }

    /// Moves the sealed part into the table, under the next number or under `name`.
    pub(crate) fn publish(&mut self, rows: u64, name: Option<&str>) -> Result<(), Error> {
        let name = name
            .map_or_else(|| format!("part-{:06}.parquet", self.record.parts.len()), String::from);
        let moved = fs::rename(&self.unfinished, self.folder.join(&name));
        moved.and_then(|()| sync_folder(&self.folder)).map_err(Error::write(&self.folder))?;
        self.record.rows += rows;
        self.record.parts.push(name);
        Ok(())
    }
}

/// Makes a rename last. Only Unix needs it, or allows it.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// The system's own error, such as a full disk, from inside Parquet's.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => {
            inner.downcast().map_or_else(io::Error::other, |inner| *inner)
        }
        other => io::Error::other(other),
    }
}

fn properties(rows: &RecordBatch) -> WriterProperties {
    let mut properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    // These count up, so their differences are tiny where a dictionary would only grow.
    let is_id = |name: &&str| {
        rows.column_by_name(name).is_some_and(|column| column.data_type().is_integer())
    };
    for column in ["decision", "conversation"].into_iter().filter(is_id) {
        properties = properties
            .set_column_dictionary_enabled(column.into(), false)
            .set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED);
    }
    properties.build()
}
