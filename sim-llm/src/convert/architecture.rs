//! Translates a text model's `config.json` and tensor names into llama.cpp's terms.

use std::f64::consts::TAU;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::metadata::{GgufMetadata, GgufValue};
use super::tensors::{GgufTensor, SafetensorsFiles, TensorValues};
use crate::{Error, files};

const EMBEDDING: &str = "token_embd";
const OUTPUT: &str = "output";

const MODEL_TENSORS: [(&str, &str); 3] =
    [("model.embed_tokens", EMBEDDING), ("model.norm", "output_norm"), ("lm_head", OUTPUT)];

const LAYER_TENSORS: [(&str, &str); 11] = [
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// Tells whether a tensor has a row for each token. Such tensors lose most from coarse
/// quantization.
pub(super) fn is_vocabulary_tensor(name: &str) -> bool {
    name.strip_suffix(".weight").is_some_and(|stem| [EMBEDDING, OUTPUT].contains(&stem))
}

/// The keys of `config.json` that conversion needs.
#[derive(Deserialize)]
struct TextModelConfig {
    vocab_size: u32,
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: std::num::NonZeroU32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    max_position_embeddings: u32,
    rms_norm_eps: f32,
    hidden_act: Option<String>,
    sliding_window: Option<u32>,
    use_sliding_window: Option<bool>,
    rope_theta: Option<f64>,
    rope_scaling: Option<RopeConfig>,
    /// transformers 5 keeps `rope_theta` and `rope_scaling` here.
    rope_parameters: Option<RopeConfig>,
}

#[derive(Clone, Default, Deserialize)]
struct RopeConfig {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

/// A text model's configuration, which is known to be one that can be converted.
pub(super) struct Architecture {
    folder: PathBuf,
    name: &'static str,
    config: TextModelConfig,
    head_size: u32,
    rope_base: f64,
    /// The divisor of each rotary frequency, if the frequencies are scaled.
    rope_factors: Option<Vec<f32>>,
}

impl Architecture {
    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("config.json");
        let unsupported = |problem: String| Error::unsupported(folder, problem);
        let json: serde_json::Value = files::read_json(&path)?;
        let name = match json["model_type"].as_str().unwrap_or_default() {
            "llama" | "mistral" => "llama",
            "qwen2" => "qwen2",
            "qwen3" => "qwen3",
            other => {
                return Err(unsupported(format!(
                    "its model_type is `{other}`, and only llama, mistral, qwen2 and qwen3 are converted"
                )));
            }
        };
        if let Some(method) = json["quantization_config"]["quant_method"].as_str() {
            return Err(unsupported(format!("its weights are quantized as `{method}`")));
        }
        let config =
            TextModelConfig::deserialize(json).map_err(|error| Error::damaged(&path, error))?;
        if let Some(activation) = config.hidden_act.as_ref().filter(|name| *name != "silu") {
            return Err(unsupported(format!("its activation is `{activation}`")));
        }
        let head_size = config.head_dim.unwrap_or(config.hidden_size / config.num_attention_heads);
        if !(2..=4096).contains(&head_size) || head_size % 2 == 1 {
            return Err(Error::damaged(&path, format!("attention heads of size {head_size}")));
        }
        let rope =
            config.rope_parameters.clone().or(config.rope_scaling.clone()).unwrap_or_default();
        let rope_base = rope.rope_theta.or(config.rope_theta).unwrap_or(10_000.0);
        let rope_factors = match rope.rope_type.as_deref().or(rope.r#type.as_deref()) {
            None | Some("default") => None,
            Some("llama3") if name == "llama" => Some(
                llama3_factors(&rope, rope_base, head_size)
                    .ok_or_else(|| Error::damaged(&path, "its rope scaling is incomplete"))?,
            ),
            Some(other) => return Err(unsupported(format!("its rope scaling is `{other}`"))),
        };
        Ok(Self { folder: folder.into(), name, config, head_size, rope_base, rope_factors })
    }

    pub(super) fn vocabulary_size(&self) -> usize {
        self.config.vocab_size as usize
    }

    pub(super) fn metadata(&self) -> GgufMetadata {
        let config = &self.config;
        let heads = config.num_attention_heads.get();
        // Within its window, sliding attention is plain attention.
        let window = config.sliding_window.filter(|_| config.use_sliding_window != Some(false));
        let context = config.max_position_embeddings.min(window.unwrap_or(u32::MAX));
        let values = [
            ("vocab_size", GgufValue::U32(config.vocab_size)),
            ("context_length", GgufValue::U32(context)),
            ("embedding_length", GgufValue::U32(config.hidden_size)),
            ("feed_forward_length", GgufValue::U32(config.intermediate_size)),
            ("block_count", GgufValue::U32(config.num_hidden_layers)),
            ("attention.head_count", GgufValue::U32(heads)),
            (
                "attention.head_count_kv",
                GgufValue::U32(config.num_key_value_heads.unwrap_or(heads)),
            ),
            ("attention.key_length", GgufValue::U32(self.head_size)),
            ("attention.value_length", GgufValue::U32(self.head_size)),
            ("attention.layer_norm_rms_epsilon", GgufValue::F32(config.rms_norm_eps)),
            ("rope.dimension_count", GgufValue::U32(self.head_size)),
            ("rope.freq_base", GgufValue::F32(self.rope_base as f32)),
        ];
        let mut metadata = vec![("general.architecture".into(), GgufValue::Text(self.name.into()))];
        metadata.extend(values.map(|(key, value)| (format!("{}.{key}", self.name), value)));
        metadata
    }

    pub(super) fn tensors<'a>(
        &self,
        weights: &'a SafetensorsFiles,
    ) -> Result<Vec<GgufTensor<'a>>, Error> {
        let mut tensors = Vec::new();
        for (source, view) in weights.views()? {
            if source.ends_with("rotary_emb.inv_freq") {
                continue;
            }
            let unsupported = |what| Error::unsupported(&self.folder, format!("`{source}` {what}"));
            let name = tensor_name(&source)
                .ok_or_else(|| unsupported("is not a tensor of this architecture"))?;
            let head = self.head_size as usize;
            let rotated = name.contains(".attn_q.") || name.contains(".attn_k.");
            let interleave = (self.name == "llama" && rotated).then_some(head);
            let (rows, columns) = match *view.shape() {
                [columns @ (1..)] if interleave.is_none() => (1, columns),
                [rows @ (1..), columns @ (1..)] if !rotated || rows % head == 0 => (rows, columns),
                _ => return Err(unsupported("has an unexpected shape")),
            };
            if tensors.last().is_some_and(|last: &GgufTensor| last.name == name) {
                return Err(unsupported("is stored twice"));
            }
            tensors.push(GgufTensor {
                name,
                rows,
                columns,
                values: TensorValues::Stored { view, interleave },
                update: None,
            });
        }
        tensors.extend(self.rope_factors.clone().map(|factors| GgufTensor {
            name: "rope_freqs.weight".into(),
            rows: 1,
            columns: factors.len(),
            values: TensorValues::Computed(factors),
            update: None,
        }));
        Ok(tensors)
    }
}

