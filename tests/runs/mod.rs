//! Tests of making a run, and of resuming, replaying and planning one.

mod command_line;
mod plan;
mod replay;
pub(crate) mod resume;
