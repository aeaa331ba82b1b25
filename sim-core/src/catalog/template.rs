//! Sentences with slots for people's names and attributes. Filling a slot never parses what goes
//! into it.

use crate::ids::AttributeId;

/// A sentence with slots. [`Template::fill`] puts people into them.
#[derive(Clone, Debug, Default)]
pub struct Template(pub Vec<TemplatePiece>);

#[derive(Clone, Debug)]
pub enum TemplatePiece {
    Text(String),
    Slot(SlotOwner, SlotField),
}

/// Whom a slot describes: the agent, or the other person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SlotOwner {
    Me,
    Other,
}

/// What a slot shows of its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotField {
    Name,
    FirstName,
    Attribute(AttributeId),
}

impl Template {
    pub fn slots(&self) -> impl Iterator<Item = (SlotOwner, SlotField)> + '_ {
        self.0.iter().filter_map(|piece| match piece {
            TemplatePiece::Slot(owner, field) => Some((*owner, *field)),
            TemplatePiece::Text(_) => None,
        })
    }

    /// Returns the text, with "someone" in place of each slot.
    pub fn words(&self) -> String {
        let piece = |piece: &TemplatePiece| match piece {
            TemplatePiece::Text(text) => text.clone(),
            TemplatePiece::Slot(..) => "someone".into(),
        };
        self.0.iter().map(piece).collect()
    }

    pub fn mentions_other(&self) -> bool {
        self.slots().any(|(owner, _)| owner == SlotOwner::Other)
    }
}
