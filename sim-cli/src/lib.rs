//! The runner: it joins a world, a mind and a run folder. The `populace` binary is its front end.

mod error;
mod job;
mod probe;
mod run;
mod summary;

pub use error::Error;
pub use job::{Checked, Job, Watcher};
pub use probe::{ProbeReport, ProbeResult};
pub use summary::{Dialogue, MetricSummary, QuestionSummary, Summary, Turn};
