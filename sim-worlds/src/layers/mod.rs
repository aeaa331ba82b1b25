//! A world's TOML text: its layers, how they merge, and which layer each key came from.

pub(crate) mod built_in;
pub(crate) mod merge;
pub(crate) mod origins;
pub(crate) mod world_text;
