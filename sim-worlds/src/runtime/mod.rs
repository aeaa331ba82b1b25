//! The parts that mechanisms share during a tick: its phases, evaluation over many agents, and
//! effects.

pub(crate) mod audience;
pub(crate) mod companions;
mod consequence;
mod eval_context;
mod parallel;
mod phase;
mod recurrence;
pub(crate) mod treatments;

pub(crate) use self::consequence::{Consequence, Effects, set_stat};
pub(crate) use self::eval_context::{EvalContext, Person, sort_key};
pub(crate) use self::parallel::{concat, parallel_collect, parallel_parts};
pub(crate) use self::phase::Phase;
pub(crate) use self::recurrence::Recurrence;
