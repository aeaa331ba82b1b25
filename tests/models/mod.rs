//! These tests cover language models, run locally or behind a server.

#[cfg(feature = "llama")]
pub(crate) mod real_model;
