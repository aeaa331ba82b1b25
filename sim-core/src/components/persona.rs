//! An agent's name and attributes, and how they fill the slots of a sentence.

use std::fmt::Write;

use bevy_ecs::component::Component;

use crate::catalog::template::{SlotField, SlotOwner, Template, TemplatePiece};
use crate::catalog::{AttributeKind, Catalog};
use crate::ids::AgentId;
use crate::rng::AgentKey;

/// An agent's name, random key and current attributes.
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
        // A name such as "Moss, Ada" has the first name second.
        words.next().filter(|_| first.ends_with(',')).unwrap_or(first)
    }
}

/// The personas, which are all that a mind may look up. Stats, ties and memories reach a mind only
/// inside a question.
pub trait Personas: Sync {
    fn persona(&self, agent: AgentId) -> &Persona;
}

impl Template {
    /// Fills the slots from these people. Loading a world checks that `other` is present wherever a
    /// template mentions them.
    pub fn fill(&self, catalog: &Catalog, me: &Persona, other: Option<&Persona>) -> String {
        let mut out = String::new();
        for piece in &self.0 {
            match (piece, other) {
                (TemplatePiece::Text(text), _) => out.push_str(text),
                (TemplatePiece::Slot(SlotOwner::Me, field), _) => {
                    field.write(catalog, me, &mut out)
                }
                (TemplatePiece::Slot(SlotOwner::Other, field), Some(other)) => {
                    field.write(catalog, other, &mut out);
                }
                (TemplatePiece::Slot(SlotOwner::Other, _), None) => out.push_str("someone"),
            }
        }
        out
    }
}

impl SlotField {
    fn write(self, catalog: &Catalog, persona: &Persona, out: &mut String) {
        match self {
            Self::Name => out.push_str(&persona.name),
            Self::FirstName => out.push_str(persona.first_name()),
            Self::Attribute(id) => {
                let value = persona.attributes[id.index()];
                match &catalog.attributes[id.index()].kind {
                    AttributeKind::Category(values) => out.push_str(&values[value as usize]),
                    AttributeKind::Truth => out.push_str(if value == 0.0 { "no" } else { "yes" }),
                    AttributeKind::Number { integer, .. } => {
                        // Writing to a string cannot fail.
                        let _ = write!(out, "{value:.*}", usize::from(!integer));
                    }
                }
            }
        }
    }
}
