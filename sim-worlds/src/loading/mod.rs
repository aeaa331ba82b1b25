//! Reads a world's text from disk, applies overrides to it, and packs it for a run to store.

pub(crate) mod overrides;
pub(crate) mod packed_world;
pub(crate) mod read;
pub(crate) mod variants;
