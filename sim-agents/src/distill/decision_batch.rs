//! One round of questions as a mind answers it: the model answers some, and the student the rest.

use rayon::prelude::*;
use sim_core::{Answer, CallId, CallPurpose, Question, QuestionId, Round, Source};

use super::passages::{Passage, TextSource};
use super::question_model::{DistillContext, QuestionModel, StudentState};
use super::trainer::QuestionTrainer;
use crate::Error;
use crate::client::{CallContext, LlmClient};
use crate::prompt::order::OptionOrder;

/// A round of questions, with the answers so far and all that is needed to get more.
pub(crate) struct DecisionBatch<'a, 'r> {
    pub(crate) context: &'a DistillContext,
    pub(crate) client: &'a mut LlmClient,
    /// The fixed data for each kind of question.
    pub(crate) question_models: &'a [QuestionModel],
    /// What has been learned for each kind of question, or `None` until its panel is scored.
    pub(crate) student_states: &'a mut [Option<StudentState>],
    pub(crate) round: Round<'r>,
    pub(crate) questions: &'a [Question],
    /// The model's answer to each question, if it has given one.
    pub(crate) answers: Vec<Option<Answer>>,
}

/// The most questions of a round that are searched for texts to read.
const MAX_SEARCHED: usize = 2048;

