//! How a caller follows long work.

use sim_llm::{Progress, Quiet};

/// Follows a run, and may stop it.
pub trait Watcher: Progress {
    fn started(&self, _stage: Stage) {}

    fn ticked(&self, _tick: u32) {}

    /// Says how far it has come between two counts.
    fn detail(&self, _text: &str) {}

    /// Whether to stop after the tick under way. [`Progress::cancelled`] abandons that tick.
    fn stopping(&self) -> bool {
        false
    }
}

impl Watcher for Quiet {}

/// A stretch of work: the ticks after `from`, up to `to`.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    /// Such as "running" or "replaying".
    pub task: &'static str,
    /// What is counted, if not ticks.
    pub unit: &'static str,
    pub from: u32,
    pub to: u32,
    /// The most that the model will evaluate, if there is a limit.
    pub tokens: Option<u64>,
    /// Whether the work heeds [`Watcher::stopping`]. If not, an interruption ends the program.
    pub stops: bool,
}

impl Stage {
    pub fn new(task: &'static str, from: u32, to: u32) -> Self {
        Self { task, unit: "tick", from, to, tokens: None, stops: from < to }
    }

    /// Of work that has nothing to save until it is done.
    pub fn all_or_nothing(task: &'static str, unit: &'static str, count: usize) -> Self {
        Self { unit, stops: false, ..Self::new(task, 0, count as u32) }
    }
}
