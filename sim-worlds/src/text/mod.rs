//! STUB

pub(crate) mod merge;
pub(crate) mod origins;
pub(crate) mod world_text;
