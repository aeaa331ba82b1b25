//! The state that each agent has, as ECS components.
//!
//! Start with `persona.rs`, which says who an agent is, and `life.rs`, which holds its money, job
//! and family. The code that changes them is in `society/`.

pub(crate) mod family;
pub(crate) mod life;
pub(crate) mod memory;
pub(crate) mod money;
pub(crate) mod persona;
pub(crate) mod stats;
