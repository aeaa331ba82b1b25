//! Finds the texts that vary between a question's prompts: written personas and other attributes'
//! values, places' names and descriptions, quotes in memories, and words that were heard or posted.

use std::collections::BTreeSet;

use sim_core::{
    AgentId, Attribute, AttributeId, AttributeKind, Catalog, Factor, Memory, MemoryKindId,
    NumberId, Persona, Personas, QuestionKind, Situation, SlotField, SlotOwner, SpeechForm,
    Template,
};
use smallvec::SmallVec;

use crate::client::cache::TextHash;

/// Where in a prompt a text stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TextSource {
    /// A category's value. With a `factor`, only that cue or kind of memory shows it.
    Slot {
        owner: SlotOwner,
        attribute: AttributeId,
        factor: Option<Factor>,
    },
    /// The value of a category that an expression gives, such as a place's description.
    Label {
        number: NumberId,
        factor: Option<Factor>,
    },
    Quote,
    Words,
}

/// One text in one prompt.
#[derive(Clone, Copy)]
pub(crate) struct Passage<'a> {
    /// The index of the text's source among the question's.
    pub(crate) source: usize,
    pub(crate) text: &'a str,
    pub(crate) hash: TextHash,
    /// The index of an attribute's value, or of the kind of memory that has a quote.
    pub(crate) index: usize,
}

impl Passage<'_> {
    /// Returns the key of the text's reading, which depends on where the text stands.
    pub(crate) fn reading_key(&self) -> TextHash {
        self.hash.numbered(self.source)
    }
}

pub(crate) type Passages<'a> = SmallVec<[Passage<'a>; 8]>;

impl TextSource {
    /// Returns the sources of a question's texts.
    pub(crate) fn of(catalog: &Catalog, kind: &QuestionKind) -> Vec<Self> {
        let own = [&kind.persona, &kind.ask, &kind.lead].map(|text| (text, None));
        let cues = kind
            .shown_cues(catalog)
            .map(|cue| (&catalog.cues[cue.index()].text, Some(Factor::Cue(cue))));
        let memories = (kind.recallable(catalog).iter().enumerate())
            .map(|(id, memory)| (&memory.text, Some(Factor::Memory(id.into()))));
        let mut sources = Vec::new();
        for (template, factor) in own.into_iter().chain(cues).chain(memories) {
            for (owner, attribute) in category_slots(catalog, template) {
                let source = Self::Slot { owner, attribute, factor };
                sources.extend((!sources.contains(&source)).then_some(source));
            }
            for number in template.numbers().filter(|&id| !labels(catalog, id).is_empty()) {
                let is_new = |source: &Self| !matches!(*source, Self::Label { number: known, .. } if known == number);
                if sources.iter().all(is_new) {
                    sources.push(Self::Label { number, factor });
                }
            }
        }
        sources.extend((!kind.recallable(catalog).is_empty()).then_some(Self::Quote));
        sources.push(Self::Words);
        sources
    }

    /// Returns whether the source's texts are too many or too long to be labels. Only those go to
    /// the encoder.
    pub(crate) fn is_free(self, catalog: &Catalog) -> bool {
        match self {
            Self::Slot { attribute, .. } => is_free(&catalog.attributes[attribute.index()]),
            Self::Label { number, .. } => {
                labels(catalog, number).len() > AttributeKind::MAX_LEARNED_VALUES
            }
            Self::Quote | Self::Words => true,
        }
    }
}

fn is_free(attribute: &Attribute) -> bool {
    attribute.kind.is_free_text() || attribute.name == Attribute::PERSONA
}

/// Returns the values of a category. Any other attribute has none.
pub(crate) fn values(catalog: &Catalog, attribute: AttributeId) -> &[String] {
    match &catalog.attributes[attribute.index()].kind {
        AttributeKind::Category(values) => values,
        _ => &[],
    }
}

/// Returns the texts that a slot's expression can show. One that gives a number has none.
pub(crate) fn labels(catalog: &Catalog, number: NumberId) -> &[String] {
    catalog.numbers[number.index()].labels.as_deref().unwrap_or_default()
}

