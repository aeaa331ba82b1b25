//! Reads a peft LoRA adapter, and merges it into its base model during conversion.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::inputs::{ADAPTER_CONFIG, ADAPTER_WEIGHTS};
use super::tensors::{GgufTensor, LoraUpdate, SafetensorsFiles, to_floats};
use crate::{Error, files};

/// The settings under which the update is not `scale · B · A`, or is not the only change.
const UNSUPPORTED: [&str; 7] = [
    "use_dora",
    "rank_pattern",
    "alpha_pattern",
    "fan_in_fan_out",
    "layer_replication",
    "alora_invocation_tokens",
    "use_qalora",
];
/// The named values of `init_lora_weights` that leave the base model unchanged.
const SUPPORTED_INITS: [&str; 3] = ["gaussian", "eva", "orthogonal"];

/// The settings of a LoRA adapter.
pub(crate) struct LoraAdapter {
    /// The reference of the model that the adapter was trained on.
    pub(crate) base: String,
    scale: f32,
}

impl LoraAdapter {
    pub(crate) fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(ADAPTER_CONFIG);
        let config: Value = files::read_json(&path)?;
        let refuse = |what: String| Error::Reference {
            reference: folder.display().to_string(),
            problem: format!(
                "{what}; merge it with peft's `merge_and_unload`, and name the merged folder"
            ),
        };
        let is_set = |key: &&str| match &config[key] {
            Value::Null | Value::Bool(false) => false,
            Value::Object(entries) => !entries.is_empty(),
            _ => true,
        };
        let unsupported_init =
            config["init_lora_weights"].as_str().filter(|init| !SUPPORTED_INITS.contains(init));
        if config["peft_type"] != "LORA" {
            return Err(refuse(format!(
                "its `peft_type` is {}, not \"LORA\"",
                config["peft_type"]
            )));
        } else if let Some(key) = UNSUPPORTED.into_iter().find(is_set).or(unsupported_init) {
            return Err(refuse(format!("its adapter uses `{key}`")));
        }
        let missing = |key| Error::damaged(&path, format!("it has no usable `{key}`"));
        let number =
            |key| config[key].as_f64().filter(|value| *value > 0.0).ok_or_else(|| missing(key));
        let rank = number("r")?;
        let key = "base_model_name_or_path";
        let scale =
            number("lora_alpha")? / if config["use_rslora"] == true { rank.sqrt() } else { rank };
        let base =
            config[key].as_str().filter(|name| !name.is_empty()).ok_or_else(|| missing(key))?;
        Ok(Self { base: base.into(), scale: scale as f32 })
    }
}

/// Attaches the adapter's updates to the base model's `tensors`. `rename` turns a tensor's Hugging
/// Face name into its GGUF name.
pub(super) fn merge(
    folder: &Path,
    tensors: &mut [GgufTensor<'_>],
    rename: impl Fn(&str) -> Option<String>,
) -> Result<(), Error> {
    let scale = LoraAdapter::read(folder)?.scale;
    let path = folder.join(ADAPTER_WEIGHTS);
    let weights = SafetensorsFiles::from_paths([path.clone()])?;
    let mut views: BTreeMap<_, _> = weights.views()?.into_iter().collect();
    while let Some((name, down)) = views.pop_first() {
        let mismatch = || {
            Error::damaged(
                &path,
                format!("`{name}` is not half of a LoRA update that fits its base model"),
            )
        };
        let stem = name.strip_suffix(".lora_A.weight").ok_or_else(mismatch)?;
        let up = views.remove(&format!("{stem}.lora_B.weight")).ok_or_else(mismatch)?;
        let target = rename(&format!("{}.weight", stem.trim_start_matches("base_model.model.")));
        let tensor = tensors
            .iter_mut()
            .find(|tensor| Some(&tensor.name) == target.as_ref())
            .ok_or_else(mismatch)?;
        let rank = match (down.shape(), up.shape()) {
            (&[rank @ (1..), columns], &[rows, inner])
                if (rows, inner, columns) == (tensor.rows, rank, tensor.columns) =>
            {
                rank
            }
            _ => return Err(mismatch()),
        };
        let up = to_floats(up.dtype(), up.data()).into_iter().map(|value| value * scale).collect();
        tensor.update = Some(LoraUpdate { rank, up, down: to_floats(down.dtype(), down.data()) });
    }
    Ok(())
}
