//! The errors of this crate.

use std::io;
use std::path::{Path, PathBuf};

use sim_core::SectionError;

use crate::layout::LAST_PART;

/// A failure to read or write a run, an experiment's folder or a file of results.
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
    #[error("{} was deleted or emptied while this was writing to it, so this has stopped", .0.display())]
    Deleted(PathBuf),
    #[error("{} was moved or deleted, so the experiment has stopped; if it was moved, give its new place to `populace experiment`", .0.display())]
    Moved(PathBuf),
    #[error("{} {problem}", path.display())]
    Unusable { path: PathBuf, problem: String },
    /// The file was written by a later version of populace.
    #[error("{} {problem}; upgrade to open it", path.display())]
    Later { path: PathBuf, problem: String },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("cannot build the rows of a table: {0}")]
    Rows(#[from] arrow_schema::ArrowError),
}

impl Error {
    /// Returns whether the cause is a path that the user named, rather than the machine.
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

    /// Returns whether the error concerns a last sample, which is written again whenever a run
    /// stops.
    pub fn concerns_last_sample(&self) -> bool {
        matches!(self, Self::Unusable { path, .. } if path.ends_with(LAST_PART))
    }

    /// Returns a function that turns an I/O error into a failure to write `path`.
    pub fn write<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |source| Self::Write { path: path.to_owned(), source: source.into() }
    }

    /// Returns a function that turns an I/O error into a failure to read `path`.
    pub(crate) fn read(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::NotFound => Self::unusable(path, "is missing"),
            _ => Self::unusable(path, format!("cannot be read: {source}")),
        }
    }

    /// Makes an error whose message is the path followed by the `problem`.
    pub fn unusable(path: &Path, problem: impl Into<String>) -> Self {
        Self::Unusable { path: path.to_owned(), problem: problem.into() }
    }
}

impl From<SectionError> for Error {
    fn from(SectionError { path, problem, is_later }: SectionError) -> Self {
        if is_later { Self::Later { path, problem } } else { Self::Unusable { path, problem } }
    }
}
