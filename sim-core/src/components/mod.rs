//! The state that every agent has in every world, as ECS components. Plugins add their own.
//!
//! Start with `persona.rs`, which says who an agent is. The code that changes these components is
//! in `society/`.

pub(crate) mod memory;
pub(crate) mod persona;
pub(crate) mod ties;

use bevy_ecs::component::{Component, Mutable};

use crate::sections::Saved;

/// A component that every agent of a world has, from its arrival until it is archived.
pub trait AgentComponent: Component<Mutability = Mutable> + Default + PartialEq + Saved {
    /// Returns the few numbers that the archive keeps of the component, once its agent is gone.
    fn remains(&self) -> Vec<u32> {
        Vec::new()
    }

    /// Makes the component of an archived agent. The list is empty if nothing was kept.
    fn from_remains(_remains: &[u32]) -> Self {
        Self::default()
    }
}

/// Makes room for one more item in a full list. Every agent has such lists, so they grow by a
/// quarter and do not double.
#[inline]
fn make_room<T>(list: &mut Vec<T>) {
    if list.len() == list.capacity() {
        list.reserve_exact(2 + list.len() / 4);
    }
}
