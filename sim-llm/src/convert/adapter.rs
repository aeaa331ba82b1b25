//! A peft LoRA adapter, which is merged into its base as that is converted.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::tensors::{Tensor, Update, Weights, numbers};
use crate::{Error, files};

pub(crate) const CONFIG: &str = "adapter_config.json";
pub(crate) const WEIGHTS: &str = "adapter_model.safetensors";

/// Settings under which the update is not `scale · B · A`, or is not the only change.
const UNSUPPORTED: [&str; 7] = [
    "use_dora",
    "rank_pattern",
    "alpha_pattern",
    "fan_in_fan_out",
    "layer_replication",
    "alora_invocation_tokens",
    "use_qalora",
];
/// Those of `init_lora_weights` that leave the base as it was.
const PLAIN_STARTS: [&str; 3] = ["gaussian", "eva", "orthogonal"];

pub(crate) struct Adapter {
    /// The model that it was trained on.
    pub(crate) base: String,
    scale: f32,
}

impl Adapter {
    pub(crate) fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(CONFIG);
        let config: Value = files::read_json(&path)?;
        let refuse = |what: String| Error::Reference {
            reference: folder.display().to_string(),
            problem: format!(
                "{what}; merge it with peft's `merge_and_unload`, and name the merged folder"
            ),
        };
        let is_set = |key: &&str| match &config[key] {
            Value::Null | Value::Bool(false) => false,
            Value::Object(its) => !its.is_empty(),
            _ => true,
        };
        let start = config["init_lora_weights"].as_str().filter(|it| !PLAIN_STARTS.contains(it));
        if config["peft_type"] != "LORA" {
            return Err(refuse(format!(
                "its `peft_type` is {}, not \"LORA\"",
                config["peft_type"]
            )));
        } else if let Some(key) = UNSUPPORTED.into_iter().find(is_set).or(start) {
            return Err(refuse(format!("its adapter uses `{key}`")));
        }
        let lacks = |key| Error::damaged(&path, format!("it has no usable `{key}`"));
        let number = |key| config[key].as_f64().filter(|it| *it > 0.0).ok_or_else(|| lacks(key));
        let (rank, key) = (number("r")?, "base_model_name_or_path");
        let scale =
            number("lora_alpha")? / if config["use_rslora"] == true { rank.sqrt() } else { rank };
        let base = config[key].as_str().filter(|it| !it.is_empty()).ok_or_else(|| lacks(key))?;
        Ok(Self { base: base.into(), scale: scale as f32 })
    }
}

/// Gives each of the base's `tensors` its update. `rename` makes a tensor's name from the checkpoint's.
pub(super) fn merge(
    folder: &Path,
    tensors: &mut [Tensor<'_>],
    rename: impl Fn(&str) -> Option<String>,
) -> Result<(), Error> {
    let (scale, path) = (Adapter::read(folder)?.scale, folder.join(WEIGHTS));
    let weights = Weights::of([path.clone()])?;
    let mut views: BTreeMap<_, _> = weights.views()?.into_iter().collect();
    while let Some((name, down)) = views.pop_first() {
        let incompatibility = || {
            Error::damaged(
                &path,
                format!("`{name}` is not half of a LoRA update that fits its base model"),
            )
        };
        let stem = name.strip_suffix(".lora_A.weight").ok_or_else(incompatibility)?;
        let up = views.remove(&format!("{stem}.lora_B.weight")).ok_or_else(incompatibility)?;
        let target = rename(&format!("{}.weight", stem.trim_start_matches("base_model.model.")));
        let tensor = tensors
            .iter_mut()
            .find(|it| Some(&it.name) == target.as_ref())
            .ok_or_else(incompatibility)?;
        let rank = match (down.shape(), up.shape()) {
            (&[rank @ (1..), columns], &[rows, inner])
                if (rows, inner, columns) == (tensor.rows, rank, tensor.columns) =>
            {
                rank
            }
            _ => return Err(incompatibility()),
        };
        let up = numbers(up.dtype(), up.data()).into_iter().map(|it| it * scale).collect();
        tensor.update = Some(Update { rank, up, down: numbers(down.dtype(), down.data()) });
    }
    Ok(())
}
