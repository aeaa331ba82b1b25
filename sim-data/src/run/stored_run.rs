//! Reading a run's folder, and checking its files against the manifest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::manifest::{Manifest, RunStatus};
use crate::disk::{FileRecord, INPUTS, Lock, MANIFEST, SNAPSHOTS, WORLD};
use crate::stored::file::FileKind;
use crate::stored::sections::Sections;
use crate::tables::definitions::TABLES;
use crate::{Error, disk};

pub struct StoredRun {
    pub path: PathBuf,
    pub(crate) lock: Lock,
    manifest: Manifest,
}

impl StoredRun {
    /// No process can write the run while it is open.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::with_lock(path, Lock::for_reading)
    }

    /// No other process can open the run while it is open.
    pub fn open_to_write(path: &Path) -> Result<Self, Error> {
        Self::with_lock(path, Lock::for_writing)
    }

    /// As at its last commit. Another process may go on writing it, and so take away
    /// snapshots and the last sample.
    pub fn open_unlocked(path: &Path) -> Result<Self, Error> {
        Self::with_lock(path, |_| Ok(Lock::NONE))
    }

    /// Whether another process is writing it. The status of a run that was killed is `running` too.
    pub fn is_in_use(&self) -> bool {
        self.manifest.status == RunStatus::Running && Lock::for_reading(&self.path).is_err()
    }

    fn with_lock(path: &Path, lock: fn(&Path) -> Result<Lock, Error>) -> Result<Self, Error> {
        path.metadata().map_err(Error::read(path))?;
        if !path.join(MANIFEST).is_file() {
            return Err(match path.join(disk::DESIGN).is_file() {
                true => Error::AnExperiment(path.display().to_string()),
                false => Error::NotARun(path.into()),
            });
        }
        let lock = lock(path)?;
        Ok(Self { manifest: Manifest::read(path)?, path: path.into(), lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The copy of the world that users read, and may edit.
    pub fn world(&self) -> PathBuf {
        self.path.join(WORLD)
    }

    /// Where one of a leg's files is.
    pub fn input(&self, record: &FileRecord) -> PathBuf {
        self.path.join(INPUTS).join(&record.file)
    }

    pub fn snapshot(&self, record: &FileRecord) -> Result<Sections, Error> {
        self.verify_snapshot(record)?;
        FileKind::Snapshot.read(&self.path.join(SNAPSHOTS).join(&record.file))
    }

    pub fn verify_snapshot(&self, record: &FileRecord) -> Result<(), Error> {
        disk::verify(&self.path.join(SNAPSHOTS), record)
    }

    pub fn verify_table(&self, table: &str) -> Result<(), Error> {
        self.manifest
            .parts(table)
            .iter()
            .try_for_each(|part| disk::verify(&self.path.join(table), part))
    }

    /// An error for each input or part that is missing or altered.
    pub fn damage(&self) -> Vec<Error> {
        let legs = self.manifest.legs.iter();
        let inputs = legs.flat_map(super::manifest::Leg::inputs);
        let mut files: Vec<_> = inputs.map(|record| (INPUTS, record)).collect();
        for table in TABLES {
            files.extend(self.manifest.parts(table).iter().map(|record| (table, record)));
        }
        let verified =
            files.par_iter().map(|(folder, record)| disk::verify(&self.path.join(folder), record));
        verified.filter_map(Result::err).collect()
    }

    /// A line for each file that readers would take for a part, and that the manifest does not list.
    pub fn strays(&self) -> Vec<String> {
        strays(&self.path, &self.manifest)
    }
}

pub(crate) fn strays(run: &Path, manifest: &Manifest) -> Vec<String> {
    let of_table = |table: &&str| {
        let folder = run.join(table);
        let names = unlisted(&folder, manifest.parts(table)).into_iter();
        names.filter(|name| !name.starts_with(['.', '_'])).map(move |name| folder.join(name))
    };
    let line = |path: PathBuf| {
        format!("{} is no part of the run, but readers will count its rows", path.display())
    };
    TABLES.iter().flat_map(of_table).map(line).collect()
}

pub(crate) fn unlisted(folder: &Path, listed: &[FileRecord]) -> Vec<String> {
    let listed: BTreeSet<&str> = listed.iter().map(|record| record.file.as_str()).collect();
    disk::file_names(folder).into_iter().filter(|name| !listed.contains(name.as_str())).collect()
}
