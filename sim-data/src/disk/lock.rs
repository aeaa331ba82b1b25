//! Keeps two processes from writing the same folder.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::error::Error;
use crate::layout::LOCK;

/// A lock on a run's or an experiment's folder. The system releases it when the process ends, so a
/// killed process leaves no stale lock.
pub(crate) struct FolderLock {
    file: Option<File>,
}

impl FolderLock {
    pub(crate) const NONE: Self = Self { file: None };

    pub(crate) fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    /// Locks the `file` of the folder `run` for this process alone, or fails if another has it.
    pub(crate) fn for_writing(file: File, run: &Path) -> Result<Self, Error> {
        match file.try_lock() {
            Ok(()) => Ok(Self { file: Some(file) }),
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
            _ => Ok(Self { file }),
        }
    }
}

impl Drop for FolderLock {
    /// Closing the file is not enough. A child that another thread is starting shares the open
    /// file for a moment, and would keep the lock.
    fn drop(&mut self) {
        let _ = self.file.as_ref().map(File::unlock);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_released_even_while_its_file_is_shared() {
        let folder = tempfile::tempdir().unwrap();
        let take = || {
            FolderLock::for_writing(File::create(folder.path().join(LOCK)).unwrap(), folder.path())
        };
        let lock = take().unwrap();
        let _shared = lock.file().unwrap().try_clone().unwrap();
        assert!(matches!(take(), Err(Error::Locked(_))));
        drop(lock);
        take().unwrap();
    }
}
