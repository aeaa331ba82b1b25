//! Fills the slots of sentences with people's names and attributes, and with numbers. A sentence
//! is left out if one of its slots has nothing to show.

use std::fmt::Write;

use smallvec::SmallVec;

use crate::catalog::number::NumberValues;
use crate::catalog::template::{SlotField, SlotOwner, Template, TemplatePiece, sentence_ends};
use crate::catalog::{Attribute, AttributeKind, Catalog, QuestionKind};
use crate::components::memory::Memory;
use crate::components::persona::{Persona, Personas};
use crate::ids::{AgentId, AttributeId, CueId, NumberId};

/// The people and the numbers that go into slots. Loading a world checks that `other` is present
/// wherever a template mentions them.
#[derive(Clone, Copy)]
pub struct SlotFiller<'a> {
    catalog: &'a Catalog,
    me: &'a Persona,
    other: Option<&'a Persona>,
    numbers: &'a [(NumberId, f64)],
    hides_traits: bool,
    names_other_in_full: bool,
}

type NumberIds = SmallVec<[NumberId; 8]>;

impl<'a> SlotFiller<'a> {
    pub fn new(
        catalog: &'a Catalog,
        me: &'a Persona,
        other: Option<&'a Persona>,
        numbers: &'a NumberValues,
    ) -> Self {
        Self {
            catalog,
            me,
            other,
            numbers: numbers.all(),
            hides_traits: false,
            names_other_in_full: false,
        }
    }

    /// Returns the filler for a persona or a cue, which also leaves out each sentence that would
    /// show a [hidden](Catalog::hides) trait.
    pub fn hiding_traits(self) -> Self {
        Self { hides_traits: true, ..self }
    }

    /// Returns the filler that gives the other person's full name for their first name, if that is
    /// `needed` to tell them from a namesake.
    pub fn naming_other_in_full(self, needed: bool) -> Self {
        Self { names_other_in_full: needed && self.catalog.tells_namesakes_apart, ..self }
    }

    pub fn fill(&self, template: &Template) -> String {
        let mut text = String::new();
        self.append(template, &mut text);
        text
    }

    /// Appends a filled template to `out`.
    pub(crate) fn append(&self, template: &Template, out: &mut String) {
        // Most templates lack nothing, and then it does not matter where their sentences end.
        if template.0.iter().any(|piece| self.lacks(piece)) {
            return out.push_str(&self.write(template).text);
        }
        for piece in &template.0 {
            match *piece {
                TemplatePiece::Text(ref text) => out.push_str(text),
                TemplatePiece::Slot(owner, field) => self.write_field(owner, field, out),
                TemplatePiece::Number(id) => out.push_str(&self.number_text(id)),
            }
        }
    }

    fn number_text(&self, id: NumberId) -> String {
        let number = &self.catalog.numbers[id.index()];
        self.value(id).map_or("unknown".into(), |value| number.text(value))
    }

    /// Returns these rounded `values`, marked with which of them a choice's prompt shows when these
    /// `cues` hold.
    pub fn number_values(
        &self,
        kind: &QuestionKind,
        cues: &[CueId],
        values: Vec<(NumberId, f64)>,
    ) -> NumberValues {
        let filler = SlotFiller { numbers: &values, ..*self };
        let mut shown = NumberIds::new();
        let cues = cues.iter().map(|cue| &self.catalog.cues[cue.index()].text);
        for template in cues.chain([&kind.persona]) {
            filler.hiding_traits().add_shown(template, &mut shown);
        }
        for template in [&kind.ask, &kind.lead] {
            filler.add_shown(template, &mut shown);
        }
        NumberValues::new(values, &shown)
    }

    /// Adds the numbers of the sentences that are not left out.
    fn add_shown(&self, template: &Template, shown: &mut NumberIds) {
        if template.numbers().next().is_none() {
            return;
        }
        // Most templates lack nothing, and then no text has to be written.
        match template.0.iter().any(|piece| self.lacks(piece)) {
            true => shown.extend(self.write(template).numbers),
            false => shown.extend(template.numbers()),
        }
    }

    fn write(&self, template: &Template) -> FilledText {
        let mut out = FilledText::default();
        for piece in &template.0 {
            match *piece {
                TemplatePiece::Text(ref text) => out.push_text(text),
                // A written persona is whole sentences, which no gap beside it takes away.
                TemplatePiece::Slot(owner, field) if self.is_written_persona(field) => {
                    out.end_sentence();
                    if !self.lacks(piece) {
                        self.write_field(owner, field, &mut out.text);
                    }
                    out.end_sentence();
                }
                _ if self.lacks(piece) => out.has_gap = true,
                TemplatePiece::Slot(owner, field) => self.write_field(owner, field, &mut out.text),
                TemplatePiece::Number(id) => {
                    out.text += &self.number_text(id);
                    out.numbers.push(id);
                }
            }
        }
        out.end_sentence();
        out
    }

