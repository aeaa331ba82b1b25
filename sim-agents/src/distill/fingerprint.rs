//! The fingerprints that tell whether a student fits a question. Saved students are found by these
//! hashes, so they are a stored format.

use sim_core::{
    AttributeKind, Catalog, QuestionKind, SlotField, SlotOwner, Template, TemplatePiece,
};

use super::features::Features;
use super::question_model::{DistillContext, QuestionModel};
use crate::Error;
use crate::client::score_cache::TextHash;

/// One variant of a question: the way that one world puts it to one model.
#[derive(Clone, Copy)]
pub(crate) struct QuestionVariant<'a> {
    /// The identity of the model.
    pub(crate) teacher: &'a str,
    pub(crate) context: &'a DistillContext,
    pub(crate) question_model: &'a QuestionModel,
}

impl QuestionVariant<'_> {
    pub(crate) fn kind(&self) -> &QuestionKind {
        self.context.catalog.question(self.question_model.id)
    }

    fn key(&self, texts: Vec<String>) -> TextHash {
        let form = if self.context.settings.chat { "chat" } else { "continuation" };
        let own = [self.teacher.into(), self.kind().name.clone(), form.into()];
        TextHash::of_texts(own.into_iter().chain(texts))
    }

    /// Returns the key of the question's student. A shared student fits any wording, so its key has
    /// names in place of texts.
    pub(crate) fn student_key(&self, is_shared: bool) -> TextHash {
        let catalog = &self.context.catalog;
        let kind = self.kind();
        let mut texts = attributes(catalog, &self.question_model.features);
        texts.extend(if is_shared { names(catalog, kind) } else { words(catalog, kind) });
        self.key(texts)
    }

    /// Returns the key of the question's offsets. They depend on the options' words alone, since
    /// any other change should move the answers.
    pub(crate) fn offsets_key(&self) -> TextHash {
        self.key(options(self.kind()))
    }
}

/// How two worlds put a question differently.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PromptDifference {
    /// The cues, kinds of memory, attributes or options differ, so no student fits both.
    Shape,
    /// A steering vector or its coefficient differs.
    Steering,
    /// Only the wording differs.
    Text,
}

/// Returns each choice that both worlds have but put differently, with the first difference.
pub fn prompt_differences(
    a: &Catalog,
    b: &Catalog,
) -> Result<Vec<(String, PromptDifference)>, Error> {
    let aspects = |catalog: &Catalog, kind| {
        let shape =
            [attributes(catalog, &Features::new(catalog, kind)?), names(catalog, kind)].concat();
        let mut texts = words(catalog, kind);
        for (_, field) in kind.templates(catalog).flat_map(Template::slots) {
            if let SlotField::Attribute(id) = field
                && let AttributeKind::Category(values) = &catalog.attributes[id.index()].kind
            {
                texts.push(TextHash::of_texts(values.iter()).hex());
            }
        }
        Ok::<_, Error>([shape, steering(catalog, kind), texts])
    };
    let mut found = Vec::new();
    for kind in a.questions.iter().filter(|kind| kind.is_choice()) {
        let Some(other) = b.questions.iter().find(|other| other.name == kind.name) else {
            continue;
        };
        let pairs = aspects(a, kind)?.into_iter().zip(aspects(b, other)?);
        let mut comparisons = pairs.zip([
            PromptDifference::Shape,
            PromptDifference::Steering,
            PromptDifference::Text,
        ]);
        let first = comparisons.find(|((a, b), _)| a != b);
        found.extend(first.map(|(_, difference)| (kind.name.clone(), difference)));
    }
    Ok(found)
}

fn steering(catalog: &Catalog, kind: &QuestionKind) -> Vec<String> {
    let steers = crate::prompt::steering::steering(catalog, &kind.cues);
    steers
        .iter()
        .map(|steer| format!("{} {}", steer.name, TextHash::of_steer(steer).hex()))
        .collect()
}

fn options(kind: &QuestionKind) -> Vec<String> {
    kind.options.iter().map(|option| option.text.clone()).collect()
}

/// Returns the names of the cues, kinds of memory and options that a question's features and scores
/// stand for.
fn names(catalog: &Catalog, kind: &QuestionKind) -> Vec<String> {
    let cues = kind.shown_cues(catalog).map(|cue| &catalog.cues[cue.index()].name);
    let memories = kind.recallable(catalog).iter().map(|memory| &memory.name);
    cues.chain(memories).chain(kind.options.iter().map(|option| &option.name)).cloned().collect()
}

/// Returns all the texts that a question's prompts are made from. Conditions, effects and base
/// rates are left out: they change which situations arise, and not what the model says of one.
fn words(catalog: &Catalog, kind: &QuestionKind) -> Vec<String> {
    let piece = |piece: &TemplatePiece| match piece {
        TemplatePiece::Text(text) => format!("'{text}"),
        TemplatePiece::Number(id) => format!("#{}", catalog.numbers[id.index()].source),
        TemplatePiece::Slot(owner, field) => {
            let field = match field {
                SlotField::Name => "name",
                SlotField::FirstName => "first_name",
                SlotField::Attribute(id) => &catalog.attributes[id.index()].name,
            };
            format!("{}.{field}", if *owner == SlotOwner::Me { "me" } else { "other" })
        }
    };
    let mut texts = vec![catalog.setting.clone(), kind.shown_cues(catalog).count().to_string()];
    texts.extend(steering(catalog, kind));
    texts.extend(options(kind));
    for Template(pieces) in kind.templates(catalog) {
        texts.extend(pieces.iter().map(piece).chain([String::new()]));
    }
    texts
}

/// Describes the feature count, and each attribute with its values or its scale.
fn attributes(catalog: &Catalog, features: &Features) -> Vec<String> {
    let mut texts = vec![features.count().to_string()];
    for attribute in features.attributes().map(|id| &catalog.attributes[id.index()]) {
        texts.push(attribute.name.clone());
        match &attribute.kind {
            AttributeKind::Category(values) => texts.extend(values.iter().cloned()),
            AttributeKind::Truth => {}
            AttributeKind::Number { integer, centre, spread, .. } => {
                texts.push(format!("{integer} {:x} {:x}", centre.to_bits(), spread.to_bits()));
            }
        }
    }
    texts
}
