//! Reads a run's tables back.

pub(crate) mod cell;
pub(crate) mod comparison;
pub(crate) mod cursor;
mod part_reader;
pub(crate) mod recorded;
pub(crate) mod scan;
