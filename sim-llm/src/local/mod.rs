//! Runs a model in this process.
//!
//! Only `llama` needs llama.cpp. The other modules are plain Rust, so their tests run without it.

pub(crate) mod grammar;
pub(crate) mod kernels;
#[cfg(feature = "llama")]
pub(crate) mod llama;
pub(crate) mod prefix_cache;
pub(crate) mod prefix_tree;
pub(crate) mod sampler;
