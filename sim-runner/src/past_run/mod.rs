//! Reads a stored run: opening it, finding its agents, and stepping through its ticks again.

pub(crate) mod history;
pub(crate) mod open;
pub(crate) mod roster;
