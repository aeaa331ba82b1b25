//! Opens a table's Parquet part, which may be damaged.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use crate::error::Error;

/// Opens a part for reading.
pub(crate) fn open_part(path: &Path) -> Result<ParquetRecordBatchReaderBuilder<File>, Error> {
    let file = File::open(path).map_err(Error::read(path))?;
    // Without Arrow's metadata, a part has the same types whichever library wrote it.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    read_guarded(path, || ParquetRecordBatchReaderBuilder::try_new_with_options(file, options))
}

/// Calls `read`, and turns its error or its panic into an [`Error`]. Parquet's reader panics on
/// some damaged files.
pub(crate) fn read_guarded<T, E: ToString>(
    path: &Path,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T, Error> {
    let problem = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it is not valid Parquet".into(),
    };
    Err(Error::unusable(path, format!("cannot be read: {problem}")))
}
