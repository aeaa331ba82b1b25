//! The state that each agent has, as ECS components.

pub(crate) mod life;
pub(crate) mod memory;
pub(crate) mod persona;
