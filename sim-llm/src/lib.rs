//! Scoring and generation with language models. This crate knows nothing of worlds or agents.
//!
//! [`load`] turns a file, a folder, a Hugging Face repository or a URL into a [`LanguageModel`].

#![cfg_attr(not(feature = "llama"), allow(dead_code, unused_imports))]

mod chat_format;
mod convert;
mod error;
mod files;
mod hub;
mod local;
mod model;
mod server;
mod source;

use std::sync::Arc;

pub use error::Error;
pub use model::{
    EarlierModel, GenerateRequest, Generated, LanguageModel, ModelInfo, OutputFormat, Progress,
    Prompt, Quiet, ScoreRequest, Scored, Steer,
};
pub use server::{check_reference, is_server, sends_key_away};
pub use source::is_local_adapter;

#[cfg(feature = "llama")]
pub use local::llama::Llama;

/// Loads a model, after downloading and converting it if need be, or connects to its servers.
///
/// A checkpoint with no `:TYPE` is converted to the type that makes it the first possible of the
/// `earlier` models, or else to the one that suits this machine.
pub fn load(
    reference: &str,
    earlier: &[EarlierModel],
    threads: usize,
    progress: Arc<dyn Progress>,
) -> Result<Box<dyn LanguageModel>, Error> {
    if is_server(reference) {
        return Ok(Box::new(server::Server::connect(reference, progress)?));
    }
    #[cfg(feature = "llama")]
    return Ok(Box::new(Llama::load(reference, earlier, threads, progress)?));
    #[cfg(not(feature = "llama"))]
    {
        let _ = (reference, earlier, threads, progress);
        Err(Error::NotBuilt)
    }
}

/// What this build runs a model on, for a reader.
pub fn backend() -> String {
    #[cfg(feature = "llama")]
    return local::llama::backend::start()
        .map_or_else(|error| error.to_string(), |it| it.describe());
    #[cfg(not(feature = "llama"))]
    "servers only".into()
}

/// Each of the `rows`' cosine with each of the `columns`, by a BERT embedding model with mean pooling.
pub fn similarities(
    reference: &str,
    [rows, columns]: [&[String]; 2],
    progress: &dyn Progress,
) -> Result<Vec<Vec<f32>>, Error> {
    #[cfg(feature = "llama")]
    return local::llama::similarities(reference, rows, columns, progress);
    #[cfg(not(feature = "llama"))]
    {
        let _ = (reference, rows, columns, progress);
        Err(Error::NotBuilt)
    }
}

impl Steer {
    /// Fails unless its file is a control vector.
    pub fn check(&self) -> Result<(), Error> {
        #[cfg(feature = "llama")]
        local::llama::steering::read(self)?;
        Ok(())
    }

    /// Fails unless it can steer this model.
    pub fn check_for(&self, model: &ModelInfo) -> Result<(), Error> {
        let _shape = model.shape.ok_or(Error::Unsteerable)?;
        #[cfg(feature = "llama")]
        local::llama::steering::sum(std::slice::from_ref(self), _shape)?;
        Ok(())
    }

    /// The SHA-256 of the model that it was found in, if its file says.
    pub fn found_in(&self) -> Option<String> {
        #[cfg(feature = "llama")]
        return local::llama::steering::read(self).ok()?.model;
        #[cfg(not(feature = "llama"))]
        None
    }
}

/// The file of a control vector that adds `direction` to the output of a `layer` of this `model`.
pub fn control_vector(
    model: &ModelInfo,
    layer: usize,
    direction: &[f32],
) -> Result<Vec<u8>, Error> {
    #[cfg(feature = "llama")]
    return convert::control_vector(model, layer, direction);
    #[cfg(not(feature = "llama"))]
    {
        let _ = (model, layer, direction);
        Err(Error::NotBuilt)
    }
}
