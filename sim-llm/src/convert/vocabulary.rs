//! Translates `tokenizer.json`, the special tokens and the chat template into llama.cpp's terms. A
//! tokenizer that llama.cpp would not reproduce is refused rather than approximated.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value as Json;

use super::metadata::{GgufMetadata, GgufValue};
use crate::{Error, files};

// These are the values of llama.cpp's `llama_token_type`.
pub(super) const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
pub(super) const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
pub(super) const UNUSED: i32 = 5;
const BYTE: i32 = 6;

const LLAMA3_SPLIT: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// The limit on a vocabulary's size, which is several times the largest in use.
pub(super) const MAX_TOKENS: usize = 1 << 21;

/// The parts of `tokenizer.json` that conversion needs.
#[derive(Deserialize)]
struct HfTokenizer {
    model: BpeModel,
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    normalizer: Json,
    pre_tokenizer: Json,
    post_processor: Json,
}

#[derive(Deserialize)]
struct BpeModel {
    vocab: HashMap<String, usize>,
    merges: Vec<BpeMerge>,
    unk_token: Option<String>,
    #[serde(default)]
    byte_fallback: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum BpeMerge {
    Joined(String),
    Pair(String, String),
}

impl BpeMerge {
    fn joined_by(&self, separator: &str) -> String {
        match self {
            Self::Joined(text) => text.replacen(' ', separator, 1),
            Self::Pair(left, right) => format!("{left}{separator}{right}"),
        }
    }
}

#[derive(Deserialize)]
struct AddedToken {
    id: usize,
    content: String,
    special: bool,
}

pub(super) fn metadata(folder: &Path, size: usize) -> Result<GgufMetadata, Error> {
    let path = folder.join("tokenizer.json");
    let json: Json = files::read_json(&path)?;
    if json["model"]["type"] != "BPE" {
        return Err(Error::unsupported(folder, "its tokenizer is not a BPE one"));
    }
    let tokenizer = HfTokenizer::deserialize(json).map_err(|error| Error::damaged(&path, error))?;
    let config_path = folder.join("tokenizer_config.json");
    let config: Json =
        if config_path.exists() { files::read_json(&config_path)? } else { Json::Null };
    let model_config: Json = files::read_json(&folder.join("config.json"))?;

    let (tokens, types) = tokenizer.tokens(size).ok_or_else(|| {
        Error::damaged(&path, format!("its tokens do not fit the model's vocab_size of {size}"))
    })?;
    let mut values = tokenizer
        .algorithm(&tokens)
        .ok_or_else(|| Error::unsupported(folder, "its tokenizer splits text in an unknown way"))?;
    for (key, name) in [("bos_token_id", "bos_token"), ("eos_token_id", "eos_token")] {
        let text = config[name].as_str().or(config[name]["content"].as_str());
        let named = text.and_then(|text| tokens.iter().position(|token| token == text));
        let numbered = model_config[key].as_u64().or(model_config[key][0].as_u64());
        values.extend(
            named.map(|id| id as u64).or(numbered).map(|id| (key, GgufValue::U32(id as u32))),
        );
    }
    let adds_bos = config["add_bos_token"].as_bool().unwrap_or_else(|| {
        steps(&tokenizer.post_processor)
            .iter()
            .any(|step| step["single"][0]["SpecialToken"].is_object())
    });
    values.extend([
        ("add_bos_token", GgufValue::Bool(adds_bos)),
        ("tokens", GgufValue::Texts(tokens)),
        ("token_type", GgufValue::I32s(types)),
    ]);
    let mut metadata: GgufMetadata =
        values.into_iter().map(|(key, value)| (format!("tokenizer.ggml.{key}"), value)).collect();
    let template = chat_template(folder, &config)?;
    metadata.extend(template.map(|text| ("tokenizer.chat_template".into(), GgufValue::Text(text))));
    Ok(metadata)
}

fn chat_template(folder: &Path, config: &Json) -> Result<Option<String>, Error> {
    let path = folder.join("chat_template.jinja");
    if path.exists() {
        return fs::read_to_string(&path).map(Some).map_err(|error| Error::damaged(&path, error));
    }
    let template = &config["chat_template"];
    let default = || {
        template.as_array()?.iter().find(|entry| entry["name"] == "default")?["template"].as_str()
    };
    Ok(template.as_str().or_else(default).map(String::from))
}

/// Lists the steps of a tokenizer's stage, which may be null, one step or a sequence of steps.
fn steps(stage: &Json) -> Vec<&Json> {
    let lists = ["normalizers", "pretokenizers", "processors"];
    match lists.iter().find_map(|list| stage[list].as_array()) {
        Some(steps) => steps.iter().collect(),
        None => Some(stage).into_iter().filter(|stage| !stage.is_null()).collect(),
    }
}

impl HfTokenizer {
    /// Lists each token's text and type, or returns `None` if they do not fit in `size` tokens.
    fn tokens(&self, size: usize) -> Option<(Vec<String>, Vec<i32>)> {
        if size > MAX_TOKENS {
            return None;
        }
        let mut tokens: Vec<_> = (0..size).map(|id| (format!("[PAD{id}]"), UNUSED)).collect();
        for (text, &id) in &self.model.vocab {
            let is_byte = self.model.byte_fallback && text.len() == 6 && text.starts_with("<0x");
            *tokens.get_mut(id)? = (text.clone(), if is_byte { BYTE } else { NORMAL });
        }
        for AddedToken { id, content, special } in &self.added_tokens {
            let kind = match special {
                _ if self.model.unk_token.as_ref() == Some(content) => UNKNOWN,
                true => CONTROL,
                false => USER_DEFINED,
            };
            *tokens.get_mut(*id)? = (content.clone(), kind);
        }
        Some(tokens.into_iter().unzip())
    }

