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

    /// Takes the lock for this process alone, or fails if another process has it.
    pub(crate) fn for_writing(run: &Path) -> Result<Self, Error> {
        let file = File::options().append(true).create(true).open(run.join(LOCK));
        let file = file.map_err(Error::write(run))?;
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
        let lock = FolderLock::for_writing(folder.path()).unwrap();
        let _shared = lock.file.as_ref().unwrap().try_clone().unwrap();
        assert!(matches!(FolderLock::for_writing(folder.path()), Err(Error::Locked(_))));
        drop(lock);
        FolderLock::for_writing(folder.path()).unwrap();
    }
}