pub(super) fn tensor_name(source: &str) -> Option<String> {
    gguf_name(source, &MODEL_TENSORS, "model.layers.", &LAYER_TENSORS)
}

/// A table of Hugging Face tensor names, each with its GGUF name.
type TensorNames<'a> = &'a [(&'static str, &'static str)];

/// Looks up a tensor's GGUF name. The Hugging Face name of a layer's tensor starts with `prefix`
/// and the layer's number.
pub(super) fn gguf_name(
    source: &str,
    model: TensorNames<'_>,
    prefix: &str,
    layers: TensorNames<'_>,
) -> Option<String> {
    let (stem, part) =
        source.rsplit_once('.').filter(|(_, part)| ["weight", "bias"].contains(part))?;
    let find = |table: &[(&str, &'static str)], key| {
        table.iter().find_map(|&(hf_name, gguf_name)| (hf_name == key).then_some(gguf_name))
    };
    match stem.strip_prefix(prefix).and_then(|rest| rest.split_once('.')) {
        Some((layer, rest)) => {
            let layer: u16 = layer.parse().ok()?;
            Some(format!("blk.{layer}.{}.{part}", find(layers, rest)?))
        }
        None => Some(format!("{}.{part}", find(model, stem)?)),
    }
}

/// Computes Llama 3's rotary scaling, which stretches long wavelengths by `factor`, keeps short
/// ones, and blends those in between.
fn llama3_factors(rope: &RopeConfig, base: f64, head_size: u32) -> Option<Vec<f32>> {
    let factor = rope.factor?;
    let context = rope.original_max_position_embeddings?;
    let low = rope.low_freq_factor?;
    let high = rope.high_freq_factor?;
    let factors = (0..head_size).step_by(2).map(|dimension| {
        let wavelength = TAU * libm::pow(base, f64::from(dimension) / f64::from(head_size));
        let kept = ((context / wavelength - low) / (high - low)).clamp(0.0, 1.0);
        (1.0 / (kept + (1.0 - kept) / factor)) as f32
    });
    Some(factors.collect())
}
