//! The state that belongs to the society as a whole.

pub(crate) mod board;
pub(crate) mod network;

pub(crate) mod registry;
