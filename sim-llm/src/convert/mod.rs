//! Converts a Hugging Face model from safetensors to GGUF, and caches the result.

mod adapter;
mod architecture;
mod bert;
#[cfg(feature = "llama")]
pub(crate) mod control_vector;
#[cfg(feature = "llama")]
mod gguf;
#[cfg(feature = "llama")]
mod hf_model;
pub(crate) mod inputs;
mod metadata;
mod tensors;
mod vocabulary;
mod weight_type;

pub(crate) use self::adapter::LoraAdapter;
#[cfg(feature = "llama")]
pub(crate) use self::hf_model::HfModel;
pub(crate) use self::weight_type::WeightType;
