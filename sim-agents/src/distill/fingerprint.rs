//! The fingerprints that tell whether a student fits a question. Saved students are found by these
//! hashes, so they are a stored format.

use sim_core::{
    AttributeKind, Catalog, QuestionKind, SlotField, SlotOwner, Template, TemplatePiece,
};

use super::features::Features;
use super::question_model::{DistillContext, QuestionModel};
use crate::client::cache::TextHash;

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

    /// Returns the key of the question's student, which fits only this wording.
    pub(crate) fn student_key(&self) -> TextHash {
        let catalog = &self.context.catalog;
        self.key(
            [attributes(catalog, &self.question_model.features), words(catalog, self.kind())]
                .concat(),
        )
    }

    /// Returns the key under which 0.1.0 stored an experiment's student. One student served every
    /// wording there, so the key has names in place of texts.
    pub(crate) fn first_format_shared_key(&self) -> TextHash {
        let catalog = &self.context.catalog;
        self.key(
            [attributes(catalog, &self.question_model.features), names(catalog, self.kind())]
                .concat(),
        )
    }

    /// Returns the key of the question's reference. It depends on the options' words alone, since
    /// any other change should move the answers.
    pub(crate) fn reference_key(&self) -> TextHash {
        self.key(options(self.kind()))
    }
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
pub(crate) fn words(catalog: &Catalog, kind: &QuestionKind) -> Vec<String> {
    let piece = |piece: &TemplatePiece| match piece {
        TemplatePiece::Text(text) => format!("'{text}"),
        TemplatePiece::Number(id) => {
            let number = &catalog.numbers[id.index()];
            let labels = number.labels.iter().flat_map(|labels| labels.iter());
            labels.fold(format!("#{}", number.source), |text, label| text + "\n" + label)
        }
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
    texts.extend((kind.history > 0).then(|| format!("history {}", kind.history)));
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
