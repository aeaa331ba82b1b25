//! These tests cover the built-in worlds, and the commands for writing a world.

mod actions;
mod authoring;
pub(crate) mod built_in;
mod judge;
mod names;
mod prompts;
