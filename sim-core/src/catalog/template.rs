//! Sentences with slots for people. Filling a slot never parses what goes into it.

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
}
