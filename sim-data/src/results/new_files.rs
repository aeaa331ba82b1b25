//! Creates the files and folders that a user names with `--out`. Each appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::disk::files::file_names;
use crate::disk::held_folder::HeldFolder;
use crate::error::Error;
use crate::layout::{MANIFEST, SCRATCH, VOICED};
use crate::tables::definitions::TABLES;

/// The outputs that this process is writing. It is locked while one gets its names.
static UNFINISHED: Mutex<Vec<Weak<Staging>>> = Mutex::new(Vec::new());

/// Files that are written in a hidden subfolder, and get their names together once all are complete.
/// If this is dropped before then, nothing is left of them.
pub struct NewFiles {
    staging: Arc<Staging>,
    names: Vec<String>,
}

struct Staging {
    folder: HeldFolder,
    subfolder: String,
    /// Whether the folder was made for these files, and so goes if it stays empty.
    is_new: bool,
}

impl Staging {
    fn clear(&self) {
        let _ = self.folder.dir.remove_dir_all(&self.subfolder);
        if self.is_new && self.folder.is_in_place() {
            let _ = fs::remove_dir(self.folder.path());
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.clear();
    }
}

fn unfinished() -> MutexGuard<'static, Vec<Weak<Staging>>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every unfinished output, and ends the process with `status`.
pub fn exit_without_unfinished_files(status: i32) -> ! {
    let all = unfinished();
    all.iter().filter_map(Weak::upgrade).for_each(|staging| staging.clear());
    std::process::exit(status)
}

impl NewFiles {
    /// Starts the files of the folder `path`, which must be new or empty.
    pub fn in_empty_folder(path: &Path) -> Result<Self, Error> {
        check_destination(path)?;
        if path.is_file() || file_names(path).iter().any(|name| !name.starts_with(SCRATCH)) {
            return Err(Error::unusable(
                path,
                "already exists and is not an empty folder; choose another --out",
            ));
        }
        Self::in_folder(path)
    }

    /// Starts files in the folder `path`, whatever else it has.
    pub fn in_folder(path: &Path) -> Result<Self, Error> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let mut all = unfinished();
        let is_new = !path.as_os_str().is_empty() && !path.exists();
        let folder = HeldFolder::create(path)?;
        let subfolder = loop {
            let name = format!(
                "{SCRATCH}-{}-{}",
                std::process::id(),
                COUNT.fetch_add(1, Ordering::Relaxed)
            );
            match folder.dir.create_dir(&name) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => break made.map(|()| name).map_err(Error::write(&path.join(".")))?,
            }
        };
        let staging = Arc::new(Staging { folder, subfolder, is_new });
        all.retain(|known| known.strong_count() > 0);
        all.push(Arc::downgrade(&staging));
        Ok(Self { staging, names: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        self.staging.folder.path()
    }

    /// Creates the file that will be called `name`. It must be complete by [`finish`](Self::finish).
    pub fn create(&mut self, name: &str) -> Result<File, Error> {
        let Staging { folder, subfolder, .. } = &*self.staging;
        let file = folder.dir.create(Path::new(subfolder).join(name));
        self.names.push(name.into());
        Ok(file.map_err(Error::write(&folder.path().join(name)))?.into_std())
    }

    pub fn write_with(
        &mut self,
        name: &str,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<(), Error> {
        write(&mut self.create(name)?).map_err(Error::write(&self.path().join(name)))
    }

    pub fn write(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.write_with(name, |file| file.write_all(bytes))
    }

    /// Gives the files their names. Fails, and names none, if any name is taken.
    pub fn finish(self) -> Result<(), Error> {
        self.name_files(false)
    }

    fn name_files(self, replaces: bool) -> Result<(), Error> {
        let Staging { folder, subfolder, .. } = &*self.staging;
        let dir = &folder.dir;
        let staged = |name: &String| Path::new(subfolder).join(name);
        let failure = |name: &String, error: io::Error| match error.kind() {
            io::ErrorKind::AlreadyExists => already_exists(&folder.path().join(name)),
            io::ErrorKind::NotFound => Error::Deleted(folder.path().into()),
            _ => Error::write(&folder.path().join(name))(error),
        };
        for name in &self.names {
            dir.open(staged(name))
                .and_then(|file| file.sync_all())
                .map_err(|error| failure(name, error))?;
        }
        let _no_exit = unfinished();
        for (count, name) in self.names.iter().enumerate() {
            let rename = || dir.rename(staged(name), dir, name);
            // Unlike renaming, linking never replaces a file, but not every disk can do it.
            let link = || {
                dir.hard_link(staged(name), dir, name).or_else(|_| {
                    match dir.symlink_metadata(name) {
                        Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
                        Err(_) => rename(),
                    }
                })
            };
            if let Err(error) = if replaces { rename() } else { link() } {
                self.names[..count].iter().for_each(|named| folder.remove_file("", named));
                return Err(failure(name, error));
            }
        }
        Ok(())
    }
}

fn already_exists(path: &Path) -> Error {
    Error::unusable(path, "already exists; choose another --out")
}

/// Fails if readers would mistake a file at `path` for a part of some run's table.
pub fn check_destination(path: &Path) -> Result<(), Error> {
    let absolute = std::path::absolute(path).map_err(Error::write(path))?;
    let folder = absolute
        .ancestors()
        .skip(1)
        .find_map(|ancestor| ancestor.canonicalize().ok())
        .unwrap_or_default();
    let is_table = |folder: &Path| {
        TABLES.iter().chain(&[VOICED]).any(|table| folder.ends_with(table))
            && folder.with_file_name(MANIFEST).is_file()
    };
    match folder.ancestors().any(is_table) {
        true => Err(Error::unusable(path, "is inside a run's table; choose another --out")),
        false => Ok(()),
    }
}

/// Starts the one file `path`, and returns its name too.
fn beside(path: &Path) -> Result<(NewFiles, &str), Error> {
    check_destination(path)?;
    let name = path.file_name().and_then(|name| name.to_str());
    let name =
        name.ok_or_else(|| Error::unusable(path, "is no name for a file; choose another --out"))?;
    Ok((NewFiles::in_folder(path.parent().unwrap_or(path))?, name))
}

/// Creates a file for the user. It never replaces one.
pub fn create_new_file(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<(), Error> {
    check_new_file(path)?;
    let (mut files, name) = beside(path)?;
    files.write_with(name, write)?;
    files.finish()
}

/// Writes `bytes` to a file that must not exist yet.
pub fn write_new_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    create_new_file(path, |file| file.write_all(bytes))
}

/// Writes `bytes` to a file. An earlier one stays as it was until the new one is complete.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let (mut files, name) = beside(path)?;
    files.write(name, bytes)?;
    files.name_files(true)
}

/// Fails if the file cannot be created, so that a command can find that out before its work.
pub fn check_new_file(path: &Path) -> Result<(), Error> {
    match path.symlink_metadata() {
        Ok(_) => Err(already_exists(path)),
        Err(_) => beside(path).map(drop),
    }
}
