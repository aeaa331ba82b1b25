//! Reads a table's rows back, tick by tick. The parts may have been damaged or rewritten.

use std::collections::VecDeque;
use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::cell::{Cell, TypedColumn};
use super::part_reader::{open_part, read_guarded};
use crate::disk::checksum::{FileRecord, verify_file};
use crate::error::Error;
use crate::layout::LAST_PART;
use crate::run::stored_run::StoredRun;

/// A reader that goes forward through one table.
pub struct TableCursor {
    /// The part that is being read.
    path: PathBuf,
    /// The table's folder.
    folder: PathBuf,
    /// The parts that are still to be opened.
    waiting: VecDeque<FileRecord>,
    /// Whether each part's checksum is checked before it is read.
    verifies: bool,
    /// The tick of the last row of the parts opened so far.
    opened_to: Option<u32>,
    reader: Option<ParquetRecordBatchReader>,
    /// The columns to read besides `tick`, or `None` for all of them.
    columns: Option<&'static [&'static str]>,
    /// The rows that have been read but not yet returned, with the tick of each.
    held: Option<(RecordBatch, Vec<i32>)>,
}

impl TableCursor {
    /// Starts at the first part that has a row of `tick` or later.
    pub fn new(run: &StoredRun, table: &str, tick: u32) -> Self {
        let parts = run.manifest().parts(table).iter().filter(|part| part.tick >= tick);
        Self {
            path: PathBuf::new(),
            folder: run.path.join(table),
            waiting: parts.cloned().collect(),
            verifies: false,
            opened_to: None,
            reader: None,
            columns: None,
            held: None,
        }
    }

    pub(crate) fn verifying(self, verifies: bool) -> Self {
        Self { verifies, ..self }
    }

    /// Skips the rows up to and including `tick`.
    pub(crate) fn skip(&mut self, tick: u32) -> Result<(), Error> {
        while self.next(tick)?.is_some() {}
        Ok(())
    }

    pub(crate) fn without_last_sample(mut self) -> Self {
        self.waiting.retain(|part| part.file != LAST_PART);
        self
    }

    /// Reads only these columns.
    pub fn only(self, columns: &'static [&'static str]) -> Self {
        Self { columns: Some(columns), ..self }
    }

    /// Calls `visit` with the chosen columns of each remaining row up to `tick`. If `visit` returns
    /// `None`, the part is reported as not having its table's columns.
    pub fn each<const N: usize>(
        &mut self,
        tick: u32,
        mut visit: impl FnMut([Cell<'_>; N]) -> Option<()>,
    ) -> Result<(), Error> {
        while let Some(rows) = self.next(tick)? {
            let names = self.columns.into_iter().flatten();
            let columns: Vec<_> =
                names.filter_map(|name| TypedColumn::of(rows.column_by_name(name)?)).collect();
            let columns: &[_; N] =
                columns.as_slice().try_into().map_err(|_| self.wrong_columns_error())?;
            (0..rows.num_rows())
                .try_for_each(|row| visit(columns.each_ref().map(|column| Cell(column, row))))
                .ok_or_else(|| self.wrong_columns_error())?;
        }
        Ok(())
    }

    /// Does the same as [`each`](Self::each) with all the columns, for a table whose columns differ
    /// from world to world.
    pub fn each_row(
        &mut self,
        tick: u32,
        mut visit: impl FnMut(&[Cell<'_>]) -> Option<()>,
    ) -> Result<(), Error> {
        while let Some(rows) = self.next(tick)? {
            let columns: Vec<_> = rows.columns().iter().filter_map(TypedColumn::of).collect();
            let cells = |row| columns.iter().map(|column| Cell(column, row)).collect::<Vec<_>>();
            (0..rows.num_rows())
                .try_for_each(|row| visit(&cells(row)))
                .ok_or_else(|| self.wrong_columns_error())?;
        }
        Ok(())
    }

    /// Returns the next batch of the rows up to `tick`, or `None` when there are no more.
    pub fn next(&mut self, tick: u32) -> Result<Option<RecordBatch>, Error> {
        while self.held.as_ref().is_none_or(|(_, ticks)| ticks.is_empty()) {
            // A part is not opened early, so that damage to it is reported at its own ticks.
            let is_later = |part: &FileRecord| {
                self.opened_to >= Some(tick) || (part.file == LAST_PART && tick < part.tick)
            };
            let is_early = self.reader.is_none() && self.waiting.front().is_some_and(is_later);
            if is_early || !self.read()? {
                return Ok(None);
            }
        }
        let Some((rows, ticks)) = &mut self.held else { return Ok(None) };
        let count =
            ticks.iter().take_while(|&&row_tick| i64::from(row_tick) <= i64::from(tick)).count();
        let taken = rows.slice(0, count);
        ticks.drain(..count);
        *rows = rows.slice(count, ticks.len());
        Ok((count > 0).then_some(taken))
    }

    /// Reads the next batch, opening a part if needed. Returns false at the end of the table.
    fn read(&mut self) -> Result<bool, Error> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => {
                let Some(part) = self.waiting.pop_front() else { return Ok(false) };
                if self.verifies {
                    verify_file(&self.folder, &part)?;
                }
                self.path = self.folder.join(&part.file);
                self.opened_to = Some(part.tick);
                let mut builder = open_part(&self.path)?.with_batch_size(4096);
                if let Some(columns) = self.columns {
                    let names = columns.iter().chain(&["tick"]);
                    let places = names.filter_map(|name| builder.schema().index_of(name).ok());
                    let mask = ProjectionMask::roots(builder.parquet_schema(), places);
                    builder = builder.with_projection(mask);
                }
                self.reader.insert(read_guarded(&self.path, || builder.build())?)
            }
        };
        match read_guarded(&self.path, || reader.next().transpose())? {
            Some(rows) => {
                let column = rows.column_by_name("tick").or(rows.column_by_name("arrived"));
                let ticks = column.and_then(|column| column.as_primitive_opt::<Int32Type>());
                let ticks = ticks.ok_or_else(|| self.wrong_columns_error())?.values().to_vec();
                self.held = Some((rows, ticks));
            }
            None => self.reader = None,
        }
        Ok(true)
    }

    pub(crate) fn wrong_columns_error(&self) -> Error {
        Error::unusable(&self.path, "does not have the columns of its table")
    }
}
