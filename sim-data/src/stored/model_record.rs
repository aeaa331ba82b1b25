//! The record of a model, as a run's manifest and an experiment's design store it.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// The identity of a model that a run or an experiment used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelRecord {
    pub reference: String,
    pub sha256: String,
    pub parameters: Option<u64>,
    /// The type of the weights, such as `Q8_0`. A served model has none.
    #[serde(default)]
    pub weights: Option<String>,
    /// A served model's name, and how its options were scored.
    pub served: Option<String>,
    /// Whether the model is known to be tuned, so that its base model scored the panels.
    #[serde(default)]
    pub is_adapter: bool,
    /// Whether the model's card says that SFT made it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_sft_tag: bool,
    /// Whether the scores only share out the options among themselves, so that their total means
    /// nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_relative_scores: bool,
    /// The text of the token that the model's tokenizer puts before any text, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_token: Option<String>,
}

impl ModelRecord {
    /// Joins the models' public names with "and".
    pub fn names(records: &[Self]) -> String {
        records.iter().map(Self::public_name).collect::<Vec<_>>().join(" and ")
    }

    /// Returns a name that is safe to share: it has no server's address, and only the last part of
    /// a path.
    pub fn public_name(&self) -> &str {
        self.served.as_deref().unwrap_or_else(|| Self::without_path(&self.reference))
    }

    /// Returns the file name of a local path, and any other reference as it is.
    pub fn without_path(reference: &str) -> &str {
        let path = Path::new(reference);
        let is_local = path.exists() || reference.starts_with(['/', '.']);
        path.file_name().filter(|_| is_local).and_then(|name| name.to_str()).unwrap_or(reference)
    }

    /// Returns what distinguishes this model from others, for a message.
    pub fn identity(&self) -> String {
        let weights = self.weights.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
        self.served.clone().unwrap_or_else(|| format!("{weights}SHA-256 {}", self.sha256))
    }
}
