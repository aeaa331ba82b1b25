//! Scores and generates text with language models. This crate knows nothing of worlds or agents.
//!
//! [`load`] turns a file, a folder, a Hugging Face repository or a URL into a [`LanguageModel`].
//! For a URL, `server` sends the requests. Otherwise `source` finds the files, `hub` downloads
//! them, `convert` makes a GGUF file, and `local` runs it.

#![cfg_attr(not(feature = "llama"), allow(dead_code, unused_imports))]

mod base_model;
mod chat_format;
mod convert;
mod decoding;
mod error;
mod extended;
mod files;
mod hub;
mod local;
mod model;
mod server;
mod source;
mod thinking;
mod token;
mod usage;

use std::sync::Arc;

pub use base_model::recorded_base;
pub use error::{Error, ServerFailure};
pub use extended::{with_base, with_encoder};
pub use model::{
    EarlierModel, GenerateRequest, Generated, LanguageModel, ModelInfo, OutputFormat, Progress,
    Prompt, Quiet, ScoreRequest, Scored, SentenceEncoder, Steer,
};
pub use server::{check_reference, is_server, sends_key_away};
pub use usage::{ServerUsage, UsageReport, continue_usage};

#[cfg(feature = "llama")]
pub use local::llama::Llama;

/// Loads a model, after downloading and converting it if need be, or connects to its servers.
///
/// A safetensors model with no `:TYPE` is converted to the type that reproduces one of the
/// `earlier` models, which are tried in order. If none matches, it gets the type that suits this
/// machine.
pub fn load(
    reference: &str,
    earlier: &[EarlierModel],
    threads: usize,
    progress: Arc<dyn Progress>,
) -> Result<Box<dyn LanguageModel>, Error> {
    if is_server(reference) {
        return Ok(Box::new(server::ServedModel::connect(reference, progress)?));
    }
    #[cfg(feature = "llama")]
    return Ok(Box::new(Llama::load(reference, earlier, threads, progress)?));
    #[cfg(not(feature = "llama"))]
    {
        let _ = (reference, earlier, threads, progress);
        Err(Error::NotBuilt)
    }
}

/// Describes, for the user, what this build runs a model on.
pub fn backend() -> String {
    #[cfg(feature = "llama")]
    return local::llama::backend::start()
        .map_or_else(|error| error.to_string(), |backend| backend.describe());
    #[cfg(not(feature = "llama"))]
    "servers only".into()
}

/// Loads a BERT embedding model, after downloading and converting it if need be.
pub fn load_encoder(
    reference: &str,
    threads: usize,
    progress: Arc<dyn Progress>,
) -> Result<Arc<dyn SentenceEncoder>, Error> {
    #[cfg(feature = "llama")]
    return Ok(Arc::new(local::llama::BertEncoder::load(reference, threads, progress)?));
    #[cfg(not(feature = "llama"))]
    {
        let _ = (reference, threads, progress);
        Err(Error::NotBuilt)
    }
}

/// Computes the cosine similarity of each text in `rows` with each in `columns`, using a BERT
/// embedding model.
pub fn similarities(
    reference: &str,
    [rows, columns]: [&[String]; 2],
) -> Result<Vec<Vec<f32>>, Error> {
    let encoder = load_encoder(reference, 1, Arc::new(Quiet))?;
    let columns = encoder.encode(columns)?;
    let similarities = |row: &Vec<f32>| {
        columns.iter().map(|column| row.iter().zip(column).map(|(a, b)| a * b).sum()).collect()
    };
    Ok(encoder.encode(rows)?.iter().map(similarities).collect())
}

impl Steer {
    /// Fails unless `vector` is a valid control vector file.
    pub fn check(&self) -> Result<(), Error> {
        #[cfg(feature = "llama")]
        local::llama::steering::read(self)?;
        Ok(())
    }

    /// Fails unless this vector can steer `model`.
    pub fn check_for(&self, model: &ModelInfo) -> Result<(), Error> {
        let _shape = model.shape.ok_or(Error::Unsteerable)?;
        #[cfg(feature = "llama")]
        local::llama::steering::sum(std::slice::from_ref(self), _shape)?;
        Ok(())
    }

    /// Returns the SHA-256 of the model that the vector was extracted from, if its file records
    /// that.
    pub fn found_in(&self) -> Option<String> {
        #[cfg(feature = "llama")]
        return local::llama::steering::read(self).ok()?.model_sha256;
        #[cfg(not(feature = "llama"))]
        None
    }
}

/// Builds a control vector file that adds `direction` to the output of one `layer` of `model`.
pub fn control_vector(
    model: &ModelInfo,
    layer: usize,
    direction: &[f32],
) -> Result<Vec<u8>, Error> {
    #[cfg(feature = "llama")]
    return convert::control_vector::encode(model, layer, direction);
    #[cfg(not(feature = "llama"))]
    {
        let _ = (model, layer, direction);
        Err(Error::NotBuilt)
    }
}
