//! Resolves a model reference to files on disk, and downloads them if need be.

use std::path::{Path, PathBuf};

use crate::convert::inputs::{self, ADAPTER_CONFIG, ADAPTER_WEIGHTS};
use crate::convert::{LoraAdapter, WeightType};
use crate::hub::{self, Hub};
use crate::{Error, Progress, files};

/// The GGUF types to prefer, best first, when a folder has several and the user names none.
const PREFERRED_TYPES: [&str; 3] = ["q8_0", "q4_k_m", "q4_0"];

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

/// Tells whether a folder's files are an adapter alone. A folder that also has the merged weights
/// is used as a whole model.
fn is_adapter(names: &[String]) -> bool {
    names.iter().any(|name| name == ADAPTER_CONFIG)
        && !names.iter().any(|name| inputs::is_weights(name))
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
    let in_folder = |folder: &Path| -> Result<ModelSource, Error> {
        let selection = select(&files::names_in(folder)?, type_name).map_err(refuse)?;
        Ok(match selection.is_gguf {
            true => ModelSource::Gguf(folder.join(&selection.files[0])),
            false => ModelSource::Safetensors {
                folder: folder.into(),
                weight_type: type_name.map(str::parse).transpose().map_err(refuse)?,
            },
        })
    };
    if Path::new(location).is_dir() {
        return in_folder(Path::new(location));
    }

    let (repository, revision) = location.split_once('@').unwrap_or((location, "main"));
    let is_repository = repository.split_once('/').is_some_and(|(owner, name)| {
        [owner, name, revision].into_iter().all(hub::is_name) && !name.ends_with(".gguf")
    });
    if !is_repository {
        return Err(refuse("there is no such file or folder, and it is not OWNER/NAME".into()));
    }
    let hub = Hub::from_environment()?;
    // The cached revision is used even if the repository has changed, so that runs repeat.
    let cached = hub.cached(repository, revision).and_then(|folder| in_folder(&folder).ok());
    // Another program may have fetched the weights and not the chat template.
    let is_partial = |source: &ModelSource| {
        let ModelSource::Safetensors { folder, .. } = source else { return false };
        ![inputs::TOKENIZER_CONFIG, ADAPTER_CONFIG].iter().any(|name| folder.join(name).exists())
    };
    let listing = match cached.filter(|source| !is_partial(source)) {
        // The file may be cached only because it was once asked for by its type.
        Some(ModelSource::Gguf(path)) if type_name.is_none() && !is_preferred_type(&path) => {
            let commit =
                path.parent().and_then(|folder| folder.file_name()?.to_str()).unwrap_or(revision);
            match hub.list(repository, commit) {
                Ok(listing) => listing,
                Err(error) => {
                    progress.note(&format!("{error}; using the cached {}", path.display()));
                    return Ok(ModelSource::Gguf(path));
                }
            }
        }
        Some(source) => return Ok(source),
        None => hub.list(repository, revision)?,
    };
    let names: Vec<String> = listing.files.iter().map(|file| file.path.clone()).collect();
    let selection = select(&names, type_name).map_err(refuse)?;
    in_folder(&hub.fetch(&listing, &selection.files, progress)?)
}

fn is_preferred_type(gguf: &Path) -> bool {
    gguf.file_name()
        .is_some_and(|name| name.to_string_lossy().to_lowercase().contains(PREFERRED_TYPES[0]))
}

/// The files of a folder or repository that make up one model.
#[derive(Debug, PartialEq)]
struct FileSelection {
    files: Vec<String>,
    is_gguf: bool,
}

