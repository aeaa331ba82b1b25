//! Finds the model that a tuned checkpoint was trained from, in the files beside its weights.

use std::path::Path;

use crate::convert::inputs::ADAPTER_CONFIG;

const MODEL_CARD: &str = "README.md";
/// The tag that the trainers of transformers and TRL put in the cards that they write.
const TRAINER_TAG: &str = "- generated_from_trainer";

/// Returns the base model that a checkpoint's folder records: that of the adapter which was merged
/// into it, or else that of the card which its trainer wrote.
///
/// No other card counts. A published chat model's names the model from before its chat training, and
/// a quantized model's names the same model.
pub fn recorded_base(reference: &str) -> Option<String> {
    let folder = [Some(reference), reference.rsplit_once(':').map(|(folder, _)| folder)];
    let folder = folder.into_iter().flatten().map(Path::new).find(|path| path.is_dir())?;
    let read = |name| std::fs::read_to_string(folder.join(name)).ok();
    let of_adapter = || {
        let config: serde_json::Value = serde_json::from_str(&read(ADAPTER_CONFIG)?).ok()?;
        Some(config["base_model_name_or_path"].as_str()?.to_owned())
    };
    of_adapter().or_else(|| base_in_card(&read(MODEL_CARD)?)).filter(|base| !crate::is_server(base))
}

fn base_in_card(card: &str) -> Option<String> {
    let header = card.lines().skip(1).take_while(|&line| line != "---");
    let base = header.clone().find_map(|line| line.strip_prefix("base_model:"))?.trim();
    let is_by_trainer = header.clone().any(|line| line == TRAINER_TAG);
    (is_by_trainer && !base.is_empty()).then(|| base.into())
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
        assert_eq!(base(ADAPTER_CONFIG, r#"{"base_model_name_or_path": "c/d"}"#).unwrap(), "c/d");
        assert_eq!(base(ADAPTER_CONFIG, r#"{"base_model_name_or_path": "http://e"}"#), None);
    }
}
