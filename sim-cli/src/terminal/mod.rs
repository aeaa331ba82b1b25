//! Output to the terminal: progress, logs and the layout of text.

pub(crate) mod console;
pub(crate) mod eta;
pub(crate) mod layout;
