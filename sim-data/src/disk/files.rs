//! Lists folders.

use std::fs;
use std::path::Path;

/// Returns the names in a folder, sorted. The list is empty if the folder cannot be read.
pub(crate) fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}
