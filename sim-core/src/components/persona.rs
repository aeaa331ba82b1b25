//! The components of an agent's entity.

use bevy_ecs::component::Component;
use smallvec::SmallVec;

use crate::ids::AgentId;
use crate::rng::AgentKey;

/// Who someone is now.
#[derive(Component, Clone, Debug, PartialEq)]
pub struct Persona {
    pub name: String,
    pub key: AgentKey,
    /// One value for each of the catalog's attributes.
    pub attributes: Vec<f64>,
}

impl Persona {
    pub fn first_name(&self) -> &str {
        let mut words = self.name.split(' ');
        let first = words.next().unwrap_or_default();
        // As in "Moss, Ada".
        words.next().filter(|_| first.ends_with(',')).unwrap_or(first)
    }
}

/// One value for each of the catalog's stats. A few lie in the table itself, which saves a read.
#[derive(Component)]
pub(crate) struct Stats(pub(crate) SmallVec<[f64; 4]>);

/// For each kind of question, the option that the agent holds to, if any.
#[derive(Component)]
pub(crate) struct Picks(pub(crate) Vec<Option<u8>>);

/// All that a mind may look up. Stats, ties and memories reach it only inside a question.
pub trait Personas: Sync {
    fn persona(&self, agent: AgentId) -> &Persona;
}
