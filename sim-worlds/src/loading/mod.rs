//! STUB

pub(crate) mod packed_world;