/// Picks one whole model from the file `names`. It prefers GGUF files to safetensors.
fn select(names: &[String], type_name: Option<&str>) -> Result<FileSelection, String> {
    let ggufs: Vec<&String> =
        names.iter().filter(|name| name.ends_with(".gguf") && !name.contains("mmproj")).collect();
    let of_type = |type_name: &str| -> Vec<&String> {
        let ending = format!("{}.gguf", type_name.to_lowercase());
        let has_ending = |name: &&String| {
            let name = parse_shard(name)
                .map_or_else(|| name.to_string(), |(stem, _)| format!("{stem}.gguf"));
            let name = name.to_lowercase();
            name.strip_suffix(&ending).is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
        };
        ggufs.iter().copied().filter(has_ending).collect()
    };
    let chosen = match type_name {
        Some(type_name) => of_type(type_name),
        None => (PREFERRED_TYPES.into_iter().map(of_type).find(|found| !found.is_empty()))
            .unwrap_or_else(|| ggufs.clone()),
    };
    if is_one_model(&chosen) {
        return Ok(FileSelection { files: chosen.into_iter().cloned().collect(), is_gguf: true });
    }

    let files: Vec<String> = names.iter().filter(|name| inputs::is_input(name)).cloned().collect();
    let weights: Vec<&String> = files.iter().filter(|name| inputs::is_weights(name)).collect();
    // A mistaken type is refused before anything is downloaded.
    let check_type = || type_name.map(str::parse::<WeightType>).transpose();
    if is_adapter(&files) && files.iter().any(|name| name == ADAPTER_WEIGHTS) {
        return check_type().map(|_| FileSelection { files, is_gguf: false });
    } else if weights.is_empty() {
        return Err(match ggufs.as_slice() {
            [] => "it has no GGUF or safetensors weights".into(),
            _ => format!("add `:TYPE`, such as `:Q4_K_M`, to pick one whole model from {ggufs:?}"),
        });
    }
    if !is_one_model(&weights) {
        return Err(format!("its weights are not one whole set: {weights:?}"));
    }
    if let Some(missing) =
        inputs::REQUIRED.iter().find(|name| !files.iter().any(|file| file == *name))
    {
        return Err(format!("it has no {missing}"));
    }
    check_type().map(|_| FileSelection { files, is_gguf: false })
}

/// Returns the stem and the number of shards from a name such as
/// `model-00001-of-00003.safetensors`.
fn parse_shard(name: &str) -> Option<(&str, usize)> {
    let (name, _extension) = name.rsplit_once('.')?;
    let (start, count) = name.rsplit_once("-of-")?;
    let (stem, _index) = start.rsplit_once('-')?;
    Some((stem, count.parse().ok()?))
}

/// Lists all the GGUF files of a model, given its first.
pub(crate) fn shards(first: &Path) -> Result<Vec<PathBuf>, Error> {
    let Some(set) = first.file_name().and_then(|name| parse_shard(name.to_str()?)) else {
        return Ok(vec![first.into()]);
    };
    let folder =
        first.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let names = files::names_in(folder)?.into_iter();
    let shards = names.filter(|name| name.ends_with(".gguf") && parse_shard(name) == Some(set));
    Ok(shards.map(|name| folder.join(name)).collect())
}

/// Tells whether `names` is a single file, or every shard of one model.
fn is_one_model(names: &[&String]) -> bool {
    names.first().is_some_and(|first| match parse_shard(first) {
        Some(set @ (_, count)) => {
            names.len() == count && names.iter().all(|name| parse_shard(name) == Some(set))
        }
        None => names.len() == 1,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_in_shards_is_all_of_them() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf", "n-00001-of-00002.gguf"];
        let paths = names.map(|name| folder.path().join(name));
        paths.iter().for_each(|path| std::fs::write(path, "").unwrap());
        assert_eq!(shards(&paths[0]).unwrap(), paths[..2]);
        assert_eq!(shards("m.gguf".as_ref()).unwrap(), [PathBuf::from("m.gguf")]);
    }

    fn selected(names: &str, type_name: Option<&str>) -> Result<String, String> {
        let names: Vec<String> = names.split(' ').map(String::from).collect();
        select(&names, type_name).map(|selection| selection.files.join(" "))
    }

    #[test]
    fn one_whole_gguf_is_picked_by_its_type() {
        let names = "m-BF16.gguf m-F16-00001-of-00002.gguf m-F16-00002-of-00002.gguf m-Q8_0.gguf";
        assert_eq!(selected(names, None).unwrap(), "m-Q8_0.gguf");
        assert_eq!(selected(names, Some("bf16")).unwrap(), "m-BF16.gguf");
        assert_eq!(selected(names, Some("F16")).unwrap().split(' ').count(), 2);
        assert!(selected(names, Some("Q2_K")).unwrap_err().contains("m-Q8_0.gguf"));
        assert_eq!(selected("README.md tuned.gguf", None).unwrap(), "tuned.gguf");
    }

    #[test]
    fn a_safetensors_model_must_be_whole() {
        let whole = "config.json model.safetensors tokenizer.json";
        assert_eq!(selected(&format!("README.md {whole} x.bin"), None).unwrap(), whole);
        assert!(selected(whole, Some("Q3")).unwrap_err().contains("Q8_0"));
        let half = "config.json model-00001-of-00002.safetensors tokenizer.json";
        assert!(selected(half, None).unwrap_err().contains("not one whole set"));
        let no_tokenizer = "config.json model.safetensors";
        assert_eq!(selected(no_tokenizer, None).unwrap_err(), "it has no tokenizer.json");
    }
}