fn category_slots(
    catalog: &Catalog,
    template: &Template,
) -> impl Iterator<Item = (SlotOwner, AttributeId)> {
    template.slots().filter_map(|(owner, field)| match field {
        SlotField::Attribute(id) if !values(catalog, id).is_empty() => Some((owner, id)),
        _ => None,
    })
}

/// Returns the values of each free-text attribute that some choice shows, and of each slot with as
/// many labels.
pub(crate) fn free_attributes(catalog: &Catalog) -> impl Iterator<Item = &[String]> {
    let choices = catalog.questions.iter().filter(|kind| kind.is_choice());
    let slots = choices
        .flat_map(|kind| kind.templates(catalog))
        .flat_map(|template| category_slots(catalog, template));
    let shown: BTreeSet<AttributeId> = slots.map(|(_, id)| id).collect();
    let free = shown.into_iter().filter(|id| is_free(&catalog.attributes[id.index()]));
    let labels = (0..catalog.numbers.len()).map(|number| labels(catalog, number.into()));
    let labels = labels.filter(|labels| labels.len() > AttributeKind::MAX_LEARNED_VALUES);
    free.map(|id| values(catalog, id)).chain(labels)
}

/// Returns whether a world's choices can show free text, which a student needs an encoder for.
/// `has_speech` says whether any mind may generate words.
pub fn has_free_text(catalog: &Catalog, has_speech: bool) -> bool {
    let mut voices = catalog.questions.iter().filter_map(|kind| kind.voice.as_ref());
    has_speech && voices.any(|voice| voice.form != SpeechForm::Ratings)
        || !catalog.external_agents.is_empty()
            && catalog.questions.iter().any(|kind| kind.is_about_words)
        || free_attributes(catalog).next().is_some()
}

/// Returns the texts that one agent's prompt has from these `sources`, each with its index.
pub(crate) fn passages<'a>(
    sources: impl Iterator<Item = (usize, TextSource)>,
    catalog: &'a Catalog,
    people: &dyn Personas,
    agent: AgentId,
    situation: &'a Situation,
) -> Passages<'a> {
    let mut found = Passages::new();
    let me = people.persona(agent);
    for (source, place) in sources {
        let mut add = |text: &'a str, index: usize| {
            if !text.is_empty() {
                found.push(Passage { source, text, hash: TextHash::of_text(text), index });
            }
        };
        match place {
            TextSource::Slot { owner, attribute, factor } => {
                let mut add_value = |other: Option<AgentId>| {
                    let person: Option<&Persona> = match owner {
                        SlotOwner::Me => Some(me),
                        SlotOwner::Other => other.map(|id| people.persona(id)),
                    };
                    let shown = person.filter(|person| !catalog.hides(person, attribute));
                    if let Some(value) =
                        shown.and_then(|person| person.attribute(attribute.index()))
                    {
                        add(&values(catalog, attribute)[value as usize], value as usize);
                    }
                };
                match factor {
                    Some(Factor::Memory(kind)) => {
                        memories_of(situation, kind).for_each(|memory| add_value(memory.about));
                    }
                    Some(cue) if !situation.has(cue) => {}
                    _ => add_value(situation.other),
                }
            }
            TextSource::Label { number, .. } => {
                for &(_, value) in situation.numbers().iter().filter(|(id, _)| *id == number) {
                    add(&labels(catalog, number)[value as usize], value as usize);
                }
            }
            TextSource::Quote => {
                for memory in &situation.memories {
                    memory.quote().into_iter().for_each(|quote| add(quote, memory.kind.index()));
                }
            }
            TextSource::Words => {
                let lines = situation.words.iter().flat_map(|words| words.iter());
                lines.for_each(|(_, line)| add(line, 0));
            }
        }
    }
    found
}

fn memories_of(situation: &Situation, kind: MemoryKindId) -> impl Iterator<Item = &Memory> {
    situation.memories.iter().filter(move |memory| memory.kind == kind)
}
