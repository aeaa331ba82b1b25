//! Lets a caller follow long work, and stop it.

use sim_llm::{Progress, Quiet};

/// An observer of a run's progress, which may also stop the run.
pub trait Watcher: Progress {
    /// Reports that a stage has begun.
    fn started(&self, _stage: Stage) {}

    /// Reports that a tick, or another unit of the stage's work, has ended.
    fn ticked(&self, _tick: u32) {}

    /// Reports progress within one unit of work.
    fn detail(&self, _text: &str) {}

    /// Returns whether to stop after the current tick. [`Progress::cancelled`] abandons that tick
    /// instead.
    fn stopping(&self) -> bool {
        false
    }
}

impl Watcher for Quiet {}

/// A stretch of work: the ticks after `from`, up to `to`.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    /// The name of the work, such as "running" or "replaying".
    pub task: &'static str,
    /// The name of what is counted, which is usually "tick".
    pub unit: &'static str,
    pub from: u32,
    pub to: u32,
    /// The most tokens that the model will evaluate, if there is a limit.
    pub tokens: Option<u64>,
    /// Whether the work checks [`Watcher::stopping`]. If not, an interruption ends the program.
    pub stops: bool,
}

impl Stage {
    pub fn new(task: &'static str, from: u32, to: u32) -> Self {
        Self { task, unit: "tick", from, to, tokens: None, stops: from < to }
    }

    /// Makes a stage for work that has nothing to save until it is done.
    pub fn all_or_nothing(task: &'static str, unit: &'static str, count: usize) -> Self {
        Self { unit, stops: false, ..Self::new(task, 0, count as u32) }
    }
}
