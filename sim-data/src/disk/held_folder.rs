//! Writes to a folder through an open handle, and never by its path. So a writer goes on in its own
//! folder if that is moved, and never touches another that takes the name.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use cap_std::fs::{Dir, Metadata, OpenOptions};

use super::checksum::ChecksumWriter;
use super::lock::FolderLock;
use crate::error::Error;
use crate::layout::{LOCK, SCRATCH};

/// The folders of this process's experiments. A run's folder is opened by its path, which must not
/// lead into another experiment.
static ENCLOSING: Mutex<Vec<Weak<HeldFolder>>> = Mutex::new(Vec::new());

pub(crate) struct HeldFolder {
    pub(crate) dir: Dir,
    /// The path that the folder had when it was opened.
    path: PathBuf,
    lock: FolderLock,
}

impl HeldFolder {
    /// Opens a folder, and makes it first if there is none.
    pub(crate) fn create(path: &Path) -> Result<Self, Error> {
        check_enclosing(path)?;
        std::fs::create_dir_all(path).map_err(Error::write(path))?;
        let dir = Dir::open_ambient_dir(or_here(path), cap_std::ambient_authority());
        let dir = dir.map_err(Error::write(path))?;
        check_enclosing(path).map(|()| Self { dir, path: path.into(), lock: FolderLock::NONE })
    }

    /// Takes the folder's lock for this process alone, or fails if another process has it.
    pub(crate) fn locked(self) -> Result<Self, Error> {
        let file = self.dir.open_with(LOCK, OpenOptions::new().append(true).create(true));
        let file = file.map_err(Error::write(&self.path))?.into_std();
        Ok(Self { lock: FolderLock::for_writing(file, &self.path)?, ..self })
    }

    /// From now on, a folder inside this one can be opened only while this one is in its place.
    pub(crate) fn enclosing(self) -> Arc<Self> {
        let folder = Arc::new(self);
        let mut all = ENCLOSING.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|known| known.strong_count() > 0);
        all.push(Arc::downgrade(&folder));
        folder
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Returns whether the folder's path still leads to it.
    pub(crate) fn is_in_place(&self) -> bool {
        let at_path = std::fs::metadata(or_here(&self.path)).map(Metadata::from_just_metadata);
        is_same_file(self.dir.dir_metadata(), at_path)
    }

    /// Returns where the folder is now, as far as the system can say.
    pub(crate) fn current_path(&self) -> Option<PathBuf> {
        if self.is_in_place() {
            return Some(self.path.clone());
        }
        #[cfg(target_os = "linux")]
        return {
            use std::os::fd::AsRawFd;
            std::fs::read_link(format!("/proc/self/fd/{}", self.dir.as_raw_fd())).ok()
        };
        #[cfg(not(target_os = "linux"))]
        None
    }

    /// Fails if the lock's file has gone, since another process may then have taken the folder.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let is_ours =
            |file: &File| is_same_file(Metadata::from_file(file), self.dir.metadata(LOCK));
        self.lock
            .file()
            .is_none_or(is_ours)
            .then_some(())
            .ok_or_else(|| Error::Deleted(self.path.clone()))
    }

    /// Fails if the folder has been moved or deleted.
    pub(crate) fn check_in_place(&self) -> Result<(), Error> {
        self.check()?;
        self.is_in_place().then_some(()).ok_or_else(|| Error::Moved(self.path.clone()))
    }

    /// Returns a function that turns an I/O error into a failure to write `name`.
    pub(crate) fn write_error(&self, name: &Path) -> impl FnOnce(io::Error) -> Error {
        move |source| {
            self.check().err().unwrap_or_else(|| Error::write(&self.path.join(name))(source))
        }
    }

    /// Creates a file in the scratch folder, where no reader looks.
    pub(crate) fn create_unfinished(&self, name: &str) -> io::Result<File> {
        self.dir.create_dir_all(SCRATCH)?;
        Ok(self.dir.create(Path::new(SCRATCH).join(name))?.into_std())
    }

    /// Moves a file from the scratch folder to `name` in the subfolder `within`, durably.
    pub(crate) fn publish(&self, unfinished: &str, within: &str, name: &str) -> Result<(), Error> {
        self.check()?;
        let path = Path::new(within).join(name);
        let within = or_here(Path::new(within));
        if self.dir.symlink_metadata(within).is_ok_and(|found| found.is_symlink()) {
            let problem = "is a link, and a run writes only inside its own folder; put the folder itself there";
            return Err(Error::unusable(&self.path.join(within), problem));
        }
        let steps = || {
            self.dir.create_dir_all(within)?;
            self.dir.rename(Path::new(SCRATCH).join(unfinished), &self.dir, &path)?;
            // Only Unix needs a folder to be synced, or allows it.
            if cfg!(unix) { self.dir.open(within)?.sync_all() } else { Ok(()) }
        };
        steps().map_err(self.write_error(&path))
    }

    /// Writes the file `name` in the subfolder `within`, or in the folder itself if that is empty.
    /// The file gets all its new contents, or stays as it was.
    pub(crate) fn replace_file(
        &self,
        within: &str,
        name: &str,
        write: impl FnOnce(&mut ChecksumWriter<File>) -> io::Result<()>,
    ) -> Result<ChecksumWriter<File>, Error> {
        self.check()?;
        let steps = || {
            let mut file = ChecksumWriter::new(self.create_unfinished(name)?);
            write(&mut file)?;
            file.sync().map(|()| file)
        };
        let file = steps().map_err(self.write_error(&Path::new(within).join(name)))?;
        self.publish(name, within, name).map(|()| file)
    }

    /// Returns the names in the subfolder `within`. The list is empty if that cannot be read.
    pub(crate) fn names(&self, within: &str) -> Vec<String> {
        let entries = self.dir.read_dir(or_here(Path::new(within))).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into()).collect()
    }

    /// Removes a file if it can, unless the folder is no longer this process's.
    pub(crate) fn remove_file(&self, within: &str, name: &str) {
        let _ = self.check().map(|()| self.dir.remove_file(Path::new(within).join(name)));
    }

    /// Removes the scratch folder, if it is empty.
    pub(crate) fn remove_scratch(&self) {
        let _ = self.check().map(|()| self.dir.remove_dir(SCRATCH));
    }
}

fn or_here(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

fn check_enclosing(path: &Path) -> Result<(), Error> {
    let all = ENCLOSING.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let around = all.iter().filter_map(Weak::upgrade);
    around
        .filter(|folder| path != folder.path && path.starts_with(&folder.path))
        .try_for_each(|folder| folder.check_in_place())
}

/// Elsewhere than on Unix, an open file or folder cannot be replaced.
fn is_same_file(a: io::Result<Metadata>, b: io::Result<Metadata>) -> bool {
    #[cfg(unix)]
    return {
        use cap_std::fs::MetadataExt;
        matches!((a, b), (Ok(a), Ok(b)) if (a.dev(), a.ino()) == (b.dev(), b.ino()))
    };
    #[cfg(not(unix))]
    return a.is_ok() && b.is_ok();
}
