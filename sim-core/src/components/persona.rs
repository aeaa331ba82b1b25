//! An agent's name and attributes.

use bevy_ecs::component::Component;

use crate::catalog::Catalog;
use crate::ids::{AgentId, AttributeId};
use crate::rng::AgentKey;

/// An agent's name, random key and current attributes.
#[derive(Component, Clone, Debug)]
pub struct Persona {
    pub name: String,
    pub key: AgentKey,
    /// One value for each of the catalog's attributes. A gap is NaN.
    pub attributes: Vec<f64>,
}

/// The tick at which an agent joined the society. It is also what marks an entity as an agent.
#[derive(Component, Clone, Copy, Debug, PartialEq)]
pub(crate) struct ArrivalTick(pub(crate) u32);

impl PartialEq for Persona {
    /// Two gaps are equal.
    fn eq(&self, other: &Self) -> bool {
        let [own, others] = [self, other]
            .map(|persona| (0..persona.attributes.len()).map(|index| persona.attribute(index)));
        self.name == other.name && self.key == other.key && own.eq(others)
    }
}

impl Persona {
    /// Returns the value of the attribute at `index`, or `None` for a gap.
    pub fn attribute(&self, index: usize) -> Option<f64> {
        Some(self.attributes[index]).filter(|value| !value.is_nan())
    }

    pub fn first_name(&self) -> &str {
        let mut words = self.name.split(' ');
        let first = words.next().unwrap_or_default();
        // A name such as "Moss, Ada" has the first name second.
        words.next().filter(|_| first.ends_with(',')).unwrap_or(first)
    }
}

/// The personas, which are all that a mind may look up. Stats, ties and memories reach a mind only
/// inside a question.
pub trait Personas: Sync {
    fn persona(&self, agent: AgentId) -> &Persona;
}

impl Catalog {
    /// Returns whether prompts hide this attribute of a person: it is a trait that was sampled, and
    /// the person has a written persona.
    #[inline]
    pub fn hides(&self, persona: &Persona, attribute: AttributeId) -> bool {
        self.hidden_traits.hides(&persona.attributes, attribute)
    }
}
