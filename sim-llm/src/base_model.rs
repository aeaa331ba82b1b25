//! Finds the model that a tuned checkpoint was trained from, in the files beside its weights.

use std::path::Path;

use yaml_rust2::{Yaml, YamlLoader};

use crate::convert::inputs::ADAPTER_CONFIG;
use crate::{Error, files};

const MODEL_CARD: &str = "README.md";
/// The tag that the trainers of transformers and TRL put in the cards that they write.
const TRAINER_TAG: &str = "generated_from_trainer";

/// Returns the base model that a checkpoint's folder records: that of the adapter which was merged
/// into it, or else that of the card which its trainer wrote.
///
/// No other card counts. A published chat model's names the model from before its chat training, and
/// a quantized model's names the same model.
///
/// A damaged record is an error, since calibrating without the base would cancel the tuning.
pub fn recorded_base(reference: &str) -> Result<Option<String>, Error> {
    let Some(folder) = folder_of(reference) else { return Ok(None) };
    let base = match base_of_adapter(&folder.join(ADAPTER_CONFIG))? {
        None => base_in_card(&folder.join(MODEL_CARD))?,
        found => found,
    };
    Ok(base.filter(|base| !base.is_empty() && !crate::is_server(base)))
}

/// Returns whether the card in a checkpoint's or an adapter's folder says that SFT made it.
pub(crate) fn has_sft_tag(reference: &str) -> bool {
    let header =
        folder_of(reference).map(|folder| header_with_tag(&folder.join(MODEL_CARD), "sft"));
    matches!(header, Some(Ok(Some(_))))
}

/// Returns the folder that a model reference names, with or without a type of weights after it.
fn folder_of(reference: &str) -> Option<&Path> {
    let folders = [Some(reference), reference.rsplit_once(':').map(|(folder, _)| folder)];
    folders.into_iter().flatten().map(Path::new).find(|path| path.is_dir())
}

fn base_of_adapter(path: &Path) -> Result<Option<String>, Error> {
    if !path.is_file() {
        return Ok(None);
    }
    let config: serde_json::Value = files::read_json(path)?;
    Ok(config["base_model_name_or_path"].as_str().map(String::from))
}

fn base_in_card(path: &Path) -> Result<Option<String>, Error> {
    let header = header_with_tag(path, TRAINER_TAG)?;
    Ok(header.and_then(|header| match values(&header, "base_model") {
        [Yaml::String(base)] => Some(base.clone()),
        _ => None,
    }))
}

/// Returns the YAML header of a model card, if there is one and it has this tag.
fn header_with_tag(path: &Path, tag: &str) -> Result<Option<Yaml>, Error> {
    if !path.is_file() {
        return Ok(None);
    }
    let card = files::read_text(path)?;
    let header = card.trim_start().strip_prefix("---").and_then(|rest| rest.split("\n---").next());
    let Some(header) = header.filter(|header| header.contains(tag)) else { return Ok(None) };
    let documents =
        YamlLoader::load_from_str(header).map_err(|error| Error::damaged(path, error))?;
    let has_tag =
        |header: &Yaml| values(header, "tags").iter().any(|own| own.as_str() == Some(tag));
    Ok(documents.into_iter().find(has_tag))
}

/// Returns what a header has under `key`, which may be one value or a list.
fn values<'a>(header: &'a Yaml, key: &'a str) -> &'a [Yaml] {
    match &header[key] {
        Yaml::Array(values) => values,
        value => std::slice::from_ref(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_merged_adapter_or_a_trainers_card_names_a_base() {
        let folder = tempfile::tempdir().unwrap();
        let base = |name: &str, text: &str| {
            std::fs::write(folder.path().join(name), text).unwrap();
            recorded_base(&format!("{}:F16", folder.path().display())).unwrap()
        };
        assert_eq!(base(MODEL_CARD, "---\nbase_model: a/b\ntags:\n- chat\n---\n"), None);
        let tuned = "---\r\nbase_model: a/b\r\ntags:\r\n- generated_from_trainer\r\n---\r\n";
        assert_eq!(base(MODEL_CARD, tuned).unwrap(), "a/b");
        for header in [
            "base_model:\n- a/b\ntags: [sft, generated_from_trainer]",
            "base_model: 'a/b' # tuned\ntags:\n  - \"generated_from_trainer\"",
        ] {
            let card = format!("\u{feff}\n--- \n{header}\n---\n# A card: [with text");
            assert_eq!(base(MODEL_CARD, &card).unwrap(), "a/b");
            assert_eq!(has_sft_tag(folder.path().to_str().unwrap()), header.contains("sft"));
        }
        let merge = "---\nbase_model: [a/b, e/f]\ntags: [generated_from_trainer]\n---\n";
        assert_eq!(base(MODEL_CARD, merge), None);
        assert_eq!(base(ADAPTER_CONFIG, r#"{"base_model_name_or_path": "c/d"}"#).unwrap(), "c/d");
        assert_eq!(base(ADAPTER_CONFIG, r#"{"base_model_name_or_path": "http://e"}"#), None);
    }

    #[test]
    fn a_damaged_record_of_the_base_is_an_error_that_names_its_file() {
        for (name, text) in [
            (ADAPTER_CONFIG, r#"{"base_model_name_or_path": "c/d",}"#),
            (MODEL_CARD, "---\nbase_model: a/b\ntags: [generated_from_trainer\n---\n"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join(name), text).unwrap();
            let error = recorded_base(folder.path().to_str().unwrap()).unwrap_err();
            assert!(error.to_string().contains(name), "{error}");
        }
    }
}
