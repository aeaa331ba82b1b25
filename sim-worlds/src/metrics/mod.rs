//! STUB

pub(crate) mod life_reward;
pub(crate) mod measures;
pub(crate) mod pagerank;
