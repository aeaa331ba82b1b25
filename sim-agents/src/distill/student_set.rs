//! A set of trained students and calibrations, kept apart from any run so that another run can
//! start with them.

use super::fingerprint::QuestionVariant;
use super::question_model::StudentState;
use crate::client::score_cache::TextHash;

/// Students and calibration offsets, each under the fingerprint of the question that it fits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Students {
    /// Whether the students are an experiment's. Those can learn no more, and fit any wording of
    /// their cues.
    pub is_shared: bool,
    /// The identity of each model that taught any of them.
    pub teachers: Vec<String>,
    pub students: Vec<(TextHash, StudentState)>,
    pub offsets: Vec<(TextHash, Vec<f64>)>,
}

impl Students {
    /// Makes an empty set for an experiment.
    pub fn shared() -> Self {
        Self { is_shared: true, ..Self::default() }
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn teachers(&self) -> &[String] {
        &self.teachers
    }

    pub(crate) fn add_teacher(&mut self, teacher: &str) {
        self.teachers.push(teacher.into());
    }

    pub(crate) fn add(&mut self, variant: QuestionVariant<'_>, student_state: StudentState) {
        self.students.push((variant.student_key(self.is_shared), student_state));
    }

    pub(crate) fn add_offsets(&mut self, variant: QuestionVariant<'_>, offsets: &[f64]) {
        self.offsets.push((variant.offsets_key(), offsets.into()));
    }

    /// Returns the student that fits a question, with that question's base rates and temperature.
    pub(crate) fn student(&self, variant: QuestionVariant<'_>) -> Option<StudentState> {
        let wanted = variant.student_key(self.is_shared);
        let (_, saved) = self.students.iter().find(|(key, _)| *key == wanted)?;
        let mut student_state = saved.clone();
        student_state.recalibrate(variant.kind(), variant.context.settings.calibrate);
        Some(student_state)
    }

    pub(crate) fn offsets(&self, variant: QuestionVariant<'_>) -> Option<Vec<f64>> {
        let wanted = variant.offsets_key();
        let (_, offsets) = self.offsets.iter().find(|(key, _)| *key == wanted)?;
        Some(offsets.clone())
    }
}
