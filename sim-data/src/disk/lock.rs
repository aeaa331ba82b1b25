//! Keeps two processes from writing the same folder.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::error::Error;
use crate::layout::LOCK;

/// A lock on a run's or an experiment's folder. The system releases it when the process ends, so a
/// killed process leaves no stale lock.
pub(crate) struct FolderLock {
    _file: Option<File>,
}

impl FolderLock {
    pub(crate) const NONE: Self = Self { _file: None };

    /// Takes the lock for this process alone, or fails if another process has it.
    pub(crate) fn for_writing(run: &Path) -> Result<Self, Error> {
        let file = File::options().append(true).create(true).open(run.join(LOCK));
        let file = file.map_err(Error::write(run))?;
        match file.try_lock() {
            Ok(()) => Ok(Self { _file: Some(file) }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(run.into())),
            Err(TryLockError::Error(error)) => Err(Error::write(&run.join(LOCK))(error)),
        }
    }

    /// Takes a lock that readers share. It fails only if a writer has the lock, since a run on a
    /// disk without locks can have no writer.
    pub(crate) fn for_reading(run: &Path) -> Result<Self, Error> {
        let file = File::open(run.join(LOCK)).ok();
        match file.as_ref().map(File::try_lock_shared) {
            Some(Err(TryLockError::WouldBlock)) => Err(Error::Locked(run.into())),
            _ => Ok(Self { _file: file }),
        }
    }
}