    /// Builds the metadata that says how text is split and merged, or returns `None` if llama.cpp
    /// has no such algorithm.
    fn algorithm(&self, tokens: &[String]) -> Option<Vec<(&'static str, GgufValue)>> {
        let text = |text: &str| GgufValue::Text(text.into());
        let normalizers = steps(&self.normalizer);
        let splitters = steps(&self.pre_tokenizer);
        if self.model.byte_fallback {
            // SentencePiece merges the pair whose result scores highest, which is the first merge.
            let mut ranks = HashMap::new();
            for (rank, merge) in self.model.merges.iter().enumerate() {
                ranks.entry(merge.joined_by("")).or_insert(rank as f32);
            }
            let scores = tokens.iter().map(|token| -ranks.get(token).unwrap_or(&1e9)).collect();
            let adds_space = normalizers.iter().any(|step| step["type"] == "Prepend")
                || splitters.iter().any(|step| step["prepend_scheme"] != "never");
            return splitters.iter().all(|step| step["type"] == "Metaspace").then(|| {
                vec![
                    ("model", text("llama")),
                    ("scores", GgufValue::F32s(scores)),
                    ("add_space_prefix", GgufValue::Bool(adds_space)),
                ]
            });
        }
        let (last, before) = splitters.split_last()?;
        if last["type"] != "ByteLevel"
            || last["add_prefix_space"] == true
            || normalizers.iter().any(|step| step["type"] != "NFC")
        {
            return None;
        }
        let splitter = match before {
            [] if last["use_regex"] != false => "gpt-2",
            [step] if step["individual_digits"] == true => "smollm",
            [step] if step["pattern"]["Regex"] == LLAMA3_SPLIT => "llama-bpe",
            [step] if step["pattern"]["Regex"] == LLAMA3_SPLIT.replace("{1,3}", "") => "qwen2",
            _ => return None,
        };
        let merges = self.model.merges.iter().map(|merge| merge.joined_by(" ")).collect();
        Some(vec![
            ("model", text("gpt2")),
            ("pre", text(splitter)),
            ("merges", GgufValue::Texts(merges)),
        ])
    }
}
