//! Tests of the built-in worlds, and of the commands for writing a world.

mod authoring;
pub(crate) mod built_in;
mod judge;
mod names;
