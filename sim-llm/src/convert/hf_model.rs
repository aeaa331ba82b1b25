//! Converts a Hugging Face model and caches the result. A cached file is named for its inputs, and
//! is checked against its recorded hash each time that it is used.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use sha2::{Digest, Sha256};

use super::architecture::{self, Architecture};
use super::inputs::is_input;
use super::tensors::SafetensorsFiles;
use super::weight_type::WeightType;
use super::{adapter, bert, gguf, vocabulary};
use crate::{EarlierModel, Error, Progress, files};

/// This version is part of each cached file's name. Raise it when the converter's output changes.
/// Stored runs identify their model by that output's hash, so they would need a migration too.
const CONVERTER_VERSION: u32 = 1;

/// A Hugging Face model on disk, with any LoRA adapter that is to be merged into it.
pub(crate) struct HfModel<'a> {
    folder: &'a Path,
    adapter: Option<&'a Path>,
    cache: PathBuf,
    /// The start of the names of this model's files in the cache.
    name: String,
    progress: &'a dyn Progress,
}

impl<'a> HfModel<'a> {
    pub(crate) fn new(
        folder: &'a Path,
        adapter: Option<&'a Path>,
        progress: &'a dyn Progress,
    ) -> Result<Self, Error> {
        let cache = files::cache_folder()?.join("models");
        let name = cache_name(adapter.into_iter().chain([folder]))?;
        Ok(Self { folder, adapter, cache, name, progress })
    }

    /// Returns the folder that errors should name.
    pub(crate) fn origin(&self) -> &Path {
        self.adapter.unwrap_or(self.folder)
    }

    /// Returns the path of a file in the cache that belongs to one type of these weights.
    pub(crate) fn cache_path(&self, weight_type: WeightType, extension: &str) -> PathBuf {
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
        let weights = SafetensorsFiles::open(self.folder)?;
        Ok(weights.views()?.iter().map(|(_, view)| view.shape().iter().product::<usize>()).sum())
    }

    /// Returns the path and SHA-256 of the GGUF file of this type, and converts it if need be.
    pub(crate) fn cached_gguf(&self, weight_type: WeightType) -> Result<(PathBuf, String), Error> {
        let path = self.cache_path(weight_type, "gguf");
        let verified_hash = || {
            let recorded = self.recorded_hash(weight_type)?;
            files::hash(Sha256::new(), &path).ok().filter(|hash| *hash == recorded)
        };
        if let Some(hash) = verified_hash() {
            return Ok((path, hash));
        }
        let _lock = self.lock()?;
        // Another process may have made it while this one waited for the lock.
        if let Some(hash) = verified_hash() {
            return Ok((path, hash));
        }
        if path.exists() {
            tracing::warn!("{} is damaged, so it will be converted again", path.display());
        }
        let (partial, hash) = self.write_temporary(weight_type, "Converting to")?;
        File::open(&partial.path)
            .and_then(|file| file.sync_all())
            .map_err(Error::io("write", &partial.path))?;
        fs::rename(&partial.path, &path).map_err(Error::io("create", &path))?;
        Ok((path, hash))
    }

    /// Finds the type whose conversion reproduces one of the `earlier` models, which are tried in
    /// order. It caches any hashes that it must compute, but not their files.
    pub(crate) fn type_matching(
        &self,
        earlier: &[EarlierModel],
    ) -> Result<Option<WeightType>, Error> {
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
        let recorded = fs::read_to_string(self.cache_path(weight_type, "sha256")).ok();
        recorded.filter(|hash| hash.len() == 2 * Sha256::output_size())
    }

    /// Writes a temporary GGUF file, and returns it with its hash. The caller must hold the
    /// [`lock`](Self::lock).
    pub(crate) fn write_temporary(
        &self,
        weight_type: WeightType,
        task: &str,
    ) -> Result<(TemporaryFile, String), Error> {
        let partial = TemporaryFile { path: self.cache_path(weight_type, "partial") };
        let write_error = || Error::io("write", &partial.path);
        let mut out =
            BufWriter::with_capacity(1 << 20, File::create(&partial.path).map_err(write_error())?);
        let hash =
            self.convert(weight_type, task, |bytes| out.write_all(bytes).map_err(write_error()))?;
        out.flush().map_err(write_error())?;
        Ok((partial, hash))
    }

    /// Passes the bytes of a GGUF file to `out`, and records and returns their hash.
    fn convert(
        &self,
        weight_type: WeightType,
        task: &str,
        mut out: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<String, Error> {
        let folder = self.folder;
        let weights;
        let (metadata, mut tensors) = if let Some(metadata) = bert::metadata(folder)? {
            weights = SafetensorsFiles::open(folder)?;
            (metadata, bert::tensors(folder, &weights)?)
        } else {
            let architecture = Architecture::read(folder)?;
            let mut metadata = architecture.metadata();
            metadata.extend(vocabulary::metadata(folder, architecture.vocabulary_size())?);
            weights = SafetensorsFiles::open(folder)?;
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
            &metadata,
            &tensors,
            weight_type,
            &task,
            folder,
            self.progress,
        )?;
        let hash = files::hex(&hasher.finalize());
        let hash_path = self.cache_path(weight_type, "sha256");
        fs::write(&hash_path, &hash).map_err(Error::io("write", &hash_path))?;
        Ok(hash)
    }
}

/// A file that is removed when this is dropped, unless it has been renamed.
pub(crate) struct TemporaryFile {
    pub(crate) path: PathBuf,
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Builds a name that changes whenever an input does, so that a model that is trained further is
/// converted again.
fn cache_name<'a>(folders: impl Iterator<Item = &'a Path>) -> Result<String, Error> {
    let mut key = Sha256::new();
    let mut label = String::new();
    for folder in folders {
        let folder = folder.canonicalize().map_err(Error::io("read", folder))?;
        key.update(format!("{CONVERTER_VERSION} {}", folder.display()));
        for name in files::names_in(&folder)?.iter().filter(|name| is_input(name)) {
            let path = folder.join(name);
            let file = fs::metadata(&path).map_err(Error::io("read", &path))?;
            let modified =
                file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            key.update(format!(
                " {name} {} {}",
                file.len(),
                modified.unwrap_or_default().as_nanos()
            ));
        }
        let mut parts = folder.iter().rev().filter_map(|part| part.to_str());
        let folder_name = parts.clone().next().unwrap_or_default();
        label = parts.find_map(|part| part.strip_prefix("models--")).unwrap_or(folder_name).into();
    }
    Ok(format!("{label}-{}", files::hex(&key.finalize()[..8])))
}
