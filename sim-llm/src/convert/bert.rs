//! A BERT embedding model, with its WordPiece tokenizer, as llama.cpp knows it.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value as Json;

use super::architecture::gguf_name;
use super::tensors::{Tensor, Values, Weights};
use super::vocabulary::{CONTROL, MAX_TOKENS, NORMAL, UNUSED};
use super::{Metadata, Value};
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

/// llama.cpp adds these to an activation, so they must be in 32 bits.
pub(super) fn is_added_tensor(name: &str) -> bool {
    ["position_embd.weight", "token_types.weight"].contains(&name)
}

#[derive(Deserialize)]
struct Config {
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

/// The header, if the checkpoint is a BERT.
pub(super) fn metadata(checkpoint: &Path) -> Result<Option<Metadata>, Error> {
    let path = checkpoint.join("config.json");
    let json: Json = files::read_json(&path)?;
    if json["model_type"] != "bert" {
        return Ok(None);
    }
    let config = Config::deserialize(json).map_err(|error| Error::damaged(&path, error))?;
    if config.hidden_act != "gelu"
        || config.position_embedding_type.is_some_and(|it| it != "absolute")
    {
        return Err(Error::unsupported(
            checkpoint,
            "it is a BERT without GELU or absolute positions",
        ));
    }
    let mut values = vec![
        ("general.architecture", Value::Text("bert".into())),
        ("bert.context_length", Value::U32(config.max_position_embeddings)),
        ("bert.embedding_length", Value::U32(config.hidden_size)),
        ("bert.feed_forward_length", Value::U32(config.intermediate_size)),
        ("bert.block_count", Value::U32(config.num_hidden_layers)),
        ("bert.attention.head_count", Value::U32(config.num_attention_heads.get())),
        ("bert.attention.layer_norm_epsilon", Value::F32(config.layer_norm_eps)),
        ("bert.attention.causal", Value::Bool(false)),
        ("tokenizer.ggml.token_type_count", Value::U32(config.type_vocab_size)),
    ];
    values.extend(word_pieces(checkpoint, config.vocab_size as usize)?);
    Ok(Some(values.into_iter().map(|(key, value)| (key.into(), value)).collect()))
}

fn word_pieces(checkpoint: &Path, size: usize) -> Result<Vec<(&'static str, Value)>, Error> {
    let path = checkpoint.join("tokenizer.json");
    let json: Json = files::read_json(&path)?;
    if json["model"]["type"] != "WordPiece" || json["normalizer"]["type"] != "BertNormalizer" {
        return Err(Error::unsupported(checkpoint, "it is a BERT without BERT's own tokenizer"));
    }
    let vocab = HashMap::<String, usize>::deserialize(&json["model"]["vocab"])
        .map_err(|it| Error::damaged(&path, it))?;
    let incompatibility =
        || Error::damaged(&path, format!("its tokens do not fit the model's vocab_size of {size}"));
    let mut tokens: Vec<_> =
        (0..size.min(MAX_TOKENS)).map(|id| (format!("[PAD{id}]"), UNUSED)).collect();
    for (text, &id) in &vocab {
        // llama.cpp marks the start of a word, where WordPiece marks its continuation.
        *tokens.get_mut(id).ok_or_else(incompatibility)? = match text.strip_prefix("##") {
            _ if text.starts_with('[') && text.ends_with(']') => (text.clone(), CONTROL),
            Some(rest) => (rest.into(), NORMAL),
            None => (format!("\u{2581}{text}"), NORMAL),
        };
    }
    let (tokens, types) = tokens.into_iter().unzip();
    let id =
        |token: &str| vocab.get(token).map(|&id| Value::U32(id as u32)).ok_or_else(incompatibility);
    let lowercase = json["normalizer"]["lowercase"] == true;
    Ok(vec![
        ("tokenizer.ggml.model", Value::Text("bert".into())),
        ("tokenizer.ggml.tokens", Value::Texts(tokens)),
        ("tokenizer.ggml.token_type", Value::I32s(types)),
        ("tokenizer.ggml.bos_token_id", id("[CLS]")?),
        ("tokenizer.ggml.seperator_token_id", id("[SEP]")?),
        ("tokenizer.ggml.unknown_token_id", id("[UNK]")?),
        ("tokenizer.ggml.normalizer.lowercase", Value::Bool(lowercase)),
        (
            "tokenizer.ggml.normalizer.strip_accents",
            Value::Bool(json["normalizer"]["strip_accents"].as_bool().unwrap_or(lowercase)),
        ),
    ])
}

pub(super) fn tensors<'a>(
    checkpoint: &Path,
    weights: &'a Weights,
) -> Result<Vec<Tensor<'a>>, Error> {
    let mut tensors = Vec::new();
    for (source, view) in
        weights.views()?.into_iter().filter(|(name, _)| !name.starts_with("pooler."))
    {
        let odd = |what| Error::unsupported(checkpoint, format!("`{source}` {what}"));
        let name = gguf_name(&source, &MODEL_TENSORS, "encoder.layer.", &LAYER_TENSORS)
            .filter(|name| tensors.iter().all(|other: &Tensor| other.name != *name))
            .ok_or_else(|| odd("is not a tensor of an embedding model"))?;
        let (rows, columns) = match *view.shape() {
            [columns @ (1..)] => (1, columns),
            [rows @ (1..), columns @ (1..)] => (rows, columns),
            _ => return Err(odd("has an unexpected shape")),
        };
        tensors.push(Tensor {
            name,
            rows,
            columns,
            update: None,
            values: Values::Stored { view, interleave: None },
        });
    }
    Ok(tensors)
}
