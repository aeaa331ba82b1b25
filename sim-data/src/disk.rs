//! A run folder's names, and the ways of writing a file that survive a crash.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::Error;
use crate::tables::definitions::TABLES;
use crate::tables::digest::Digest;

pub(crate) const MANIFEST: &str = "manifest.json";
/// The file that marks an experiment's folder.
pub(crate) const DESIGN: &str = "design.json";
pub(crate) const WORLD: &str = "world.toml";
pub(crate) const STUDENTS: &str = "students.bin";
/// The folder that has what a run was given.
pub const INPUTS: &str = "inputs";
pub(crate) const SNAPSHOTS: &str = "snapshots";
/// Files being written. Readers are pointed at the tables' folders, and so never meet them.
pub const SCRATCH: &str = ".unfinished";
/// It is in a fork's folder until that has a manifest.
pub(crate) const FORKING: &str = ".unfinished-fork";
pub(crate) const LOCK: &str = ".lock";

/// Counts and hashes what is written through it.
pub(crate) struct Summed<W> {
    inner: W,
    bytes: u64,
    hasher: Box<Xxh3Default>,
}

impl<W> Summed<W> {
    pub(crate) fn new(inner: W) -> Self {
        Self { inner, bytes: 0, hasher: Box::default() }
    }

    pub(crate) fn sum(&self) -> Digest {
        Digest(self.hasher.digest128())
    }

    /// Fails unless what went through it, from the file at `path`, is as it was recorded.
    pub(crate) fn check(&self, path: &Path, record: &FileRecord) -> Result<(), Error> {
        let problem = "is damaged or altered: its checksum has changed";
        (self.sum() == record.xxh3).then_some(()).ok_or_else(|| Error::unusable(path, problem))
    }

    pub(crate) fn record(&self, file: String, tick: u32) -> FileRecord {
        FileRecord { file, tick, rows: None, bytes: self.bytes, xxh3: self.sum() }
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        self.bytes += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl Summed<File> {
    pub(crate) fn sync(&self) -> io::Result<()> {
        self.inner.sync_all()
    }
}

/// Gives the file `name` of the folder `to` its whole contents, or leaves it as it was.
pub(crate) fn replace(
    run: &Path,
    to: &Path,
    name: &str,
    write: impl FnOnce(&mut Summed<File>) -> io::Result<()>,
) -> Result<Summed<File>, Error> {
    let (unfinished, path) = (run.join(SCRATCH).join(name), to.join(name));
    let steps = || {
        fs::create_dir_all(run.join(SCRATCH))?;
        let mut file = Summed::new(File::create(&unfinished)?);
        write(&mut file)?;
        file.sync()?;
        fs::create_dir_all(to)?;
        fs::rename(&unfinished, &path)?;
        sync_folder(to).map(|()| file)
    };
    steps().map_err(Error::write(&path))
}

/// Fails if a file there would be taken for a part of some run's table.
pub fn check_destination(path: &Path) -> Result<(), Error> {
    let whole = std::path::absolute(path).map_err(Error::write(path))?;
    let folder =
        whole.ancestors().skip(1).find_map(|it| it.canonicalize().ok()).unwrap_or_default();
    let is_table = |at: &Path| {
        TABLES.iter().any(|table| at.ends_with(table)) && at.with_file_name(MANIFEST).is_file()
    };
    match folder.ancestors().any(is_table) {
        true => Err(Error::unusable(path, "is inside a run's table; choose another --out")),
        false => Ok(()),
    }
}

/// A file for the user. It replaces none, and is removed if it cannot be finished.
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

/// Makes a rename last. Only Unix needs it, or allows it.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Fails unless the file in `folder` is as it was when it was recorded.
pub(crate) fn verify(folder: &Path, record: &FileRecord) -> Result<(), Error> {
    let (path, mut sum) = (folder.join(&record.file), Summed::new(io::sink()));
    let file = File::open(&path).map_err(Error::read(&path))?;
    io::copy(&mut BufReader::with_capacity(1 << 18, file), &mut sum).map_err(Error::read(&path))?;
    sum.check(&path, record)
}

/// A hold on a run. The system drops it with the process, so a kill leaves no stale one.
pub(crate) struct Lock {
    _file: Option<File>,
}

impl Lock {
    pub(crate) const NONE: Self = Self { _file: None };

    pub(crate) fn for_writing(run: &Path) -> Result<Self, Error> {
        let file = File::options().append(true).create(true).open(run.join(LOCK));
        let file = file.map_err(Error::write(run))?;
        match file.try_lock() {
            Ok(()) => Ok(Self { _file: Some(file) }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(run.into())),
            Err(TryLockError::Error(error)) => Err(Error::write(&run.join(LOCK))(error)),
        }
    }

    /// Readers share it. A run on a disk that has no locks can have no writer either.
    pub(crate) fn for_reading(run: &Path) -> Result<Self, Error> {
        let file = File::open(run.join(LOCK)).ok();
        match file.as_ref().map(File::try_lock_shared) {
            Some(Err(TryLockError::WouldBlock)) => Err(Error::Locked(run.into())),
            _ => Ok(Self { _file: file }),
        }
    }
}

/// The names in a folder, sorted. One that cannot be listed has none.
pub fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileRecord {
    pub file: String,
    /// The tick that it is of; for a part, that of its last row.
    pub tick: u32,
    /// Of a part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    pub bytes: u64,
    pub xxh3: Digest,
}
