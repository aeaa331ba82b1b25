//! The runner: it joins a world, a mind and a run folder. The `populace` binary is its front end.

mod check;
mod error;
mod health;
mod history;
mod job;
mod plan;
mod probe;
mod replay;
mod resume;
mod run;
mod scaffold;
mod simulation;
mod summary;
mod trial;
mod understudy;
mod watcher;

pub use check::{Checked, ShownPrompt};
pub use error::Error;
pub use job::Job;
pub use plan::Forecast;
pub use probe::{ProbeReport, ProbeResult};
pub use replay::{Replay, replay};
pub use resume::Resume;
pub use scaffold::{Created, create};
pub use summary::{Dialogue, MetricSummary, QuestionSummary, Summary, Turn};
pub use trial::Sample;
pub use watcher::{Stage, Watcher};
