//! What tells whether a student fits a question. Saved students are found by these hashes, so they
//! are a stored format.

use sim_core::{
    AttributeKind, Catalog, QuestionKind, SlotField, SlotOwner, Template, TemplatePiece,
};

use super::features::Features;
use super::question_model::{DistillContext, QuestionModel};
use crate::Error;
use crate::client::score_cache::TextHash;

/// One question, as one world puts it to one model.
#[derive(Clone, Copy)]
pub(crate) struct PosedQuestion<'a> {
    pub(crate) teacher: &'a str,
    pub(crate) context: &'a DistillContext,
    pub(crate) subject: &'a QuestionModel,
}

impl PosedQuestion<'_> {
    pub(crate) fn kind(&self) -> &QuestionKind {
        self.context.catalog.question(self.subject.id)
    }

    fn key(&self, texts: Vec<String>) -> TextHash {
        let form = if self.context.settings.chat { "chat" } else { "continuation" };
        let own = [self.teacher.into(), self.kind().name.clone(), form.into()];
        TextHash::of_texts(own.into_iter().chain(texts))
    }

    pub(crate) fn student(&self, is_shared: bool) -> TextHash {
        let (catalog, kind) = (&self.context.catalog, self.kind());
        let mut texts = attributes(catalog, &self.subject.features);
        texts.extend(if is_shared { names(catalog, kind) } else { words(catalog, kind) });
        self.key(texts)
    }

    /// Offsets answer to the options' own words. Any other change should move the answers.
    pub(crate) fn panel(&self) -> TextHash {
        self.key(options(self.kind()))
    }
}

/// How two worlds put a question differently.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PromptDifference {
    /// In its cues, kinds of memory, attributes or options, so that no student fits both.
    Shape,
    /// In a vector or a coefficient.
    Steering,
    Text,
}

/// Each choice that both worlds have, and that they put differently.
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
        let Some(other) = b.questions.iter().find(|it| it.name == kind.name) else { continue };
        let pairs = aspects(a, kind)?.into_iter().zip(aspects(b, other)?);
        let mut sorts = pairs.zip([
            PromptDifference::Shape,
            PromptDifference::Steering,
            PromptDifference::Text,
        ]);
        found.extend(sorts.find(|((a, b), _)| a != b).map(|it| (kind.name.clone(), it.1)));
    }
    Ok(found)
}

fn steering(catalog: &Catalog, kind: &QuestionKind) -> Vec<String> {
    let all = crate::prompt::steering(catalog, &kind.cues);
    all.iter().map(|it| format!("{} {}", it.name, TextHash::of_steer(it).hex())).collect()
}

fn options(kind: &QuestionKind) -> Vec<String> {
    kind.options.iter().map(|option| option.text.clone()).collect()
}

/// Of what its features and scores stand for.
fn names(catalog: &Catalog, kind: &QuestionKind) -> Vec<String> {
    let cues = kind.shown_cues(catalog).map(|cue| &catalog.cues[cue.index()].name);
    let memories = kind.recallable(catalog).iter().map(|memory| &memory.name);
    cues.chain(memories).chain(kind.options.iter().map(|it| &it.name)).cloned().collect()
}

/// All that its prompts are made from. Conditions, effects and base rates are not in it: they change
/// which situations arise, and not what the model says of one.
fn words(catalog: &Catalog, kind: &QuestionKind) -> Vec<String> {
    let piece = |piece: &TemplatePiece| match piece {
        TemplatePiece::Text(text) => format!("'{text}"),
        TemplatePiece::Slot(who, field) => {
            let field = match field {
                SlotField::Name => "name",
                SlotField::FirstName => "first_name",
                SlotField::Attribute(id) => &catalog.attributes[id.index()].name,
            };
            format!("{}.{field}", if *who == SlotOwner::Me { "me" } else { "other" })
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
