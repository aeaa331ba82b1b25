//! From what the user typed to files on disk.

use std::path::{Path, PathBuf};

use crate::convert::adapter::{self, Adapter};
use crate::convert::{self, WeightType};
use crate::hub::{self, Hub};
use crate::{Error, Progress, files};

/// GGUF flavours to prefer, best first, when a folder has several and the user names none.
const PREFERRED: [&str; 3] = ["q8_0", "q4_k_m", "q4_0"];

#[derive(Debug, PartialEq)]
pub(crate) enum Source {
    Gguf(PathBuf),
    /// A folder, with the type that the user named for it, if any.
    Checkpoint(PathBuf, Option<WeightType>),
    /// An adapter's folder, and then its base's.
    Adapted([PathBuf; 2], Option<WeightType>),
}

/// `reference` is `FILE`, `FOLDER[:TYPE]` or `OWNER/NAME[@REVISION][:TYPE]`.
pub(crate) fn locate(reference: &str, progress: &dyn Progress) -> Result<Source, Error> {
    let (folder, weight_type) = match find(reference, progress)? {
        Source::Checkpoint(folder, weight_type) if is_adapter(&files::names_in(&folder)?) => {
            (folder, weight_type)
        }
        whole => return Ok(whole),
    };
    let base = Adapter::read(&folder)?.base;
    let refuse = |problem: &str| Error::Reference {
        reference: reference.into(),
        problem: format!("its {} names the base model `{base}`, and {problem}", adapter::CONFIG),
    };
    match find(&base, progress) {
        Ok(Source::Checkpoint(base, _)) if !is_adapter(&files::names_in(&base)?) => {
            Ok(Source::Adapted([folder, base], weight_type))
        }
        Ok(_) => Err(refuse("that must have safetensors weights of its own")),
        Err(Error::Reference { problem, .. }) => Err(refuse(&problem)),
        Err(other) => Err(other),
    }
}

/// Whether `reference` is a folder on this machine that holds a LoRA adapter.
pub fn is_local_adapter(reference: &str) -> bool {
    let folders = [Some(reference), reference.rsplit_once(':').map(|it| it.0)];
    folders.into_iter().flatten().any(|it| Path::new(it).join(adapter::CONFIG).is_file())
}

/// A folder that has the merged weights too is used as it is.
fn is_adapter(names: &[String]) -> bool {
    names.iter().any(|name| name == adapter::CONFIG)
        && !names.iter().any(|name| convert::is_weights(name))
}

fn find(reference: &str, progress: &dyn Progress) -> Result<Source, Error> {
    let refuse = |problem: String| Error::Reference { reference: reference.into(), problem };
    if crate::server::is_server(reference) {
        return Err(refuse(
            "give a GGUF file, a folder or a Hugging Face repository, not a URL".into(),
        ));
    }
    if Path::new(reference).is_file() {
        return Ok(Source::Gguf(reference.into()));
    }
    let (place, flavour) = match reference.rsplit_once(':') {
        Some((place, flavour)) if hub::is_name(flavour) && !Path::new(reference).exists() => {
            (place, Some(flavour))
        }
        _ => (reference, None),
    };
    let in_folder = |folder: &Path| -> Result<Source, Error> {
        let selection = select(&files::names_in(folder)?, flavour).map_err(refuse)?;
        Ok(match selection.is_gguf {
            true => Source::Gguf(folder.join(&selection.files[0])),
            false => Source::Checkpoint(
                folder.into(),
                flavour.map(str::parse).transpose().map_err(refuse)?,
            ),
        })
    };
    if Path::new(place).is_dir() {
        return in_folder(Path::new(place));
    }

    let (repository, revision) = place.split_once('@').unwrap_or((place, "main"));
    let is_repository = repository.split_once('/').is_some_and(|(owner, name)| {
        [owner, name, revision].into_iter().all(hub::is_name) && !name.ends_with(".gguf")
    });
    if !is_repository {
        return Err(refuse("there is no such file or folder, and it is not OWNER/NAME".into()));
    }
    let hub = Hub::from_environment()?;
    // The cached revision is kept even if the repository has moved on, so that runs repeat.
    let cached = hub.cached(repository, revision).and_then(|at| in_folder(&at).ok());
    // Another program may have fetched the weights and not the chat template.
    let is_partial = |source: &Source| matches!(source, Source::Checkpoint(folder, _) if ![convert::TOKENIZER_CONFIG, adapter::CONFIG].iter().any(|name| folder.join(name).exists()));
    let listing = match cached.filter(|source| !is_partial(source)) {
        // It may be here only because it was once asked for by its type.
        Some(Source::Gguf(path)) if flavour.is_none() && !is_first_choice(&path) => {
            let commit = path.parent().and_then(|it| it.file_name()?.to_str()).unwrap_or(revision);
            match hub.list(repository, commit) {
                Ok(listing) => listing,
                Err(error) => {
                    progress.note(&format!("{error}; using the cached {}", path.display()));
                    return Ok(Source::Gguf(path));
                }
            }
        }
        Some(source) => return Ok(source),
        None => hub.list(repository, revision)?,
    };
    let names: Vec<String> = listing.files.iter().map(|file| file.path.clone()).collect();
    let selection = select(&names, flavour).map_err(refuse)?;
    in_folder(&hub.fetch(&listing, &selection.files, progress)?)
}

