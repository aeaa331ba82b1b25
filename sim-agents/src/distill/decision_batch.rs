//! One round of questions before a mind: the model answers some, and the student the rest.

use rayon::prelude::*;
use sim_core::{Answer, CallId, CallPurpose, Question, Round, Source};

use super::question_model::{DistillContext, QuestionModel, StudentState};
use crate::Error;
use crate::client::{CallContext, LlmClient};

pub(crate) struct DecisionBatch<'a, 'r> {
    pub(crate) context: &'a DistillContext,
    pub(crate) client: &'a mut LlmClient,
    /// These two are by kind of question. Knowledge is `None` until its panel is scored.
    pub(crate) subjects: &'a [QuestionModel],
    pub(crate) student_state: &'a mut [Option<StudentState>],
    pub(crate) round: Round<'r>,
    pub(crate) questions: &'a [Question],
    /// The model's, by question.
    pub(crate) answers: Vec<Option<Answer>>,
}

impl DecisionBatch<'_, '_> {
    /// The questions that the model has not answered.
    pub(crate) fn open(&self) -> impl Iterator<Item = usize> {
        (0..self.answers.len()).filter(|&at| self.answers[at].is_none())
    }

    /// Has the model answer the `wanted` questions, or as many of the first as `limit` pays for.
    /// Returns their cost and their number. The student learns from them unless it is frozen. Then
    /// its answers stand in an audit, so that who is audited changes nobody's life.
    pub(crate) fn consult(
        &mut self,
        wanted: &[usize],
        purpose: CallPurpose,
        limit: Option<usize>,
    ) -> Result<(usize, usize), Error> {
        let Round { kind, tick, people, .. } = self.round;
        let Some(student_state) =
            self.student_state[kind.index()].as_mut().filter(|_| !wanted.is_empty())
        else {
            return Ok((0, 0));
        };
        let (subject, prompt_builder) =
            (&self.subjects[kind.index()], self.context.prompt_builder(kind, people));
        let (mut requests, mut subjects, mut stops) = (Vec::new(), Vec::new(), vec![0]);
        for &at in wanted {
            let Question { agent, situations, .. } = &self.questions[at];
            requests.extend(
                situations.iter().map(|situation| prompt_builder.choice(*agent, situation)),
            );
            subjects.resize(requests.len(), (Some(*agent), Some(self.round.decision(at))));
            stops.push(requests.len());
        }
        let (logged, calls) = (self.round.calls.len(), &mut *self.round.calls);
        let call_context =
            CallContext { calls, tick, question: kind, purpose, subjects: &subjects, limit };
        let reply = self.client.score(&requests, &stops, call_context)?;

        let only_measures =
            self.context.settings.frozen && purpose == CallPurpose::Audit && limit.is_some();
        let answered = &wanted[..stops.partition_point(|&stop| stop < reply.results.len())];
        for (&at, bounds) in answered.iter().zip(stops.windows(2)) {
            let (question, scores) = (&self.questions[at], &reply.results[bounds[0]..bounds[1]]);
            let probs = student_state.calibration.probs(prompt_builder.kind, question, scores);
            if purpose == CallPurpose::Audit {
                let audit = subject.audit(student_state, &prompt_builder, question, &probs);
                self.round.calls[logged + bounds[0]].audit = Some(audit);
            }
            if !only_measures {
                let call = Some(CallId(reply.first.0 + bounds[0] as u64));
                self.answers[at] = Some(Answer { call, ..Answer::new(probs, Source::Model) });
            }
        }
        if !self.context.settings.frozen {
            let cases = answered
                .iter()
                .flat_map(|&at| subject.situations(&prompt_builder, &self.questions[at]));
            for (features, scores) in cases.zip(&reply.results) {
                student_state.learn(&features, scores, purpose == CallPurpose::Audit);
            }
        }
        Ok((reply.cost, answered.len()))
    }

    /// Every answer: the model's, or else the student's, or while that is untaught the rules'.
    pub(crate) fn close(self) -> Vec<Answer> {
        let Round { kind, people, .. } = self.round;
        let prompt_builder = self.context.prompt_builder(kind, people);
        let (subject, student_state) =
            (&self.subjects[kind.index()], &self.student_state[kind.index()]);
        let fallback = |question| subject.answer(student_state.as_ref(), &prompt_builder, question);
        let answers = self.answers.into_par_iter().zip(self.questions).with_min_len(64);
        answers.map(|(answer, question)| answer.unwrap_or_else(|| fallback(question))).collect()
    }
}
