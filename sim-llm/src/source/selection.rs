//! Picks the files of one whole model from those of a folder or a repository.

use std::path::{Path, PathBuf};

use crate::convert::WeightType;
use crate::convert::inputs::{self, ADAPTER_CONFIG, ADAPTER_WEIGHTS};
use crate::{Error, files};

/// The GGUF types to prefer, best first, when a folder has several and the user names none.
const PREFERRED_TYPES: [&str; 3] = ["q8_0", "q4_k_m", "q4_0"];
/// The marks in the names of GGUF files that only go with a model: vision projectors, importance
/// matrices and drafters. llama.cpp's `common/download.cpp` has the same.
const SIDE_FILE_MARKS: [&str; 6] = ["mmproj", "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"];

/// The files of a folder or repository that make up one model.
#[derive(Debug, PartialEq)]
pub(super) struct FileSelection {
    pub(super) files: Vec<String>,
    pub(super) is_gguf: bool,
}

/// Tells whether a folder's files are an adapter alone. A folder that also has the merged weights
/// is used as a whole model.
pub(super) fn is_adapter(names: &[String]) -> bool {
    names.iter().any(|name| name == ADAPTER_CONFIG)
        && !names.iter().any(|name| inputs::is_weights(name))
}

pub(super) fn is_preferred_type(gguf: &str) -> bool {
    has_type(gguf, PREFERRED_TYPES[0])
}

/// Tells whether a GGUF file's name, or else its subfolder's, ends with this type.
fn has_type(path: &str, type_name: &str) -> bool {
    let path = path.to_lowercase();
    let stem = parse_shard(&path).map_or(path.trim_end_matches(".gguf"), |(stem, _)| stem);
    let ends_with_type = |name: &str| {
        let rest = name.strip_suffix(&type_name.to_lowercase());
        rest.is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
    };
    stem.split('/').any(ends_with_type)
}

/// Lists the GGUF files that hold a model.
fn model_ggufs(paths: &[String], has_checkpoint: bool) -> Vec<&String> {
    let without = |marks: &[&str]| -> Vec<&String> {
        let is_side_file = |name: &str| marks.iter().any(|mark| name.contains(mark));
        let is_model = |path: &&String| {
            path.ends_with(".gguf") && !path.rsplit('/').next().is_some_and(is_side_file)
        };
        paths.iter().filter(is_model).collect()
    };
    // If no other model is there, a mark is part of the model's own name.
    Some(without(&SIDE_FILE_MARKS))
        .filter(|models| has_checkpoint || !models.is_empty())
        .unwrap_or(without(&["mmproj"]))
}

/// Picks one whole model from the files' `paths`. It prefers GGUF files to safetensors, and either
/// to GGUF files in a subfolder.
pub(super) fn select(paths: &[String], type_name: Option<&str>) -> Result<FileSelection, String> {
    let checkpoint = select_checkpoint(paths, type_name);
    let ggufs = model_ggufs(paths, checkpoint.is_some());
    let is_at_top = |path: &&String| !path.contains('/');
    let has_checkpoint = matches!(checkpoint, Some(Ok(_)));
    let usable: Vec<_> =
        ggufs.iter().copied().filter(|path| !has_checkpoint || is_at_top(path)).collect();
    let of_type = |type_name: &str| -> Vec<&String> {
        usable.iter().copied().filter(|path| has_type(path, type_name)).collect()
    };
    let mut chosen = match type_name {
        Some(type_name) => of_type(type_name),
        None => (PREFERRED_TYPES.into_iter().map(of_type).find(|found| !found.is_empty()))
            .unwrap_or_else(|| usable.clone()),
    };
    if chosen.iter().any(is_at_top) {
        chosen.retain(is_at_top);
    }
    if is_one_model(&chosen) {
        return Ok(FileSelection { files: chosen.into_iter().cloned().collect(), is_gguf: true });
    }
    checkpoint.unwrap_or_else(|| {
        let is_first = |path: &&&String| parse_shard(path).is_none() || path.contains("-00001-of-");
        Err(match ggufs.iter().filter(is_first).collect::<Vec<_>>().as_slice() {
            [] => "it has no GGUF or safetensors weights".into(),
            models => {
                format!("add `:TYPE`, such as `:Q4_K_M`, to pick one whole model from {models:?}")
            }
        })
    })
}

/// Picks a safetensors model or an adapter, or returns `None` if there are no such weights.
fn select_checkpoint(
    paths: &[String],
    type_name: Option<&str>,
) -> Option<Result<FileSelection, String>> {
    let is_input = |path: &&String| !path.contains('/') && inputs::is_input(path);
    let files: Vec<String> = paths.iter().filter(is_input).cloned().collect();
    let has = |name: &str| files.iter().any(|file| file == name);
    let weights: Vec<&String> = files.iter().filter(|name| inputs::is_weights(name)).collect();
    if !(is_adapter(&files) && has(ADAPTER_WEIGHTS)) {
        if weights.is_empty() {
            return None;
        } else if !is_one_model(&weights) {
            return Some(Err(format!("its weights are not one whole set: {weights:?}")));
        } else if let Some(missing) = inputs::REQUIRED.iter().find(|name| !has(name)) {
            return Some(Err(format!("it has no {missing}")));
        }
    }
    // A mistaken type is refused before anything is downloaded.
    let weight_type = type_name.map(str::parse::<WeightType>).transpose();
    Some(weight_type.map(|_| FileSelection { files, is_gguf: false }))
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
    fn side_files_and_subfolders_do_not_confuse_the_choice() {
        let shards = "Q8_0/m-00001-of-00002.gguf Q8_0/m-00002-of-00002.gguf";
        let sides = "imatrix.gguf mmproj-F16.gguf mtp-m-Q8_0.gguf eagle3-m-Q4_0.gguf";
        let names = format!("{sides} {shards} m-Q4_0.gguf old/m-Q4_0.gguf");
        assert_eq!(selected(&names, None).unwrap(), shards);
        assert_eq!(selected(&names, Some("Q4_0")).unwrap(), "m-Q4_0.gguf");
        assert!(!selected(&names, Some("F16")).unwrap_err().contains("mmproj"));
        assert_eq!(selected(&format!("{sides} m.gguf"), None).unwrap(), "m.gguf");
        assert_eq!(selected("m-imatrix-Q4_0.gguf", None).unwrap(), "m-imatrix-Q4_0.gguf");
        let both = "config.json gguf/m-Q4_K_M.gguf imatrix.gguf model.safetensors tokenizer.json";
        assert!(selected(both, None).unwrap().contains("safetensors"));
        assert_eq!(selected(both, Some("Q4_K_M")).unwrap(), "gguf/m-Q4_K_M.gguf");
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
