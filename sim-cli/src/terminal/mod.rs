//! Writes to the terminal: progress, log lines, results and the exit status.

pub(crate) mod console;
mod eta;
pub(crate) mod exit_status;
pub(crate) mod layout;
pub(crate) mod output;
pub(crate) mod profile;
pub(crate) mod run_summary;
mod server_usage;
