//! A run on disk: one folder of Parquet parts for each table, snapshots, and the manifest that
//! commits them. [`RunFolder`] writes one, and [`StoredRun`] reads it back.

mod disk;
mod read;
mod results;
mod run;
pub mod stored;
mod tables;
mod version;

use std::io;
use std::path::{Path, PathBuf};

pub use self::disk::{FileRecord, INPUTS, SCRATCH, check_destination, create_new_file, file_names};
pub use self::read::cell::Cell;
pub use self::read::comparison::{Comparison, Difference};
pub use self::read::cursor::TableCursor;
pub use self::read::recorded::RecordedTicks;
pub use self::read::scan::TableScan;
pub use self::results::experiment_folder::{ExperimentFolder, OutcomeRow};
pub use self::results::responses::{ResponseFile, SurveyResponse};
pub use self::results::table::{ResultTable, check_new_file, check_new_folder, write_new_file};
pub use self::run::folder::{LegInputs, RunFolder};
pub use self::run::manifest::{Leg, Manifest, ParentRecord, RunStatus, TableRecord, WriterRecord};
pub use self::run::parts::{parquet_io_error, parquet_writer_options};
pub use self::run::snapshot_thinning::snapshots_kept;
pub use self::run::stored_run::StoredRun;
pub use self::stored::model::ModelRecord;
pub use self::tables::builder::Columns;
pub use self::tables::definitions::{TABLES, TickRows};
pub use self::tables::digest::Digest;
pub use self::version::VERSION;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} already exists and is not an empty folder; a run is never overwritten, so choose another --out", .0.display())]
    Exists(PathBuf),
    #[error("{} is not a run: it has no manifest.json", .0.display())]
    NotARun(PathBuf),
    #[error("{0} is an experiment, and this needs a run; its runs are in {0}/runs/ARM/seed-N")]
    AnExperiment(String),
    #[error("another process is using {}", .0.display())]
    Locked(PathBuf),
    #[error("{} {problem}", path.display())]
    Unusable { path: PathBuf, problem: String },
    /// It is from a later version of populace.
    #[error("{} {problem}; upgrade to open it", path.display())]
    Later { path: PathBuf, problem: String },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("cannot build the rows of a table: {0}")]
    Rows(#[from] arrow_schema::ArrowError),
}

impl Error {
    /// Whether the user named something that cannot be used as it is.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::Exists(_)
                | Self::NotARun(_)
                | Self::AnExperiment(_)
                | Self::Unusable { .. }
                | Self::Later { .. }
        )
    }

    /// Whether it concerns a last sample, which is written anew whenever a run stops.
    pub fn is_of_last_sample(&self) -> bool {
        matches!(self, Self::Unusable { path, .. } if path.ends_with(run::parts::LAST_PART))
    }

    pub fn write<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |source| Self::Write { path: path.to_owned(), source: source.into() }
    }

    fn read(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::NotFound => Self::unusable(path, "is missing"),
            _ => Self::unusable(path, format!("cannot be read: {source}")),
        }
    }

    pub fn unusable(path: &Path, problem: impl Into<String>) -> Self {
        Self::Unusable { path: path.to_owned(), problem: problem.into() }
    }
}
