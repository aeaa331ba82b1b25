//! Sentences with slots for people's names and attributes, and for numbers. Filling a slot never
//! parses what goes into it.

use crate::ids::{AttributeId, NumberId};

/// A sentence with slots. [`Template::fill`] puts people into them.
#[derive(Clone, Debug, Default)]
pub struct Template(pub Vec<TemplatePiece>);

#[derive(Clone, Debug)]
pub enum TemplatePiece {
    Text(String),
    Slot(SlotOwner, SlotField),
    Number(NumberId),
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
            TemplatePiece::Text(_) | TemplatePiece::Number(_) => None,
        })
    }

    pub fn numbers(&self) -> impl Iterator<Item = NumberId> + '_ {
        self.0.iter().filter_map(|piece| match piece {
            TemplatePiece::Number(id) => Some(*id),
            TemplatePiece::Text(_) | TemplatePiece::Slot(..) => None,
        })
    }

    /// Returns the pieces from the first slot of the last sentence on.
    pub fn last_sentence_mut(&mut self) -> &mut [TemplatePiece] {
        let mut start = 0;
        // A parameter's text is a piece of its own, so neighbouring texts are read as one.
        let mut text = String::new();
        for (index, piece) in self.0.iter().enumerate() {
            if let TemplatePiece::Text(more) = piece {
                text += more;
                if sentence_ends(&text).any(|end| end < text.len()) {
                    start = index + 1;
                }
            } else {
                if sentence_ends(&text).last() == Some(text.len()) {
                    start = index;
                }
                text.clear();
            }
        }
        &mut self.0[start..]
    }

    /// Returns the text, with "someone" in place of each person's slot and "some" for each number.
    pub fn words(&self) -> String {
        let piece = |piece: &TemplatePiece| match piece {
            TemplatePiece::Text(text) => text.clone(),
            TemplatePiece::Slot(..) => "someone".into(),
            TemplatePiece::Number(_) => "some".into(),
        };
        self.0.iter().map(piece).collect()
    }

    pub fn mentions_other(&self) -> bool {
        self.slots().any(|(owner, _)| owner == SlotOwner::Other)
    }
}

/// Returns the offset after each sentence that ends in `text`, and after the spaces that follow it.
pub fn sentence_ends(text: &str) -> impl Iterator<Item = usize> {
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
