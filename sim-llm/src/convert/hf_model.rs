//! The cache of converted models. An entry is named for its inputs, and is checked against its own
//! hash each time that it is used.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use sha2::{Digest, Sha256};

use super::architecture::{self, Architecture};
use super::tensors::Weights;
use super::{WeightType, adapter, bert, gguf, is_input, vocabulary};
use crate::{EarlierModel, Error, Progress, files};

/// Part of each entry's name. Raise it when the converter's output changes. Stored runs know
/// their model by that output's hash, so they would need a migration too.
const CONVERTER_VERSION: u32 = 1;

/// A checkpoint with any adapter that is merged into it, and its entries in the cache.
pub(crate) struct Checkpoint<'a> {
    folder: &'a Path,
    adapter: Option<&'a Path>,
    cache: PathBuf,
    /// What its entries' names start with.
    name: String,
    progress: &'a dyn Progress,
}

impl<'a> Checkpoint<'a> {
    pub(crate) fn new(
        folder: &'a Path,
        adapter: Option<&'a Path>,
        progress: &'a dyn Progress,
    ) -> Result<Self, Error> {
        let cache = files::cache_folder("POPULACE_CACHE", "populace")?.join("models");
        let name = entry_name(adapter.into_iter().chain([folder]))?;
        Ok(Self { folder, adapter, cache, name, progress })
    }

    /// Gives the folder that errors should name.
    pub(crate) fn origin(&self) -> &Path {
        self.adapter.unwrap_or(self.folder)
    }

    /// Gives the path of a file in the cache about one type of these weights.
    pub(crate) fn entry(&self, weight_type: WeightType, extension: &str) -> PathBuf {
        self.cache.join(format!("{}-{weight_type:?}.{extension}", self.name))
    }

    /// Keeps other processes from writing to the cache until the result is dropped.
    pub(crate) fn lock(&self) -> Result<File, Error> {
        files::lock(&self.cache)
    }

    pub(crate) fn has_adapter(&self) -> bool {
        self.adapter.is_some()
    }

    pub(crate) fn is_embedding_model(&self) -> Result<bool, Error> {
        Ok(bert::metadata(self.folder)?.is_some())
    }

    /// Counts the parameters of a model that continues text.
    pub(crate) fn parameters(&self) -> Result<usize, Error> {
        Architecture::read(self.folder)?;
        let weights = Weights::open(self.folder)?;
        Ok(weights.views()?.iter().map(|(_, view)| view.shape().iter().product::<usize>()).sum())
    }

    /// Gives the GGUF file of this type, and its SHA-256.
    pub(crate) fn converted(&self, weight_type: WeightType) -> Result<(PathBuf, String), Error> {
        let path = self.entry(weight_type, "gguf");
        let intact = || {
            let recorded = self.recorded_hash(weight_type)?;
            files::hash(Sha256::new(), &path).ok().filter(|hash| *hash == recorded)
        };
        if let Some(hash) = intact() {
            return Ok((path, hash));
        }
        let _lock = self.lock()?;
        // Another process may have made it while this one waited for the lock.
        if let Some(hash) = intact() {
            return Ok((path, hash));
        }
        if path.exists() {
            tracing::warn!("{} is damaged, so it will be converted again", path.display());
        }
        let (partial, hash) = self.write(weight_type, "Converting to")?;
        File::open(&partial.0)
            .and_then(|file| file.sync_all())
            .map_err(Error::io("write", &partial.0))?;
        fs::rename(&partial.0, &path).map_err(Error::io("create", &path))?;
        Ok((path, hash))
    }

    /// Finds the type that makes this the first possible of the `earlier` models. It keeps the hashes
    /// that it must compute, but not their files.
    pub(crate) fn type_among(&self, earlier: &[EarlierModel]) -> Result<Option<WeightType>, Error> {
        for EarlierModel { sha256, weights } in earlier {
            let mut types = match weights {
                Some(name) => name.parse().into_iter().collect(),
                None => WeightType::ALL.to_vec(),
            };
            types.sort_by_key(|&kind| self.recorded_hash(kind).is_none());
            for kind in types {
                let compute = || {
                    let _lock = self.lock()?;
                    self.convert(kind, "Comparing with", |_| Ok(()))
                };
                if self.recorded_hash(kind).map_or_else(compute, Ok)? == *sha256 {
                    return Ok(Some(kind));
                }
            }
        }
        Ok(None)
    }

