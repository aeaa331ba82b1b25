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

    /// Returns the slots of the last sentence.
    pub fn last_slots(&self) -> Vec<(SlotOwner, SlotField)> {
        let mut slots = Vec::new();
        let mut has_ended = false;
        for piece in &self.0 {
            match piece {
                TemplatePiece::Slot(owner, field) => {
                    slots.retain(|_| !has_ended);
                    has_ended = false;
                    slots.push((*owner, *field));
                }
                TemplatePiece::Text(text) => {
                    slots.retain(|_| sentence_ends(text).all(|end| end == text.len()));
                    has_ended = sentence_ends(text).last() == Some(text.len());
                }
            }
        }
        slots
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

/// Returns the offset after each sentence that ends in `text`, and after the spaces that follow it.
pub(crate) fn sentence_ends(text: &str) -> impl Iterator<Item = usize> {
    const ABBREVIATIONS: [&str; 10] =
        ["Mr", "Mrs", "Ms", "Dr", "Prof", "St", "No", "approx", "ca", "vs"];
    text.match_indices(['.', '!', '?', '\n', '。']).filter_map(|(at, mark)| {
        let rest = text[at + mark.len()..].trim_start_matches(['"', '\'', '”', '’', ')']);
        let next = rest.trim_start();
        let is_followed = next.len() < rest.len() || ["\n", "。"].contains(&mark);
        let word = text[..at].rsplit(' ').next().unwrap_or_default();
        // Initials, as in "U.S.", have points of their own.
        let is_abbreviation = ABBREVIATIONS.contains(&word)
            || word.contains('.')
                && word
                    .split('.')
                    .all(|letter| letter.len() == 1 && letter.starts_with(char::is_alphabetic))
            || next.starts_with(|c: char| c.is_lowercase() || c.is_ascii_digit());
        (is_followed && !(mark == "." && is_abbreviation)).then(|| text.len() - next.len())
    })
}