impl<'a> DecisionBatch<'a, '_> {
    /// Returns the trainer of one kind of question, and that kind's state.
    pub(crate) fn trainer(
        &mut self,
        kind: QuestionId,
    ) -> (QuestionTrainer<'_>, &mut Option<StudentState>) {
        let trainer = QuestionTrainer {
            context: self.context,
            question_model: &self.question_models[kind.index()],
            client: self.client,
            calls: self.round.calls,
            tick: self.round.tick,
        };
        (trainer, &mut self.student_states[kind.index()])
    }

    /// Gives a vector to each of the round's free texts that has none.
    pub(crate) fn encode_texts(&mut self) -> Result<(), Error> {
        let Round { kind, people, .. } = self.round;
        let Self { context, questions, question_models, .. } = *self;
        if context.settings.encoder.is_none() || self.student_states[kind.index()].is_none() {
            return Ok(());
        }
        let texts = &question_models[kind.index()].texts;
        self.client.state.vectors.texts.trim(context.vector_capacity);
        let vectors = &self.client.state.vectors;
        let new_in = |question: &'a Question| {
            question.situations.iter().flat_map(|situation| {
                texts.without_vectors(&context.catalog, people, question.agent, situation, vectors)
            })
        };
        let new: Vec<Passage<'a>> =
            questions.par_iter().with_min_len(256).flat_map_iter(new_in).collect();
        let (mut trainer, _) = self.trainer(kind);
        trainer.encode(&new)
    }

    /// Has the model read the unread texts that most of the round's questions show, for up to
    /// `limit` tokens. Returns the cost.
    pub(crate) fn read_texts(&mut self, limit: usize) -> Result<usize, Error> {
        let Round { kind, people, tick, .. } = self.round;
        let Self { context, questions, question_models, .. } = *self;
        let texts = &question_models[kind.index()].texts;
        let step = questions.len().div_ceil(MAX_SEARCHED).max(1);
        let searched = questions.iter().skip(tick as usize % step).step_by(step);
        let passages_of = |question: &'a Question| {
            let of =
                |situation| texts.passages(&context.catalog, people, question.agent, situation);
            question.situations.iter().flat_map(of)
        };
        let mut passages: Vec<_> = searched.flat_map(passages_of).collect();
        let (mut trainer, Some(state)) = self.trainer(kind) else { return Ok(0) };
        // A student that was taught a category without readings has its effects in its weights
        // already, and a reading would count them twice.
        passages.retain(|passage| texts.is_free(passage) || state.readings.has_source_of(passage));
        trainer.read(state, &passages, limit)
    }

    /// Has the model read the words that are put to the round's agents, for up to `limit` tokens.
    /// Returns the cost.
    pub(crate) fn read_words(&mut self, limit: usize) -> Result<usize, Error> {
        let Round { kind, people, .. } = self.round;
        let Self { context, questions, question_models, .. } = *self;
        let texts = &question_models[kind.index()].texts;
        let passages_of = |question: &'a Question| {
            texts.passages(&context.catalog, people, question.agent, &question.situations[0])
        };
        let is_words = |passage: &Passage<'_>| texts.sources[passage.source] == TextSource::Words;
        let words: Vec<_> = questions.iter().flat_map(passages_of).filter(is_words).collect();
        let (mut trainer, Some(state)) = self.trainer(kind) else { return Ok(0) };
        trainer.read(state, &words, limit)
    }

    /// Returns the indices of the questions that the model could answer, and has not.
    pub(crate) fn unanswered(&self) -> impl Iterator<Item = usize> {
        let fit_use = self.question_models[self.round.kind.index()].fit_use;
        (0..self.answers.len()).filter(move |&at| {
            self.answers[at].is_none() && !fit_use.answers_alone(&self.questions[at])
        })
    }

    /// Has the model answer the `wanted` questions, or as many of the first as `limit` pays for.
    /// Returns the cost and the number of the answers.
    ///
    /// The student learns from them unless it is frozen. Under a budget, a frozen student's own
    /// answer stands in an audit, so that the choice of whom to audit changes nobody's life.
    pub(crate) fn ask_model(
        &mut self,
        wanted: &[usize],
        purpose: CallPurpose,
        limit: Option<usize>,
    ) -> Result<(usize, usize), Error> {
        let Round { kind, tick, people, .. } = self.round;
        let Some(student_state) =
            self.student_states[kind.index()].as_mut().filter(|_| !wanted.is_empty())
        else {
            return Ok((0, 0));
        };
        let question_model = &self.question_models[kind.index()];
        let prompt_builder = self.context.prompt_builder(kind, people);
        let mut requests = Vec::new();
        let mut call_subjects = Vec::new();
        let mut stops = vec![0];
        for &at in wanted {
            let Question { agent, situations, .. } = &self.questions[at];
            let order =
                OptionOrder::in_round(self.context.settings.order_seed(), &self.round, *agent);
            requests.extend(
                situations.iter().map(|situation| prompt_builder.choice(*agent, situation, order)),
            );
            call_subjects.resize(requests.len(), (Some(*agent), Some(self.round.decision(at))));
            stops.push(requests.len());
        }
        let logged = self.round.calls.len();
        let call_context = CallContext {
            calls: self.round.calls,
            tick,
            question: kind,
            purpose,
            subjects: &call_subjects,
            limit,
        };
        let reply = self.client.score(&requests, &stops, call_context)?;

        let vectors = &self.client.state.vectors;
        let only_measures =
            self.context.settings.frozen && purpose == CallPurpose::Audit && limit.is_some();
        let answered = &wanted[..stops.partition_point(|&stop| stop < reply.results.len())];
        for (&at, bounds) in answered.iter().zip(stops.windows(2)) {
            let question = &self.questions[at];
            let scores = &reply.results[bounds[0]..bounds[1]];
            let calibration = &student_state.calibration;
            let probs =
                question_model.probs(calibration, prompt_builder.kind, question, scores, 0.0);
            if purpose == CallPurpose::Audit {
                let audit =
                    question_model.audit(student_state, vectors, &prompt_builder, question, &probs);
                self.round.calls[logged + bounds[0]].audit = Some(audit);
            }
            if !only_measures {
                let call = Some(CallId(reply.first.0 + bounds[0] as u64));
                let source = question_model.source(question, Source::Model);
                self.answers[at] = Some(Answer { call, ..Answer::new(probs, source) });
            }
        }
        if !self.context.settings.frozen {
            let questions = answered.iter().map(|&at| &self.questions[at]);
            let cases = questions.flat_map(|question| {
                question.situations.iter().map(|situation| (question.agent, situation))
            });
            for ((agent, situation), scores) in cases.zip(&reply.results) {
                let example = question_model.example(
                    student_state,
                    vectors,
                    &prompt_builder,
                    agent,
                    situation,
                );
                student_state.learn(&example, scores);
            }
        }
        Ok((reply.cost, answered.len()))
    }

    /// Returns every question's answer: the model's, or else the student's, or the rules' while the
    /// student is untaught.
    pub(crate) fn finish(self) -> Vec<Answer> {
        let Round { kind, people, .. } = self.round;
        let prompt_builder = self.context.prompt_builder(kind, people);
        let question_model = &self.question_models[kind.index()];
        let student_state = &self.student_states[kind.index()];
        let vectors = &self.client.state.vectors;
        let fallback = |question| {
            question_model.answer(student_state.as_ref(), vectors, &prompt_builder, question)
        };
        let answers = self.answers.into_par_iter().zip(self.questions).with_min_len(64);
        answers.map(|(answer, question)| answer.unwrap_or_else(|| fallback(question))).collect()
    }
}