    fn recorded_hash(&self, weight_type: WeightType) -> Option<String> {
        let recorded = fs::read_to_string(self.entry(weight_type, "sha256")).ok();
        recorded.filter(|hash| hash.len() == 2 * Sha256::output_size())
    }

    /// Writes a temporary GGUF file, and gives its hash too. The caller must hold the [`lock`](Self::lock).
    pub(crate) fn write(
        &self,
        weight_type: WeightType,
        task: &str,
    ) -> Result<(Temporary, String), Error> {
        let partial = Temporary(self.entry(weight_type, "partial"));
        let unwritable = || Error::io("write", &partial.0);
        let mut out =
            BufWriter::with_capacity(1 << 20, File::create(&partial.0).map_err(unwritable())?);
        let hash =
            self.convert(weight_type, task, |bytes| out.write_all(bytes).map_err(unwritable()))?;
        out.flush().map_err(unwritable())?;
        Ok((partial, hash))
    }

    /// Gives `out` the bytes of a GGUF file, and records their hash.
    fn convert(
        &self,
        weight_type: WeightType,
        task: &str,
        mut out: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<String, Error> {
        let checkpoint = self.folder;
        let weights;
        let (metadata, mut tensors) = if let Some(metadata) = bert::metadata(checkpoint)? {
            weights = Weights::open(checkpoint)?;
            (metadata, bert::tensors(checkpoint, &weights)?)
        } else {
            let architecture = Architecture::read(checkpoint)?;
            let mut metadata = architecture.metadata();
            metadata.extend(vocabulary::metadata(checkpoint, architecture.vocabulary_size())?);
            weights = Weights::open(checkpoint)?;
            (metadata, architecture.tensors(&weights)?)
        };
        if let Some(folder) = self.adapter {
            adapter::merge(folder, &mut tensors, architecture::tensor_name)?;
        }
        let mut hasher = Sha256::new();
        let mut hash_and_pass_on = |bytes: &[u8]| {
            hasher.update(bytes);
            out(bytes)
        };
        let task = format!("{task} {weight_type:?}");
        gguf::write(
            &mut hash_and_pass_on,
            (&metadata, &tensors),
            weight_type,
            (&task, checkpoint),
            self.progress,
        )?;
        let (hash, hash_path) = (files::hex(&hasher.finalize()), self.entry(weight_type, "sha256"));
        fs::write(&hash_path, &hash).map_err(Error::io("write", &hash_path))?;
        Ok(hash)
    }
}

/// A file that is removed when this is dropped, unless it has been renamed.
pub(crate) struct Temporary(pub(crate) PathBuf);

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Changes whenever an input does, so a checkpoint that is trained further is converted afresh.
fn entry_name<'a>(folders: impl Iterator<Item = &'a Path>) -> Result<String, Error> {
    let (mut key, mut label) = (Sha256::new(), String::new());
    for folder in folders {
        let folder = folder.canonicalize().map_err(Error::io("read", folder))?;
        key.update(format!("{CONVERTER_VERSION} {}", folder.display()));
        for name in files::names_in(&folder)?.iter().filter(|name| is_input(name)) {
            let path = folder.join(name);
            let file = fs::metadata(&path).map_err(Error::io("read", &path))?;
            let age = file.modified().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
            key.update(format!(" {name} {} {}", file.len(), age.unwrap_or_default().as_nanos()));
        }
        let mut parts = folder.iter().rev().filter_map(|part| part.to_str());
        let own = parts.clone().next().unwrap_or_default();
        label = parts.find_map(|part| part.strip_prefix("models--")).unwrap_or(own).into();
    }
    Ok(format!("{label}-{}", files::hex(&key.finalize()[..8])))
}