fn is_first_choice(gguf: &Path) -> bool {
    gguf.file_name().is_some_and(|it| it.to_string_lossy().to_lowercase().contains(PREFERRED[0]))
}

#[derive(Debug, PartialEq)]
struct Selection {
    files: Vec<String>,
    is_gguf: bool,
}

fn select(names: &[String], flavour: Option<&str>) -> Result<Selection, String> {
    let ggufs: Vec<&String> =
        names.iter().filter(|name| name.ends_with(".gguf") && !name.contains("mmproj")).collect();
    let with = |flavour: &str| -> Vec<&String> {
        let ending = format!("{}.gguf", flavour.to_lowercase());
        let has_ending = |name: &&String| {
            let name =
                shard(name).map_or_else(|| name.to_string(), |(stem, _)| format!("{stem}.gguf"));
            let name = name.to_lowercase();
            name.strip_suffix(&ending).is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
        };
        ggufs.iter().copied().filter(has_ending).collect()
    };
    let chosen = match flavour {
        Some(flavour) => with(flavour),
        None => (PREFERRED.into_iter().map(with).find(|found| !found.is_empty()))
            .unwrap_or_else(|| ggufs.clone()),
    };
    if is_one_model(&chosen) {
        return Ok(Selection { files: chosen.into_iter().cloned().collect(), is_gguf: true });
    }

    let files: Vec<String> = names.iter().filter(|name| convert::is_input(name)).cloned().collect();
    let weights: Vec<&String> = files.iter().filter(|name| convert::is_weights(name)).collect();
    // A mistaken type is refused before anything is downloaded.
    let check_type = || flavour.map(str::parse::<WeightType>).transpose();
    if is_adapter(&files) && files.iter().any(|name| name == adapter::WEIGHTS) {
        return check_type().map(|_| Selection { files, is_gguf: false });
    } else if weights.is_empty() {
        return Err(match ggufs.as_slice() {
            [] => "it has no GGUF or safetensors weights".into(),
            _ => format!("add `:TYPE`, such as `:Q4_K_M`, to pick one whole model from {ggufs:?}"),
        });
    }
    if !is_one_model(&weights) {
        return Err(format!("its weights are not one whole set: {weights:?}"));
    }
    if let Some(missing) = convert::REQUIRED.iter().find(|name| !files.iter().any(|f| f == *name)) {
        return Err(format!("it has no {missing}"));
    }
    check_type().map(|_| Selection { files, is_gguf: false })
}

/// The stem and the number of parts of a name such as `model-00001-of-00003.safetensors`.
fn shard(name: &str) -> Option<(&str, usize)> {
    let (start, count) = name.rsplit_once('.')?.0.rsplit_once("-of-")?;
    Some((start.rsplit_once('-')?.0, count.parse().ok()?))
}

/// The files of the model whose first file this is.
pub(crate) fn shards(first: &Path) -> Result<Vec<PathBuf>, Error> {
    let Some(set) = first.file_name().and_then(|name| shard(name.to_str()?)) else {
        return Ok(vec![first.into()]);
    };
    let folder = first.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let names = files::names_in(folder)?.into_iter();
    let own = names.filter(|name| name.ends_with(".gguf") && shard(name) == Some(set));
    Ok(own.map(|name| folder.join(name)).collect())
}

fn is_one_model(names: &[&String]) -> bool {
    names.first().is_some_and(|first| match shard(first) {
        Some(set) => names.len() == set.1 && names.iter().all(|name| shard(name) == Some(set)),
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

    fn selected(names: &str, flavour: Option<&str>) -> Result<String, String> {
        let names: Vec<String> = names.split(' ').map(String::from).collect();
        select(&names, flavour).map(|selection| selection.files.join(" "))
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
    fn a_checkpoint_must_be_whole() {
        let whole = "config.json model.safetensors tokenizer.json";
        assert_eq!(selected(&format!("README.md {whole} x.bin"), None).unwrap(), whole);
        assert!(selected(whole, Some("Q3")).unwrap_err().contains("Q8_0"));
        let half = "config.json model-00001-of-00002.safetensors tokenizer.json";
        assert!(selected(half, None).unwrap_err().contains("not one whole set"));
        let mute = "config.json model.safetensors";
        assert_eq!(selected(mute, None).unwrap_err(), "it has no tokenizer.json");
    }
}
