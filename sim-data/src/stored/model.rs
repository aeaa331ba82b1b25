//! The record of a model, as a run's manifest and an experiment's design store it.

use std::path::Path;

use serde::{Deserialize, Serialize};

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
}

impl ModelRecord {
    /// As a reader would know them.
    pub fn names(records: &[Self]) -> String {
        records.iter().map(Self::public_name).collect::<Vec<_>>().join(" and ")
    }

    /// For what may be passed on: no server's address, and of a path only its last name.
    pub fn public_name(&self) -> &str {
        self.served.as_deref().unwrap_or_else(|| Self::without_path(&self.reference))
    }

    pub fn without_path(reference: &str) -> &str {
        let path = Path::new(reference);
        let is_local = path.exists() || reference.starts_with(['/', '.']);
        path.file_name().filter(|_| is_local).and_then(|it| it.to_str()).unwrap_or(reference)
    }

    /// What tells it from another, for a message.
    pub fn identity(&self) -> String {
        let weights = self.weights.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
        self.served.clone().unwrap_or_else(|| format!("{weights}SHA-256 {}", self.sha256))
    }
}
