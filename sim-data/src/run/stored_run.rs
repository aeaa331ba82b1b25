//! Reads a run's folder, and checks its files against the manifest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::manifest::{Leg, Manifest, RunStatus};
use crate::disk::checksum::{FileRecord, verify_file};
use crate::disk::files::file_names;
use crate::disk::held_folder::HeldFolder;
use crate::disk::lock::FolderLock;
use crate::error::Error;
use crate::layout::{DESIGN, INPUTS, MANIFEST, SNAPSHOTS, WORLD};
use crate::stored::Sections;
use crate::stored::file::FileKind;
use crate::tables::definitions::TABLES;

/// A run on disk, as its manifest described it when it was opened.
pub struct StoredRun {
    pub(crate) path: PathBuf,
    _lock: FolderLock,
    /// The folder, if the run was opened for writing.
    pub(crate) held: Option<HeldFolder>,
    manifest: Manifest,
}

impl StoredRun {
    /// Opens a run for reading. No process can write the run while it is open.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::with_lock(path, FolderLock::for_reading)
    }

    /// Opens a run for writing. No other process can lock the run while it is open.
    pub fn open_to_write(path: &Path) -> Result<Self, Error> {
        check_is_run(path)?;
        let held = Some(HeldFolder::create(path)?.locked()?);
        Ok(Self { held, ..Self::open_unlocked(path)? })
    }

    /// Opens a run as of its last commit, without a lock. Another process may go on writing it, and
    /// so remove snapshots and the last sample.
    pub fn open_unlocked(path: &Path) -> Result<Self, Error> {
        Self::with_lock(path, |_| Ok(FolderLock::NONE))
    }

    /// Returns whether another process is writing the run. The status alone cannot tell, since a
    /// run that was killed is `running` too.
    pub fn is_in_use(&self) -> bool {
        self.manifest.status == RunStatus::Running && FolderLock::for_reading(&self.path).is_err()
    }

    fn with_lock(path: &Path, lock: fn(&Path) -> Result<FolderLock, Error>) -> Result<Self, Error> {
        check_is_run(path)?;
        let _lock = lock(path)?;
        Ok(Self { manifest: Manifest::read(path)?, path: path.into(), _lock, held: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Returns the path of the copy of the world that users read, and may edit.
    pub fn world_path(&self) -> PathBuf {
        self.path.join(WORLD)
    }

    /// Returns the path of one of a leg's files.
    pub fn input_path(&self, record: &FileRecord) -> PathBuf {
        self.path.join(INPUTS).join(&record.file)
    }

    /// Reads a snapshot, after checking it against its record.
    pub fn read_snapshot(&self, record: &FileRecord) -> Result<Sections, Error> {
        self.verify_snapshot(record)?;
        FileKind::Snapshot.read(&self.path.join(SNAPSHOTS).join(&record.file))
    }

    pub fn verify_snapshot(&self, record: &FileRecord) -> Result<(), Error> {
        verify_file(&self.path.join(SNAPSHOTS), record)
    }

    pub fn verify_table(&self, table: &str) -> Result<(), Error> {
        self.manifest
            .parts(table)
            .iter()
            .try_for_each(|part| verify_file(&self.path.join(table), part))
    }

    /// Returns an error for each input or part that is missing or altered.
    pub fn damaged_files(&self) -> Vec<Error> {
        let legs = self.manifest.legs.iter();
        let inputs = legs.flat_map(Leg::inputs);
        let mut files: Vec<_> = inputs.map(|record| (INPUTS, record)).collect();
        for table in TABLES {
            files.extend(self.manifest.parts(table).iter().map(|record| (table, record)));
        }
        let verified =
            files.par_iter().map(|(folder, record)| verify_file(&self.path.join(folder), record));
        verified.filter_map(Result::err).collect()
    }

    /// Returns a warning for each unlisted file that readers would mistake for a part.
    pub fn stray_file_warnings(&self) -> Vec<String> {
        stray_file_warnings(&self.path, &self.manifest)
    }
}

fn check_is_run(path: &Path) -> Result<(), Error> {
    path.metadata().map_err(Error::read(path))?;
    if !path.join(MANIFEST).is_file() {
        return Err(match path.join(DESIGN).is_file() {
            true => Error::AnExperiment(path.display().to_string()),
            false => Error::NotARun(path.into()),
        });
    }
    Ok(())
}

pub(crate) fn stray_file_warnings(run: &Path, manifest: &Manifest) -> Vec<String> {
    let of_table = |table: &&str| {
        let folder = run.join(table);
        let names = unlisted(file_names(&folder), manifest.parts(table)).into_iter();
        names.filter(|name| !name.starts_with(['.', '_'])).map(move |name| folder.join(name))
    };
    let line = |path: PathBuf| {
        format!("{} is no part of the run, but readers will count its rows", path.display())
    };
    TABLES.iter().flat_map(of_table).map(line).collect()
}

/// Returns those of the `names` that are not among the `listed` files.
pub(crate) fn unlisted(names: Vec<String>, listed: &[FileRecord]) -> Vec<String> {
    let listed: BTreeSet<&str> = listed.iter().map(|record| record.file.as_str()).collect();
    names.into_iter().filter(|name| !listed.contains(name.as_str())).collect()
}
