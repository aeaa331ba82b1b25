//! Finds the model that a tuned checkpoint was trained from, in the files beside its weights.

use std::path::Path;

use yaml_rust2::{Yaml, YamlLoader};

use crate::convert::inputs::ADAPTER_CONFIG;

const MODEL_CARD: &str = "README.md";
/// The tag that the trainers of transformers and TRL put in the cards that they write.
const TRAINER_TAG: &str = "generated_from_trainer";

/// Returns the base model that a checkpoint's folder records: that of the adapter which was merged
/// into it, or else that of the card which its trainer wrote.
///
/// No other card counts. A published chat model's names the model from before its chat training, and
/// a quantized model's names the same model.
pub fn recorded_base(reference: &str) -> Option<String> {
    let folder = [Some(reference), reference.rsplit_once(':').map(|(folder, _)| folder)];
    let folder = folder.into_iter().flatten().map(Path::new).find(|path| path.is_dir())?;
    let read = |name| {
        Some(encoding_rs::UTF_8.decode(&std::fs::read(folder.join(name)).ok()?).0.into_owned())
    };
    let of_adapter = || {
        let config: serde_json::Value = serde_json::from_str(&read(ADAPTER_CONFIG)?).ok()?;
        Some(config["base_model_name_or_path"].as_str()?.to_owned())
    };
    of_adapter().or_else(|| base_in_card(&read(MODEL_CARD)?)).filter(|base| !crate::is_server(base))
}

fn base_in_card(card: &str) -> Option<String> {
    let (header, _) = card.trim_start().strip_prefix("---")?.split_once("\n---")?;
    let header = YamlLoader::load_from_str(header).ok()?.pop()?;
    // Each of these keys may hold one value or a list.
    let values = |key| match &header[key] {
        Yaml::Array(values) => values.as_slice(),
        value => std::slice::from_ref(value),
    };
    let is_by_trainer = values("tags").iter().any(|tag| tag.as_str() == Some(TRAINER_TAG));
    match values("base_model") {
        [Yaml::String(base)] if is_by_trainer && !base.is_empty() => Some(base.clone()),
        _ => None,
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
            recorded_base(&format!("{}:F16", folder.path().display()))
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
        }
        let merge = "---\nbase_model: [a/b, e/f]\ntags: [generated_from_trainer]\n---\n";
        assert_eq!(base(MODEL_CARD, merge), None);
        assert_eq!(base(ADAPTER_CONFIG, r#"{"base_model_name_or_path": "c/d"}"#).unwrap(), "c/d");
        assert_eq!(base(ADAPTER_CONFIG, r#"{"base_model_name_or_path": "http://e"}"#), None);
    }
}
