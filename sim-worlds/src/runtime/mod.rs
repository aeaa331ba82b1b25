//! The parts that mechanisms share during a tick: evaluation over many agents, schedules and
//! effects.

pub(crate) mod companions;
mod consequence;
mod eval_context;
mod parallel;
mod schedule;

pub(crate) use self::consequence::{Consequence, Effects, set_stat};
pub(crate) use self::eval_context::EvalContext;
pub(crate) use self::parallel::{Chunks, parallel_collect};
pub(crate) use self::schedule::Schedule;
