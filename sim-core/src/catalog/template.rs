//! Sentences with slots for people. Filling a slot never parses what goes into it.

use std::fmt::Write;

use super::{AttributeKind, Catalog};
use crate::components::persona::Persona;
use crate::ids::AttributeId;

#[derive(Clone, Debug, Default)]
pub struct Template(pub Vec<TemplatePiece>);

#[derive(Clone, Debug)]
pub enum TemplatePiece {
    Text(String),
    Slot(SlotOwner, SlotField),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SlotOwner {
    Me,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotField {
    Name,
    FirstName,
    Attribute(AttributeId),
}

impl Template {
    pub fn slots(&self) -> impl Iterator<Item = (SlotOwner, SlotField)> + '_ {
        self.0.iter().filter_map(|piece| match piece {
            TemplatePiece::Slot(who, field) => Some((*who, *field)),
            TemplatePiece::Text(_) => None,
        })
    }

    /// Without its slots.
    pub fn words(&self) -> String {
        let piece = |piece: &TemplatePiece| match piece {
            TemplatePiece::Text(text) => text.clone(),
            TemplatePiece::Slot(..) => "someone".into(),
        };
        self.0.iter().map(piece).collect()
    }

    pub fn mentions_other(&self) -> bool {
        self.slots().any(|(who, _)| who == SlotOwner::Other)
    }

    /// Loading a world checks that `other` is present wherever a template mentions them.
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
