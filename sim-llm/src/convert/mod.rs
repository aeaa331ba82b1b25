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

/// Fails unless the checkpoint in `folder` can be converted. It reads none of the weights.
pub(crate) fn check(folder: &std::path::Path) -> Result<(), crate::Error> {
    if bert::metadata(folder)?.is_none() {
        vocabulary::metadata(folder, architecture::Architecture::read(folder)?.vocabulary_size())?;
    }
    Ok(())
}
