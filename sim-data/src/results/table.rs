//! Small tables and other files that a command writes once, and that replace nothing.

use std::io::Write;
use std::path::Path;

use crate::run::folder::RunFolder;
use crate::run::parts;
use crate::tables::builder::Columns;
use crate::{Error, disk};

/// It is built one column at a time.
pub struct ResultTable<'a, R>(Columns<'a, R>);

impl<'a, R> ResultTable<'a, R> {
    pub fn of(rows: &'a [R]) -> Self {
        Self(Columns::of(rows))
    }

    pub fn text<T: Into<Option<&'a str>>>(self, name: &str, cell: impl Fn(&'a R) -> T) -> Self {
        Self(self.0.add(name, |row| cell(row).into()))
    }

    pub fn number<T: Into<Option<f64>>>(self, name: &str, cell: impl Fn(&'a R) -> T) -> Self {
        Self(self.0.add(name, |row| cell(row).into()))
    }

    pub fn integer<T: Into<Option<i32>>>(self, name: &str, cell: impl Fn(&'a R) -> T) -> Self {
        Self(self.0.add(name, |row| cell(row).into()))
    }

    pub fn boolean(self, name: &str, cell: impl Fn(&'a R) -> Option<bool>) -> Self {
        Self(self.0.add(name, cell))
    }

    pub fn texts(self, name: &str, cell: impl Fn(&'a R) -> &'a [String]) -> Self {
        Self(self.0.list(name, |row| Some(cell(row).iter().map(String::as_str))))
    }

    pub fn numbers(self, name: &str, cell: impl Fn(&'a R) -> &'a [f32]) -> Self {
        Self(self.0.list(name, |row| Some(cell(row).iter().copied())))
    }

    /// As Parquet.
    pub fn write(self, path: &Path) -> Result<(), Error> {
        let rows = self.0.finish()?;
        disk::create_new_file(path, |file| parts::write_whole(&rows, file))
    }
}

pub fn write_new_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    disk::create_new_file(path, |file| file.write_all(bytes))
}

/// Fails now, and not after the work, if the file could not be made.
pub fn check_new_file(path: &Path) -> Result<(), Error> {
    write_new_file(path, &[])?;
    std::fs::remove_file(path).map_err(Error::write(path))
}

/// The same for a folder, which may be there if it is empty.
pub fn check_new_folder(path: &Path) -> Result<(), Error> {
    disk::check_destination(path)?;
    RunFolder::check(path).map_err(|error| match error {
        Error::Exists(_) => Error::unusable(path, "is not an empty folder; choose another --out"),
        other => other,
    })
}
