//! A run on disk: one folder of Parquet parts for each table, and the manifest that commits them.

mod columns;
mod digest;
mod folder;
mod manifest;
mod parts;
mod tables;

use std::io;
use std::path::{Path, PathBuf};

pub use folder::RunFolder;
pub use manifest::{Manifest, ModelRecord, Status};
pub use tables::TABLES;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} already exists and is not an empty folder; a run is never overwritten, so choose another --out", .0.display())]
    Exists(PathBuf),
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("cannot build the rows of a table: {0}")]
    Rows(#[from] arrow_schema::ArrowError),
}

impl Error {
    fn write<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |source| Self::Write { path: path.to_owned(), source: source.into() }
    }
}
