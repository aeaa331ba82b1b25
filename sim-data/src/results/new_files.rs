//! Creates the files and folders that a user names with `--out`. They never replace anything.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::error::Error;
use crate::layout::MANIFEST;
use crate::run::folder::RunFolder;
use crate::tables::definitions::TABLES;

/// Fails if readers would mistake a file at `path` for a part of some run's table.
pub fn check_destination(path: &Path) -> Result<(), Error> {
    let absolute = std::path::absolute(path).map_err(Error::write(path))?;
    let folder = absolute
        .ancestors()
        .skip(1)
        .find_map(|ancestor| ancestor.canonicalize().ok())
        .unwrap_or_default();
    let is_table = |folder: &Path| {
        TABLES.iter().any(|table| folder.ends_with(table))
            && folder.with_file_name(MANIFEST).is_file()
    };
    match folder.ancestors().any(is_table) {
        true => Err(Error::unusable(path, "is inside a run's table; choose another --out")),
        false => Ok(()),
    }
}

/// Creates a file for the user. It never replaces a file, and is removed if it cannot be finished.
pub fn create_new_file(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<(), Error> {
    check_destination(path)?;
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(Error::write(folder))?;
    let mut file = File::create_new(path).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => {
            Error::unusable(path, "already exists; choose another --out")
        }
        _ => Error::write(path)(error),
    })?;
    write(&mut file).inspect_err(|_| drop(fs::remove_file(path))).map_err(Error::write(path))
}

/// Writes `bytes` to a file that must not exist yet.
pub fn write_new_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    create_new_file(path, |file| file.write_all(bytes))
}

/// Fails if the file cannot be created, so that a command can find that out before its work.
pub fn check_new_file(path: &Path) -> Result<(), Error> {
    write_new_file(path, &[])?;
    fs::remove_file(path).map_err(Error::write(path))
}

/// Fails unless `path` can be created as a folder, or is an empty folder already.
pub fn check_new_folder(path: &Path) -> Result<(), Error> {
    check_destination(path)?;
    RunFolder::check(path).map_err(|error| match error {
        Error::Exists(_) => Error::unusable(path, "is not an empty folder; choose another --out"),
        other => other,
    })
}
