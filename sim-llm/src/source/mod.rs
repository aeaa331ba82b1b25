//! Resolves a model reference to files on disk, and downloads them if need be.

mod selection;

use std::path::{Path, PathBuf};

pub(crate) use self::selection::shards;
use self::selection::{is_adapter, is_preferred_type, select};
use crate::convert::inputs::{self, ADAPTER_CONFIG};
use crate::convert::{self, LoraAdapter, WeightType};
use crate::hub::{self, HubRepository};
use crate::{Error, Progress, files};

/// The number of levels of subfolders in which GGUF files are looked for.
const SUBFOLDER_DEPTH: usize = 2;

/// The files of a local model. A `weight_type` is the one that the user named, if any.
#[derive(Debug, PartialEq)]
pub(crate) enum ModelSource {
    Gguf(PathBuf),
    /// A folder with a Hugging Face model, which must be converted.
    Safetensors {
        folder: PathBuf,
        weight_type: Option<WeightType>,
    },
    /// A folder with a LoRA adapter, and the folder of its base model.
    WithAdapter {
        adapter: PathBuf,
        base: PathBuf,
        weight_type: Option<WeightType>,
    },
}

/// Finds a model's files, and those of its base model if it is an adapter. `reference` is `FILE`,
/// `FOLDER[:TYPE]` or `OWNER/NAME[@REVISION][:TYPE]`.
pub(crate) fn locate(reference: &str, progress: &dyn Progress) -> Result<ModelSource, Error> {
    let (folder, weight_type) = match find(reference, progress)? {
        ModelSource::Safetensors { folder, weight_type }
            if is_adapter(&files::names_in(&folder)?) =>
        {
            (folder, weight_type)
        }
        whole => return Ok(whole),
    };
    let base = LoraAdapter::read(&folder)?.base;
    let refuse = |problem: &str| Error::Reference {
        reference: reference.into(),
        problem: format!("its {ADAPTER_CONFIG} names the base model `{base}`, and {problem}"),
    };
    match find(&base, progress) {
        Ok(ModelSource::Safetensors { folder: base, .. })
            if !is_adapter(&files::names_in(&base)?) =>
        {
            Ok(ModelSource::WithAdapter { adapter: folder, base, weight_type })
        }
        Ok(_) => Err(refuse("that must have safetensors weights of its own")),
        Err(Error::Reference { problem, .. }) => Err(refuse(&problem)),
        Err(other) => Err(other),
    }
}

/// Finds the files that `reference` itself names, on this machine or on the hub.
fn find(reference: &str, progress: &dyn Progress) -> Result<ModelSource, Error> {
    let refuse = |problem: String| Error::Reference { reference: reference.into(), problem };
    if crate::server::is_server(reference) {
        return Err(refuse(
            "give a GGUF file, a folder or a Hugging Face repository, not a URL".into(),
        ));
    }
    if Path::new(reference).is_file() {
        return Ok(ModelSource::Gguf(reference.into()));
    }
    let (location, type_name) = match reference.rsplit_once(':') {
        Some((location, type_name))
            if hub::is_name(type_name) && !Path::new(reference).exists() =>
        {
            (location, Some(type_name))
        }
        _ => (reference, None),
    };
    let is_local = Path::new(location).is_dir();
    // A user's own folder may hold unrelated models further down, unless a type picks one.
    let depth = if is_local && type_name.is_none() { 0 } else { SUBFOLDER_DEPTH };
    let in_folder = |folder: &Path| -> Result<ModelSource, Error> {
        let selection = select(&checked_paths(folder, depth)?, type_name).map_err(refuse)?;
        Ok(match selection.is_gguf {
            true => ModelSource::Gguf(folder.join(&selection.files[0])),
            false => ModelSource::Safetensors {
                folder: folder.into(),
                weight_type: type_name.map(str::parse).transpose().map_err(refuse)?,
            },
        })
    };
    if is_local {
        return in_folder(Path::new(location));
    }

    let (repository, revision) = location.split_once('@').unwrap_or((location, "main"));
    let is_repository = repository.split_once('/').is_some_and(|(owner, name)| {
        [owner, name, revision].into_iter().all(hub::is_name) && !name.ends_with(".gguf")
    });
    if !is_repository {
        return Err(refuse("there is no such file or folder, and it is not OWNER/NAME".into()));
    }
    let hub = HubRepository::open(repository, progress)?;
    // The cached revision is used even if the repository has changed, so that runs repeat.
    let cached = hub.cached(revision).and_then(|folder| Some((in_folder(&folder).ok()?, folder)));
    // Another program may have fetched the weights and not the chat template.
    let is_partial = |source: &ModelSource| {
        let ModelSource::Safetensors { folder, .. } = source else { return false };
        ![inputs::TOKENIZER_CONFIG, ADAPTER_CONFIG].iter().any(|name| folder.join(name).exists())
    };
    let listing = match cached.filter(|(source, _)| !is_partial(source)) {
        // The file may be cached only because it was once asked for by its type.
        Some((ModelSource::Gguf(path), folder))
            if type_name.is_none() && !is_preferred_type(&path.to_string_lossy()) =>
        {
            match hub.list(folder.file_name().and_then(|name| name.to_str()).unwrap_or(revision)) {
                Ok(listing) => listing,
                Err(Error::Cancelled) => return Err(Error::Cancelled),
                Err(error) => {
                    progress.note(&format!("{error}; using the cached {}", path.display()));
                    return Ok(ModelSource::Gguf(path));
                }
            }
        }
        Some((source, _)) => return Ok(source),
        None => hub.list(revision)?,
    };
    let paths = listing.files.iter().map(|file| file.path.clone());
    let paths: Vec<_> = paths.filter(|path| path.matches('/').count() <= depth).collect();
    let selection = select(&paths, type_name).map_err(refuse)?;
    let (weights, others): (Vec<_>, Vec<_>) =
        selection.files.into_iter().partition(|name| inputs::is_weights(name));
    let folder = hub.fetch(&listing, &others)?;
    if !weights.is_empty() {
        convert::check(&folder).map_err(|error| match error {
            Error::Unsupported { problem, .. } => refuse(format!(
                "it cannot be converted: {problem}. Name a repository that has it as GGUF, from \
                 https://huggingface.co/models?library=gguf&other=base_model:quantized:{repository} \
                 or make one with llama.cpp's convert_hf_to_gguf.py"
            )),
            other => other,
        })?;
        hub.fetch(&listing, &weights)?;
    }
    hub.pin(&listing)?;
    in_folder(&folder)
}

/// Lists the files of a folder and of its subfolders, less any download that is still unchecked.
fn checked_paths(folder: &Path, depth: usize) -> Result<Vec<String>, Error> {
    let mut paths = files::paths_in(folder, depth)?;
    paths.retain(|path| !hub::unchecked_marker(&folder.join(path)).exists());
    Ok(paths)
}
