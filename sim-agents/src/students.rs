//! Taught students and calibrations, apart from any run, so that another can start with them.

use serde::{Deserialize, Serialize};

use crate::fingerprint::Posed;
use crate::score_cache::Key;
use crate::subject::Knowledge;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Students {
    /// Whether they are an experiment's. Those can learn no more, and fit any wording of their cues.
    pub(crate) is_shared: bool,
    /// What identifies each model that taught any.
    teachers: Vec<String>,
    students: Vec<(Key, Knowledge)>,
    offsets: Vec<(Key, Vec<f64>)>,
}

impl Students {
    /// None yet, for an experiment.
    pub fn shared() -> Self {
        Self { is_shared: true, ..Self::default() }
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn teachers(&self) -> &[String] {
        &self.teachers
    }

    pub(crate) fn enrol(&mut self, teacher: &str) {
        self.teachers.push(teacher.into());
    }

    pub(crate) fn add(&mut self, posed: Posed<'_>, knowledge: Knowledge) {
        self.students.push((posed.student(self.is_shared), knowledge));
    }

    pub(crate) fn add_offsets(&mut self, posed: Posed<'_>, offsets: &[f64]) {
        self.offsets.push((posed.panel(), offsets.into()));
    }

    pub(crate) fn student(&self, posed: Posed<'_>) -> Option<Knowledge> {
        let wanted = posed.student(self.is_shared);
        let mut knowledge = self.students.iter().find(|(key, _)| *key == wanted)?.1.clone();
        knowledge.recalibrate(posed.kind(), posed.room.settings.calibrate);
        Some(knowledge)
    }

    pub(crate) fn offsets(&self, posed: Posed<'_>) -> Option<Vec<f64>> {
        let wanted = posed.panel();
        Some(self.offsets.iter().find(|(key, _)| *key == wanted)?.1.clone())
    }
}
