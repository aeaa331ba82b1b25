//! A set of trained students and calibrations, kept apart from any run so that another run can
//! start with them.

use super::fingerprint::QuestionVariant;
use super::question_model::StudentState;
use crate::calibration::ReferenceCase;
use crate::client::cache::TextHash;

/// Students and calibration references, each under the fingerprint of the question that it fits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Students {
    /// Whether the students are an experiment's, which can learn no more.
    pub is_shared: bool,
    /// The number of students of each question, taught on different lessons. A run takes the one
    /// whose number is its seed modulo this. It is 0 in an experiment that 0.1.0 began.
    pub replicates: usize,
    /// The identity of each model that taught any of them.
    pub teachers: Vec<String>,
    /// Each tuned teacher, with whether it was calibrated as one that SFT trained.
    pub tuned_teachers: Vec<(String, bool)>,
    pub students: Vec<(TextHash, StudentState)>,
    pub references: Vec<(TextHash, Vec<ReferenceCase>)>,
}

impl Students {
    /// The number of students that an experiment teaches for each question. Its intervals compare
    /// their results, and so include the luck of teaching.
    pub const EXPERIMENT_REPLICATES: usize = 5;

    /// Makes an empty set for an experiment.
    pub fn shared() -> Self {
        Self { is_shared: true, replicates: Self::EXPERIMENT_REPLICATES, ..Self::default() }
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn teachers(&self) -> &[String] {
        &self.teachers
    }

    pub(crate) fn add_teacher(&mut self, teacher: &str, is_sft: Option<bool>) {
        self.teachers.push(teacher.into());
        self.tuned_teachers.extend(is_sft.map(|is_sft| (teacher.into(), is_sft)));
    }

    /// Returns whether a teacher was calibrated as one that SFT trained, if it is a tuned model.
    pub(crate) fn is_sft(&self, teacher: &str) -> Option<bool> {
        self.tuned_teachers.iter().find(|(name, _)| name == teacher).map(|&(_, is_sft)| is_sft)
    }

    /// Returns whether a teacher was calibrated otherwise than a mind's `is_sft` now asks. Shared
    /// students cannot be taught again, so they are always kept.
    pub fn contradict(&self, teacher: &str, is_sft: Option<bool>) -> bool {
        !self.is_shared && self.is_sft(teacher).zip(is_sft).is_some_and(|(old, new)| old != new)
    }

    pub(crate) fn add(
        &mut self,
        variant: QuestionVariant<'_>,
        replicate: usize,
        student_state: StudentState,
    ) {
        self.students.push((variant.student_key().numbered(replicate), student_state));
    }

    pub(crate) fn add_reference(
        &mut self,
        variant: QuestionVariant<'_>,
        reference: &[ReferenceCase],
    ) {
        self.references.push((variant.reference_key(), reference.into()));
    }

    /// Returns the student that fits a question, with that question's base rates and temperature.
    pub(crate) fn student(&self, variant: QuestionVariant<'_>) -> Option<StudentState> {
        let settings = &variant.context.settings;
        let wanted = match settings.seed.checked_rem(self.replicates as u64) {
            Some(replicate) => variant.student_key().numbered(replicate as usize),
            None => variant.first_format_shared_key(),
        };
        let (_, saved) = self.students.iter().find(|(key, _)| *key == wanted)?;
        if saved
            .encoder
            .as_ref()
            .zip(settings.encoder.as_ref())
            .is_some_and(|(old, new)| old != new)
        {
            return None;
        }
        let mut student_state = saved.clone();
        student_state.encoder = student_state.encoder.or(settings.encoder.clone());
        student_state.student.grow(variant.question_model.feature_count);
        student_state.recalibrate(variant.kind(), settings);
        Some(student_state)
    }

    pub(crate) fn reference(&self, variant: QuestionVariant<'_>) -> Option<Vec<ReferenceCase>> {
        let wanted = variant.reference_key();
        let (_, reference) = self.references.iter().find(|(key, _)| *key == wanted)?;
        Some(reference.clone())
    }
}
