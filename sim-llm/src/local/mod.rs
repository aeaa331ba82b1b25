//! Runs a model in this process.
//!
//! Only `llama` needs llama.cpp. The other modules are plain Rust, so their tests run without it.

mod grammar;
mod kernels;
#[cfg(feature = "llama")]
pub(crate) mod llama;
mod prefix_cache;
mod prefix_tree;
mod sampler;
