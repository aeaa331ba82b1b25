//! The state that each agent has, as ECS components.

pub(crate) mod family;
pub(crate) mod life;
pub(crate) mod memory;
pub(crate) mod money;
pub(crate) mod persona;
pub(crate) mod stats;
