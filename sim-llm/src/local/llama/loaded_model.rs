//! Loads a GGUF file into llama.cpp, and reads facts about the model from it.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_sys_2 as sys;

use super::tokenizer::LocalTokenizer;
use super::{backend, context};
use crate::Error;

/// The names of llama.cpp's tokenizers that are neither BPE nor SentencePiece.
const OTHER_TOKENIZERS: [&str; 7] = ["none", "no_vocab", "test", "bert", "t5", "rwkv", "plamo2"];

/// A model in memory, with the facts that identify it.
pub(super) struct LoadedModel {
    pub(super) model: Arc<LlamaModel>,
    /// The SHA-256 of the GGUF file.
    pub(super) sha256: String,
    /// The name of the weights' type, such as `Q8_0`.
    pub(super) type_name: String,
    /// The file or folder that errors should name.
    pub(super) origin: PathBuf,
    /// For an adapter, a reference to its base model with the same type of weights.
    pub(super) base: Option<String>,
}

impl LoadedModel {
    pub(super) fn from_file(path: &Path, sha256: String, origin: &Path) -> Result<Self, Error> {
        let library = &backend::start()?.library;
        let load = || LlamaModel::load_from_file(library, path, &LlamaModelParams::default());
        let model =
            backend::with_logged_cause(load).map_err(|problem| Error::damaged(origin, problem))?;
        Ok(Self {
            type_name: type_name(&model),
            model: Arc::new(model),
            sha256,
            origin: origin.into(),
            base: None,
        })
    }

    /// Builds the model's tokenizer, or fails if the model is not one that continues text.
    pub(super) fn tokenizer(&self) -> Result<LocalTokenizer, Error> {
        let is_causal = self.model.meta_val_str("general.architecture").is_ok_and(|name| {
            self.model.meta_val_str(&format!("{name}.attention.causal")).as_deref() != Ok("false")
        });
        if !is_causal || OTHER_TOKENIZERS.contains(&&*self.tokenizer_name()) {
            return Err(Error::damaged(&self.origin, "it is not a model that continues text"));
        }
        LocalTokenizer::new(&self.model).map_err(|problem| Error::damaged(&self.origin, problem))
    }

    /// Reads the tokenizer's kind from the metadata, since the library's `vocab_type` panics on all
    /// but two kinds.
    pub(super) fn tokenizer_name(&self) -> String {
        self.model.meta_val_str("tokenizer.ggml.model").unwrap_or_default()
    }
}

/// Returns llama.cpp's name for the weights' type, in the form that file names use.
fn type_name(model: &LlamaModel) -> String {
    // SAFETY: the model is alive, and the name is a static C string.
    let name = unsafe {
        let kind = sys::llama_model_ftype(context::raw_model(model)) & !sys::LLAMA_FTYPE_GUESSED;
        CStr::from_ptr(sys::llama_ftype_name(kind)).to_string_lossy()
    };
    let name = name.replace(" - Small", "_S").replace(" - Medium", "_M").replace(" - Large", "_L");
    name.trim_start_matches("all ").split(' ').next().unwrap_or_default().into()
}
