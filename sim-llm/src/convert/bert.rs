//! Translates a BERT embedding model and its WordPiece tokenizer into llama.cpp's terms.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value as Json;

use super::architecture::gguf_name;
use super::metadata::{GgufMetadata, GgufValue};
use super::tensors::{GgufTensor, SafetensorsFiles, TensorValues};
use super::vocabulary::{CONTROL, MAX_TOKENS, NORMAL, UNUSED};
use crate::{Error, files};

const MODEL_TENSORS: [(&str, &str); 4] = [
    ("embeddings.word_embeddings", "token_embd"),
    ("embeddings.position_embeddings", "position_embd"),
    ("embeddings.token_type_embeddings", "token_types"),
    ("embeddings.LayerNorm", "token_embd_norm"),
];

const LAYER_TENSORS: [(&str, &str); 8] = [
    ("attention.self.query", "attn_q"),
    ("attention.self.key", "attn_k"),
    ("attention.self.value", "attn_v"),
    ("attention.output.dense", "attn_output"),
    ("attention.output.LayerNorm", "attn_output_norm"),
    ("intermediate.dense", "ffn_up"),
    ("output.dense", "ffn_down"),
    ("output.LayerNorm", "layer_output_norm"),
];

/// Tells whether llama.cpp adds this tensor to an activation, in which case it must be 32-bit.
pub(super) fn is_added_tensor(name: &str) -> bool {
    ["position_embd.weight", "token_types.weight"].contains(&name)
}

#[derive(Deserialize)]
struct BertConfig {
    vocab_size: u32,
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: std::num::NonZeroU32,
    max_position_embeddings: u32,
    type_vocab_size: u32,
    layer_norm_eps: f32,
    hidden_act: String,
    position_embedding_type: Option<String>,
}

/// Builds the GGUF metadata, or returns `None` if the model is not a BERT.
pub(super) fn metadata(folder: &Path) -> Result<Option<GgufMetadata>, Error> {
    let path = folder.join("config.json");
    let json: Json = files::read_json(&path)?;
    if json["model_type"] != "bert" {
        return Ok(None);
    }
    let config = BertConfig::deserialize(json).map_err(|error| Error::damaged(&path, error))?;
    if config.hidden_act != "gelu"
        || config.position_embedding_type.is_some_and(|kind| kind != "absolute")
    {
        return Err(Error::unsupported(folder, "it is a BERT without GELU or absolute positions"));
    }
    let mut values = vec![
        ("general.architecture", GgufValue::Text("bert".into())),
        ("bert.context_length", GgufValue::U32(config.max_position_embeddings)),
        ("bert.embedding_length", GgufValue::U32(config.hidden_size)),
        ("bert.feed_forward_length", GgufValue::U32(config.intermediate_size)),
        ("bert.block_count", GgufValue::U32(config.num_hidden_layers)),
        ("bert.attention.head_count", GgufValue::U32(config.num_attention_heads.get())),
        ("bert.attention.layer_norm_epsilon", GgufValue::F32(config.layer_norm_eps)),
        ("bert.attention.causal", GgufValue::Bool(false)),
        ("tokenizer.ggml.token_type_count", GgufValue::U32(config.type_vocab_size)),
    ];
    values.extend(tokenizer_metadata(folder, config.vocab_size as usize)?);
    Ok(Some(values.into_iter().map(|(key, value)| (key.into(), value)).collect()))
}

fn tokenizer_metadata(folder: &Path, size: usize) -> Result<Vec<(&'static str, GgufValue)>, Error> {
    let path = folder.join("tokenizer.json");
    let json: Json = files::read_json(&path)?;
    if json["model"]["type"] != "WordPiece" || json["normalizer"]["type"] != "BertNormalizer" {
        return Err(Error::unsupported(folder, "it is a BERT without BERT's own tokenizer"));
    }
    let vocab = HashMap::<String, usize>::deserialize(&json["model"]["vocab"])
        .map_err(|error| Error::damaged(&path, error))?;
    let mismatch =
        || Error::damaged(&path, format!("its tokens do not fit the model's vocab_size of {size}"));
    let mut tokens: Vec<_> =
        (0..size.min(MAX_TOKENS)).map(|id| (format!("[PAD{id}]"), UNUSED)).collect();
    for (text, &id) in &vocab {
        // llama.cpp marks the start of a word, where WordPiece marks its continuation.
        *tokens.get_mut(id).ok_or_else(mismatch)? = match text.strip_prefix("##") {
            _ if text.starts_with('[') && text.ends_with(']') => (text.clone(), CONTROL),
            Some(rest) => (rest.into(), NORMAL),
            None => (format!("\u{2581}{text}"), NORMAL),
        };
    }
    let (tokens, types) = tokens.into_iter().unzip();
    let id =
        |token: &str| vocab.get(token).map(|&id| GgufValue::U32(id as u32)).ok_or_else(mismatch);
    let lowercase = json["normalizer"]["lowercase"] == true;
    Ok(vec![
        ("tokenizer.ggml.model", GgufValue::Text("bert".into())),
        ("tokenizer.ggml.tokens", GgufValue::Texts(tokens)),
        ("tokenizer.ggml.token_type", GgufValue::I32s(types)),
        ("tokenizer.ggml.bos_token_id", id("[CLS]")?),
        ("tokenizer.ggml.seperator_token_id", id("[SEP]")?),
        ("tokenizer.ggml.unknown_token_id", id("[UNK]")?),
        ("tokenizer.ggml.normalizer.lowercase", GgufValue::Bool(lowercase)),
        (
            "tokenizer.ggml.normalizer.strip_accents",
            GgufValue::Bool(json["normalizer"]["strip_accents"].as_bool().unwrap_or(lowercase)),
        ),
    ])
}

pub(super) fn tensors<'a>(
    folder: &Path,
    weights: &'a SafetensorsFiles,
) -> Result<Vec<GgufTensor<'a>>, Error> {
    let mut tensors = Vec::new();
    for (source, view) in
        weights.views()?.into_iter().filter(|(name, _)| !name.starts_with("pooler."))
    {
        let unsupported = |what| Error::unsupported(folder, format!("`{source}` {what}"));
        let name = gguf_name(&source, &MODEL_TENSORS, "encoder.layer.", &LAYER_TENSORS)
            .filter(|name| tensors.iter().all(|other: &GgufTensor| other.name != *name))
            .ok_or_else(|| unsupported("is not a tensor of an embedding model"))?;
        let (rows, columns) = match *view.shape() {
            [columns @ (1..)] => (1, columns),
            [rows @ (1..), columns @ (1..)] => (rows, columns),
            _ => return Err(unsupported("has an unexpected shape")),
        };
        tensors.push(GgufTensor {
            name,
            rows,
            columns,
            update: None,
            values: TensorValues::Stored { view, interleave: None },
        });
    }
    Ok(tensors)
}
