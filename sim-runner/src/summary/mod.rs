//! A run's summary, and the counts and warnings that go into it.

pub(crate) mod counters;
pub(crate) mod run_summary;
mod stored;
mod warnings;
pub(crate) mod world_health;
