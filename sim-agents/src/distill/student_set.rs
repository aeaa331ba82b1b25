//! Taught students and calibrations, apart from any run, so that another can start with them.

use super::fingerprint::PosedQuestion;
use super::question_model::StudentState;
use crate::client::score_cache::TextHash;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Students {
    /// Whether they are an experiment's. Those can learn no more, and fit any wording of their cues.
    pub is_shared: bool,
    /// What identifies each model that taught any.
    pub teachers: Vec<String>,
    pub students: Vec<(TextHash, StudentState)>,
    pub offsets: Vec<(TextHash, Vec<f64>)>,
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

    pub(crate) fn add(&mut self, posed: PosedQuestion<'_>, student_state: StudentState) {
        self.students.push((posed.student(self.is_shared), student_state));
    }

    pub(crate) fn add_offsets(&mut self, posed: PosedQuestion<'_>, offsets: &[f64]) {
        self.offsets.push((posed.panel(), offsets.into()));
    }

    pub(crate) fn student(&self, posed: PosedQuestion<'_>) -> Option<StudentState> {
        let wanted = posed.student(self.is_shared);
        let mut student_state = self.students.iter().find(|(key, _)| *key == wanted)?.1.clone();
        student_state.recalibrate(posed.kind(), posed.context.settings.calibrate);
        Some(student_state)
    }

    pub(crate) fn offsets(&self, posed: PosedQuestion<'_>) -> Option<Vec<f64>> {
        let wanted = posed.panel();
        Some(self.offsets.iter().find(|(key, _)| *key == wanted)?.1.clone())
    }
}
