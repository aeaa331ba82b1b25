//! Converts a Hugging Face checkpoint to GGUF, once, into the cache.

pub(crate) mod adapter;
mod architecture;
mod bert;
#[cfg(feature = "llama")]
mod gguf;
#[cfg(feature = "llama")]
mod hf_model;
mod tensors;
mod vocabulary;

use std::str::FromStr;

/// The files without which a checkpoint cannot be converted, besides its weights.
pub(crate) const REQUIRED: [&str; 2] = ["config.json", "tokenizer.json"];
pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const OPTIONAL: [&str; 2] = [TOKENIZER_CONFIG, "chat_template.jinja"];

pub(crate) fn is_weights(name: &str) -> bool {
    name.starts_with("model") && name.ends_with(".safetensors")
}

pub(crate) fn is_input(name: &str) -> bool {
    is_weights(name)
        || [adapter::CONFIG, adapter::WEIGHTS].contains(&name)
        || REQUIRED.contains(&name)
        || OPTIONAL.contains(&name)
}

/// The type that a checkpoint's matrices are stored in. Its debug form is GGUF's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WeightType {
    Q8_0,
    BF16,
    F16,
    Q4_0,
}

impl WeightType {
    pub(crate) const ALL: [Self; 4] = [Self::Q8_0, Self::BF16, Self::F16, Self::Q4_0];

    pub(crate) fn bytes_for(self, parameters: usize) -> usize {
        let block_of_32 = match self {
            Self::BF16 | Self::F16 => 64,
            Self::Q8_0 => 34,
            Self::Q4_0 => 18,
        };
        parameters / 32 * block_of_32
    }
}

impl FromStr for WeightType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found =
            Self::ALL.into_iter().find(|kind| format!("{kind:?}").eq_ignore_ascii_case(text));
        found.ok_or_else(|| {
            format!("a checkpoint converts to F16, BF16, Q8_0 or Q4_0, not `{text}`")
        })
    }
}

/// A value in a GGUF header.
#[derive(Debug, PartialEq)]
enum Value {
    Bool(bool),
    U32(u32),
    F32(f32),
    Text(String),
    Texts(Vec<String>),
    I32s(Vec<i32>),
    F32s(Vec<f32>),
}

type Metadata = Vec<(String, Value)>;

#[cfg(feature = "llama")]
pub(crate) use self::gguf::control_vector;
#[cfg(feature = "llama")]
pub(crate) use self::hf_model::Checkpoint;
