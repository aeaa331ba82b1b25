//! Replaces files in a way that survives a crash, and lists folders.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::checksum::ChecksumWriter;
use crate::error::Error;
use crate::layout::SCRATCH;

/// Writes the file `name` in `folder` atomically: it gets all its new contents, or stays as it was.
/// The unfinished file is kept in the scratch folder of `run`.
pub(crate) fn replace_file(
    run: &Path,
    folder: &Path,
    name: &str,
    write: impl FnOnce(&mut ChecksumWriter<File>) -> io::Result<()>,
) -> Result<ChecksumWriter<File>, Error> {
    let unfinished = run.join(SCRATCH).join(name);
    let path = folder.join(name);
    let steps = || {
        fs::create_dir_all(run.join(SCRATCH))?;
        let mut file = ChecksumWriter::new(File::create(&unfinished)?);
        write(&mut file)?;
        file.sync()?;
        fs::create_dir_all(folder)?;
        fs::rename(&unfinished, &path)?;
        sync_folder(folder).map(|()| file)
    };
    steps().map_err(Error::write(&path))
}

/// Makes a rename in `folder` durable. Only Unix needs this, or allows it.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Returns the names in a folder, sorted. The list is empty if the folder cannot be read.
pub fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}
