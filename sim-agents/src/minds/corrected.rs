//! A mind whose students are corrected by a run's audits. Comparing its results with the run's own
//! shows how far the students' errors moved them.

use sim_core::{
    Answer, Catalog, CueId, Mind, MindError, OptionSet, Question, QuestionId, Round, normalised,
};

use super::model::FrozenMind;
use crate::calibration::{ShiftTarget, solve_shifts};

/// One audit of a choice among fixed options, as a run's tables have it.
pub struct AuditRecord {
    pub question: QuestionId,
    pub legal: OptionSet,
    pub cues: Vec<CueId>,
    /// The model's log-probability of each option, legal or not.
    pub scores: Vec<f32>,
    /// The student's probability of each legal option, after any base rates.
    pub student_probs: Vec<f32>,
}

/// A mind whose students give each option the model's mean probability on the audited decisions.
pub struct CorrectedMind<'a> {
    mind: FrozenMind<'a>,
    /// For each question, the factor for each option's probability. It is empty with no audits.
    factors: Vec<Vec<f32>>,
}

impl<'a> CorrectedMind<'a> {
    pub fn new(mind: FrozenMind<'a>, catalog: &Catalog, audits: &[AuditRecord]) -> Self {
        let factors = |question: QuestionId| {
            let audits = audits.iter().filter(|audit| audit.question == question);
            let Some((calibration, first)) = mind.calibration(question).zip(audits.clone().next())
            else {
                return Vec::new();
            };
            let target = |audit: &AuditRecord| {
                let mut wanted = calibration.probs_among(audit.legal, &audit.scores);
                catalog.apply_base_rates(&audit.cues, audit.legal, &mut wanted);
                let options = audit.legal.iter().zip(&audit.student_probs).zip(wanted);
                let options = options.map(|((option, &found), wanted)| {
                    (option, libm::log(found.max(f32::MIN_POSITIVE).into()), wanted.into())
                });
                ShiftTarget { weight: 1.0, options: options.collect() }
            };
            let mut shifts = vec![0.0; first.scores.len()];
            solve_shifts(&audits.map(target).collect::<Vec<_>>(), &mut shifts);
            shifts.into_iter().map(|shift| libm::exp(shift.clamp(-20.0, 20.0)) as f32).collect()
        };
        let questions = 0..catalog.questions.len();
        Self { factors: questions.map(|question| factors(question.into())).collect(), mind }
    }
}

impl Mind for CorrectedMind<'_> {
    fn choose(
        &mut self,
        round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        let factors = &self.factors[round.kind.index()];
        let mut answers = self.mind.choose(round, questions)?;
        for (answer, question) in answers.iter_mut().zip(questions).filter(|_| !factors.is_empty())
        {
            let corrected = question.legal.iter().zip(&answer.probs);
            answer.probs =
                normalised(corrected.map(|(option, prob)| prob * factors[option]).collect());
        }
        Ok(answers)
    }
}