    /// Returns whether a piece is a slot that has nothing to show.
    fn lacks(&self, piece: &TemplatePiece) -> bool {
        match *piece {
            TemplatePiece::Slot(owner, SlotField::Attribute(id)) => {
                self.person(owner).is_some_and(|person| person.attribute(id.index()).is_none())
                    || self.hides(owner, id)
            }
            TemplatePiece::Number(id) => {
                let number = &self.catalog.numbers[id.index()];
                (self.value(id).is_none() && !number.is_needed)
                    || number.attributes.iter().any(|&(owner, id)| self.hides(owner, id))
            }
            TemplatePiece::Text(_) | TemplatePiece::Slot(..) => false,
        }
    }

    fn hides(&self, owner: SlotOwner, id: AttributeId) -> bool {
        self.hides_traits && self.person(owner).is_some_and(|person| self.catalog.hides(person, id))
    }

    fn is_written_persona(&self, field: SlotField) -> bool {
        let attributes = &self.catalog.attributes;
        matches!(field, SlotField::Attribute(id) if attributes[id.index()].name == Attribute::PERSONA)
    }

    fn person(&self, owner: SlotOwner) -> Option<&'a Persona> {
        if owner == SlotOwner::Me { Some(self.me) } else { self.other }
    }

    fn value(&self, number: NumberId) -> Option<f64> {
        self.numbers.iter().find_map(|&(id, value)| (id == number).then_some(value))
    }

    fn write_field(&self, owner: SlotOwner, field: SlotField, out: &mut String) {
        let Some(person) = self.person(owner) else { return out.push_str("someone") };
        match field {
            SlotField::Name => out.push_str(&person.name),
            SlotField::FirstName if owner == SlotOwner::Other && self.names_other_in_full => {
                out.push_str(&person.name)
            }
            SlotField::FirstName => out.push_str(person.first_name()),
            SlotField::Attribute(id) => {
                let value = person.attributes[id.index()];
                match &self.catalog.attributes[id.index()].kind {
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

impl Template {
    /// Fills a sentence that has no numbers, such as a memory's, from these people.
    pub fn fill(&self, catalog: &Catalog, me: &Persona, other: Option<&Persona>) -> String {
        SlotFiller::new(catalog, me, other, NumberValues::NONE).fill(self)
    }
}

/// A text that is being written, with the numbers in it.
#[derive(Default)]
struct FilledText {
    text: String,
    numbers: NumberIds,
    /// The lengths of `text` and of `numbers` when the current sentence began.
    sentence_start: (usize, usize),
    /// Whether the current sentence is to be left out.
    has_gap: bool,
}

impl FilledText {
    /// Appends a template's own text. A sentence may end just before it, as when a parameter or a
    /// category's value ends with a full stop.
    fn push_text(&mut self, text: &str) {
        let spaces = text.len() - text.trim_start().len();
        let begun = &self.text[self.sentence_start.0..];
        let follows_end =
            sentence_ends(&format!("{begun}{text}")).any(|end| end == begun.len() + spaces);
        let mut written = 0;
        for end in follows_end.then_some(spaces).into_iter().chain(sentence_ends(text)) {
            self.text.push_str(&text[written..end]);
            self.end_sentence();
            written = end;
        }
        self.text.push_str(&text[written..]);
    }

    fn end_sentence(&mut self) {
        if std::mem::take(&mut self.has_gap) {
            let (text_length, number_count) = self.sentence_start;
            self.text.truncate(text_length);
            self.numbers.truncate(number_count);
        }
        self.sentence_start = (self.text.len(), self.numbers.len());
    }
}

impl Memory {
    /// Returns the memory in its owner's words. With `in_full`, the person that it is about has
    /// their full name.
    pub fn text(
        &self,
        catalog: &Catalog,
        people: &dyn Personas,
        owner: AgentId,
        in_full: bool,
    ) -> String {
        let mut text = String::new();
        self.write_text(catalog, people, owner, in_full, &mut text);
        text
    }

    /// Appends the memory's [`text`](Self::text) to `out`.
    pub fn write_text(
        &self,
        catalog: &Catalog,
        people: &dyn Personas,
        owner: AgentId,
        in_full: bool,
        out: &mut String,
    ) {
        let about = self.about.map(|about| people.persona(about));
        let start = out.len();
        let filler = SlotFiller::new(catalog, people.persona(owner), about, NumberValues::NONE);
        filler.naming_other_in_full(in_full).append(&catalog.memories[self.kind.index()].text, out);
        if let Some(quote) = self.quote() {
            out.truncate(start + out[start..].trim_end_matches('.').len());
            out.extend([": \"", quote, "\""]);
        }
    }
}
