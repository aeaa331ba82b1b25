//! The tables of a run: their columns, how they are built, and their digest.

pub(crate) mod builder;
pub(crate) mod chunks;
pub(crate) mod definitions;
mod dictionary;
pub(crate) mod digest;
mod log_tables;
mod place_tables;
mod society_tables;
