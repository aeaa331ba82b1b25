//! Reads people from a table, or from the persona files of other tools.

pub(crate) mod read;
pub(crate) mod tool_formats;
