//! Finds and locks cache folders, and reads and hashes model files.

use std::env;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use sha2::Digest;

use crate::Error;

/// Reads an environment variable, and treats an empty one as unset.
pub(crate) fn env_var(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the folder in which converted models are kept.
pub(crate) fn cache_folder() -> Result<PathBuf, Error> {
    let user_cache = || {
        let xdg = env_var("XDG_CACHE_HOME").map(PathBuf::from);
        xdg.or_else(|| Some(env::home_dir()?.join(".cache")))
    };
    let named = env_var("POPULACE_CACHE").map(PathBuf::from);
    named.or_else(|| Some(user_cache()?.join("populace"))).ok_or(Error::NoCache)
}

/// Creates `folder`, and keeps other populace processes out of it until the result is dropped.
pub(crate) fn lock(folder: &Path) -> Result<File, Error> {
    fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
    let path = folder.join(".populace.lock");
    let file = File::create(&path).map_err(Error::io("write in", folder))?;
    file.lock().map_err(Error::io("lock", &path))?;
    Ok(file)
}

/// Adds a file's bytes to `hasher`, and returns the hash in hexadecimal.
pub(crate) fn hash<D: Digest + io::Write>(hasher: D, path: &Path) -> Result<String, Error> {
    hash_all(hasher, &[path.into()])
}

/// Adds several files' bytes to `hasher` in order, and returns the hash in hexadecimal.
pub(crate) fn hash_all<D: Digest + io::Write>(
    mut hasher: D,
    paths: &[PathBuf],
) -> Result<String, Error> {
    for path in paths {
        let read = File::open(path).and_then(|file| {
            io::copy(&mut io::BufReader::with_capacity(1 << 20, file), &mut hasher)
        });
        read.map_err(Error::io("read", path))?;
    }
    Ok(hex(&hasher.finalize()))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    serde_json::from_str(&read_text(path)?).map_err(|error| Error::damaged(path, error))
}

pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = fs::read(path).map_err(|error| Error::damaged(path, error))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Lists the names of a folder's files in sorted order.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    paths_in(folder, 0)
}

/// Lists the files of a folder, and of `depth` levels of subfolders, as sorted relative paths.
pub(crate) fn paths_in(folder: &Path, depth: usize) -> Result<Vec<String>, Error> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(Error::io("read", folder))?.flatten() {
        let Ok(name) = entry.file_name().into_string() else { continue };
        if entry.path().is_file() {
            paths.push(name);
        } else if depth > 0 {
            let inner = paths_in(&entry.path(), depth - 1).unwrap_or_default();
            paths.extend(inner.iter().map(|path| format!("{name}/{path}")));
        }
    }
    paths.sort();
    Ok(paths)
}
