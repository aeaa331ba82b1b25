//! These tests cover making a run, and resuming, replaying and planning one.

mod command_line;
mod plan;
mod replay;
pub(crate) mod resume;
