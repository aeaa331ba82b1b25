//! An agent's name and attributes, and how they fill the slots of a sentence.

use std::fmt::Write;

use bevy_ecs::component::Component;

use crate::catalog::template::{SlotField, SlotOwner, Template, TemplatePiece, sentence_ends};
use crate::catalog::{Attribute, AttributeKind, Catalog};
use crate::ids::AgentId;
use crate::rng::AgentKey;

/// An agent's name, random key and current attributes.
#[derive(Component, Clone, Debug)]
pub struct Persona {
    pub name: String,
    pub key: AgentKey,
    /// One value for each of the catalog's attributes. A gap is NaN.
    pub attributes: Vec<f64>,
}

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

impl Template {
    /// Fills the slots from these people, and leaves out each sentence that would show a gap.
    /// Loading a world checks that `other` is present wherever a template mentions them.
    pub fn fill(&self, catalog: &Catalog, me: &Persona, other: Option<&Persona>) -> String {
        let mut out = String::new();
        let mut sentence_start = 0;
        let mut has_gap = false;
        for piece in &self.0 {
            let (field, person) = match piece {
                TemplatePiece::Text(text) => {
                    let mut written = 0;
                    for end in sentence_ends(text) {
                        out.push_str(&text[written..end]);
                        out.truncate(if has_gap { sentence_start } else { out.len() });
                        (written, sentence_start, has_gap) = (end, out.len(), false);
                    }
                    out.push_str(&text[written..]);
                    continue;
                }
                TemplatePiece::Slot(SlotOwner::Me, field) => (*field, Some(me)),
                TemplatePiece::Slot(SlotOwner::Other, field) => (*field, other),
            };
            let is_persona = matches!(field, SlotField::Attribute(id) if catalog.attributes[id.index()].name == Attribute::PERSONA);
            match (field, person) {
                (_, None) => out.push_str("someone"),
                (SlotField::Attribute(id), Some(person))
                    if person.attribute(id.index()).is_none() =>
                {
                    has_gap |= !is_persona;
                }
                (_, Some(person)) => field.write(catalog, person, &mut out),
            }
            if is_persona && !has_gap {
                sentence_start = out.len();
            }
        }
        out.truncate(if has_gap { sentence_start } else { out.len() });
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
