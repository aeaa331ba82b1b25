//! STUB

pub(crate) mod read;
pub(crate) mod tool_formats;

