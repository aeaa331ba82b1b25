//! Taught students, apart from any run, so that another can start with them.

use serde::{Deserialize, Serialize};
use sim_core::{AttributeKind, Field, Piece, Template, Who};

use crate::score_cache::Key;
use crate::subject::{Classroom, Knowledge, Subject};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Students {
    teacher: String,
    /// Each with the wording that it was taught on.
    students: Vec<(Key, Knowledge)>,
}

impl Students {
    pub(crate) fn new<'a>(
        room: &Classroom,
        teacher: &str,
        taught: impl Iterator<Item = (&'a Subject, Knowledge)>,
    ) -> Self {
        let students = taught.map(|(subject, knowledge)| (wording(room, subject), knowledge));
        Self { teacher: teacher.into(), students: students.collect() }
    }

    /// What identifies the model that taught them.
    pub fn teacher(&self) -> &str {
        &self.teacher
    }

    pub(crate) fn fitting(&self, room: &Classroom, subject: &Subject) -> Option<Knowledge> {
        let wanted = wording(room, subject);
        let mut knowledge = self.students.iter().find(|(key, _)| *key == wanted)?.1.clone();
        knowledge.recalibrate(room.catalog.question(subject.id), room.settings.calibrate);
        Some(knowledge)
    }
}

/// All that a question's prompts and features are made from. Conditions, effects and base rates are
/// not in it: they change which situations arise, and not what the model says of one.
fn wording(room: &Classroom, subject: &Subject) -> Key {
    let (catalog, kind) = (&room.catalog, room.catalog.question(subject.id));
    let piece = |piece: &Piece| match piece {
        Piece::Text(text) => format!("'{text}"),
        Piece::Slot(who, field) => {
            let field = match field {
                Field::Name => "name",
                Field::FirstName => "first_name",
                Field::Attribute(id) => &catalog.attributes[id.index()].name,
            };
            format!("{}.{field}", if *who == Who::Me { "me" } else { "other" })
        }
    };
    let mut texts = vec![kind.name.clone(), catalog.setting.clone()];
    texts.push(format!("{} {} {}", room.settings.chat, kind.cues.len(), subject.features.count()));
    texts.extend(kind.options.iter().map(|option| option.text.clone()));
    for Template(pieces) in kind.templates(catalog) {
        texts.extend(pieces.iter().map(piece).chain([String::new()]));
    }
    for attribute in subject.features.attributes().map(|id| &catalog.attributes[id.index()]) {
        texts.push(attribute.name.clone());
        match &attribute.kind {
            AttributeKind::Category(values) => texts.extend(values.iter().cloned()),
            AttributeKind::Truth => {}
            AttributeKind::Number { integer, centre, spread, .. } => {
                texts.push(format!("{integer} {centre} {spread}"));
            }
        }
    }
    Key::of_texts(texts)
}
