//! Writes the small Parquet tables of a command's results.

use super::new_files::NewFiles;
use crate::error::Error;
use crate::parquet_writer::write_parquet_file;
use crate::tables::builder::Columns;

/// A table of results, which is built one column at a time.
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

    /// Writes the table as the Parquet file `name` among `files`.
    pub fn write(self, files: &mut NewFiles, name: &str) -> Result<(), Error> {
        let rows = self.0.finish()?;
        files.write_with(name, |file| write_parquet_file(&rows, file))
    }
}
