//! Writes one table's Parquet parts. A part cannot be read until its footer is written, so it is
//! made outside the table's folder and moved in when it is complete.

use std::fs::File;

use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use tracing::trace_span;

use super::manifest::TableRecord;
use crate::disk::checksum::{ChecksumWriter, FileRecord};
use crate::disk::held_folder::HeldFolder;
use crate::error::Error;
use crate::parquet_writer::{parquet_io_error, parquet_writer_options};

/// The writer of one table. Each part is first open, then sealed, and then published.
pub(crate) struct PartWriter {
    table: &'static str,
    open: Option<ArrowWriter<ChecksumWriter<File>>>,
    sealed: Option<ChecksumWriter<File>>,
    /// The number of rows that are not yet in `record`.
    pending_rows: u64,
    /// The tick of the last of those rows.
    pending_tick: u32,
    pub(crate) record: TableRecord,
}

impl PartWriter {
    pub(crate) fn new(table: &'static str, record: TableRecord) -> Self {
        Self { table, open: None, sealed: None, pending_rows: 0, pending_tick: 0, record }
    }

    /// Adds rows to the open part. A table's first part is written even without rows, so that the
    /// table can always be read.
    pub(crate) fn append(
        &mut self,
        run: &HeldFolder,
        tick: u32,
        rows: &RecordBatch,
    ) -> Result<(), Error> {
        if rows.num_rows() == 0 && !self.record.parts.is_empty() {
            return Ok(());
        }
        let _span = trace_span!("write", name = self.table).entered();
        let writer = match &mut self.open {
            Some(writer) => writer,
            None => {
                let file = run
                    .create_unfinished(self.table)
                    .map_err(run.write_error(self.table.as_ref()))?;
                let writer = ArrowWriter::try_new_with_options(
                    ChecksumWriter::new(file),
                    rows.schema(),
                    parquet_writer_options(rows),
                );
                self.open.insert(
                    writer
                        .map_err(parquet_io_error)
                        .map_err(run.write_error(self.table.as_ref()))?,
                )
            }
        };
        self.pending_rows += rows.num_rows() as u64;
        self.pending_tick = tick;
        writer.write(rows).map_err(parquet_io_error).map_err(run.write_error(self.table.as_ref()))
    }

    /// Finishes the open part, if there is one, and syncs it.
    pub(crate) fn seal(&mut self, run: &HeldFolder) -> Result<(), Error> {
        if let Some(writer) = self.open.take() {
            let _span = trace_span!("write", name = self.table).entered();
            let file = writer
                .into_inner()
                .map_err(parquet_io_error)
                .map_err(run.write_error(self.table.as_ref()))?;
            self.sealed.insert(file).sync().map_err(run.write_error(self.table.as_ref()))?;
        }
        Ok(())
    }

    /// Moves the sealed part, if there is one, into the table. It gets the next number, unless it
    /// is given a `name`.
    pub(crate) fn publish(&mut self, run: &HeldFolder, name: Option<&str>) -> Result<(), Error> {
        let Some(file) = self.sealed.take() else { return Ok(()) };
        let name = name
            .map_or_else(|| format!("part-{:06}.parquet", self.record.parts.len()), String::from);
        run.publish(self.table, self.table, &name)?;
        let rows = std::mem::take(&mut self.pending_rows);
        let tick = std::mem::take(&mut self.pending_tick);
        self.record.rows += rows;
        self.record.parts.push(FileRecord { rows: Some(rows), ..file.record(name, tick) });
        Ok(())
    }
}
