//! STUB

pub(crate) mod companions;
pub(crate) mod consequence;
pub(crate) mod eval_context;
pub(crate) mod schedule;
