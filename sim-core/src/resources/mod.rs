//! The state that belongs to every society as a whole, as ECS resources. Plugins add their own.
//!
//! Start with `roster.rs`, which says who is here and where each agent's state is.

pub(crate) mod archive;
pub(crate) mod clock;
pub(crate) mod numbers;
pub(crate) mod places;
pub(crate) mod roster;
