//! Reads a stored run: opening it, finding its agents, and stepping through its ticks again.

pub(crate) mod agent_names;
pub(crate) mod history;
pub(crate) mod open;
