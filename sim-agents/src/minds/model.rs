//! The `model` and `hybrid` minds. They differ only in whether there is a budget.

use crate::settings::ModelMindSettings;
use std::sync::Arc;

use sim_core::{
    Answer, CallId, CallPurpose, Catalog, Exchange, Line, LineRequest, Mind, MindError, MindId,
    Question, Round, SpeechForm,
};
use sim_llm::LanguageModel;

use super::rating;
use super::speech::Speaker;
use crate::Error;
use crate::budget::BudgetShares;
use crate::client::{LlmClient, LlmClientState};
use crate::distill::active_learner;
use crate::distill::active_learner::ActiveLearner;
use crate::distill::decision_batch::DecisionBatch;
use crate::distill::fingerprint::PosedQuestion;
use crate::distill::pilot_run::PilotRun;
use crate::distill::question_model::{DistillContext, QuestionModel, StudentState};
use crate::distill::student_set::Students;

/// All that a mind has learned and spent. Its next batches are a pure function of this.
#[derive(Clone, Debug, PartialEq)]
pub struct MindState {
    pub client: LlmClientState,
    pub learner: Option<ActiveLearner>,
    pub student_state: Vec<Option<StudentState>>,
    pub kept_offsets: Vec<Option<Vec<f64>>>,
    pub is_shared: bool,
}

pub struct ModelMind {
    /// Whether its students are an experiment's.
    is_shared: bool,
    context: DistillContext,
    budget_shares: BudgetShares,
    subjects: Vec<QuestionModel>,
    client: LlmClient,
    learner: Option<ActiveLearner>,
    student_state: Vec<Option<StudentState>>,
}

impl ModelMind {
    /// It can answer once it is given a model, or a record.
    pub fn new(
        catalog: Arc<Catalog>,
        pilot: PilotRun,
        mut settings: ModelMindSettings,
        mind: MindId,
    ) -> Result<Self, Error> {
        settings.focal.sort_unstable();
        settings.focal.dedup();
        let kinds = catalog.questions.len();
        let context = DistillContext { catalog, pilot, settings };
        let client = LlmClient { mind, ..LlmClient::default() };
        Ok(Self {
            is_shared: false,
            budget_shares: active_learner::budget_shares(&context),
            subjects: (0..kinds)
                .map(|id| QuestionModel::new(&context, id.into()))
                .collect::<Result<_, _>>()?,
            client,
            learner: context.settings.budget.map(|budget| ActiveLearner::new(budget, kinds)),
            student_state: vec![None; kinds],
            context,
        })
    }

    /// The next tick's calls are numbered from this.
    pub fn number_calls_from(&mut self, first: CallId) {
        self.client.first_call = first;
    }

    pub fn use_model(&mut self, model: Box<dyn LanguageModel>) {
        self.client.model = Some(model);
    }

    /// Answers the next tick from the calls that a run recorded for it, with no model.
    pub fn use_record(&mut self, calls: Vec<Exchange>) {
        (self.client.model, self.client.record) = (None, calls.into());
    }

    pub fn state(&self) -> MindState {
        MindState {
            client: self.client.state.clone(),
            learner: self.learner.clone(),
            student_state: self.student_state.clone(),
            kept_offsets: self.subjects.iter().map(|it| it.kept_offsets.clone()).collect(),
            is_shared: self.is_shared,
        }
    }

    /// Takes on the state of a mind that had the same world and settings.
    ///
    /// Returns whether every student fits. One with another number of features, from a version that
    /// counted them differently, is dropped.
    pub fn restore(&mut self, state: MindState) -> bool {
        self.client.state = state.client;
        self.learner = state.learner;
        self.student_state = state.student_state;
        for (model, offsets) in self.subjects.iter_mut().zip(state.kept_offsets) {
            model.kept_offsets = offsets;
        }
        if state.is_shared {
            self.share();
        }
        let mut all_fit = true;
        for (model, saved) in self.subjects.iter().zip(&mut self.student_state) {
            all_fit &=
                saved.take_if(|saved| saved.student.features != model.features.count()).is_none();
        }
        all_fit
    }

    /// Without a budget the students answer nothing in a run, but they have heard all the model's answers.
    pub fn frozen(&self) -> FrozenMind<'_> {
        FrozenMind {
            context: &self.context,
            subjects: &self.subjects,
            student_state: &self.student_state,
        }
    }

    /// Its calibrations and, if there is a budget, its students. `teacher` identifies the model.
    pub fn students(&self, teacher: &str) -> Students {
        let mut students = if self.is_shared { Students::shared() } else { Students::default() };
        students.enrol(teacher);
        for (subject, student_state) in self.subjects.iter().zip(&self.student_state) {
            let posed = PosedQuestion { teacher, context: &self.context, subject };
            let own = student_state.as_ref().map(|it| &it.offsets).filter(|it| !it.is_empty());
            own.or(subject.kept_offsets.as_ref())
                .into_iter()
                .for_each(|it| students.add_offsets(posed, it));
            student_state
                .iter()
                .filter(|_| self.learner.is_some())
                .for_each(|it| students.add(posed, it.clone()));
        }
        students
    }

    /// Takes on each of the students that fits its question, and returns the names of the questions
    /// that are left without one. These keep their offsets if this world `is_change` of the students'.
    pub fn adopt(&mut self, students: &Students, teacher: &str, is_change: bool) -> Vec<String> {
        let (mut without, has_budget) = (Vec::new(), self.learner.is_some());
        for (subject, student_state) in self.subjects.iter_mut().zip(&mut self.student_state) {
            let posed = PosedQuestion { teacher, context: &self.context, subject };
            *student_state = students.student(posed).filter(|_| has_budget || !students.is_shared);
            subject.kept_offsets =
                students.offsets(posed).filter(|_| is_change || students.is_shared);
            if student_state.is_none() {
                without.push(self.context.catalog.question(subject.id).name.clone());
            }
        }
        if students.is_shared && has_budget {
            self.share();
        }
        without
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Whatever a common purse pays for links each agent to all the others, so only audits are left.
    fn share(&mut self) {
        let settings = &mut self.context.settings;
        (self.is_shared, settings.frozen, settings.speech, settings.focal) =
            (true, true, 0.0, Vec::new());
        self.subjects.iter_mut().for_each(|subject| subject.panel.clear());
        self.budget_shares = active_learner::budget_shares(&self.context);
    }
}

impl Mind for ModelMind {
    fn choose(
        &mut self,
        round: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        let mut batch = DecisionBatch {
            context: &self.context,
            client: &mut self.client,
            subjects: &self.subjects,
            student_state: &mut self.student_state,
            round,
            questions,
            answers: vec![None; questions.len()],
        };
        match &mut self.learner {
            Some(learner) => learner.attend(&mut batch, &self.budget_shares)?,
            None => answer_all(&mut batch)?,
        }
        Ok(batch.close())
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        let (prompt_builder, settings) =
            (self.context.prompt_builder(round.kind, round.people), &self.context.settings);
        let Some(voice) = prompt_builder.kind.voice.as_ref().filter(|_| settings.speech > 0.0)
        else {
            return Ok(vec![None; requests.len()]);
        };
        let speaker =
            Speaker { prompt_builder, voice, seed: settings.seed, focal: &settings.focal };
        let mut buckets = self.learner.as_mut().map(|learner| &mut learner.buckets);
        buckets.iter_mut().for_each(|buckets| buckets.advance(round.tick, &self.budget_shares));
        if voice.form == SpeechForm::Ratings {
            return Ok(rating::rate(&speaker, &mut self.client, buckets, round, requests)?);
        }
        Ok(speaker.speak(&mut self.client, buckets, round, requests)?)
    }
}

/// A mind's students as they stand. They learn nothing, call no model and voice nothing, so any
/// number of branches can share them.
#[derive(Clone, Copy)]
pub struct FrozenMind<'a> {
    context: &'a DistillContext,
    subjects: &'a [QuestionModel],
    student_state: &'a [Option<StudentState>],
}

impl Mind for FrozenMind<'_> {
    fn choose(
        &mut self,
        Round { kind, people, .. }: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        let (subject, student_state) =
            (&self.subjects[kind.index()], &self.student_state[kind.index()]);
        let prompt_builder = self.context.prompt_builder(kind, people);
        Ok(questions
            .iter()
            .map(|it| subject.answer(student_state.as_ref(), &prompt_builder, it))
            .collect())
    }
}

/// With no budget: scores a kind's panel on first use, and then every question. Each is an audit too
/// of a frozen student that has been taught.
fn answer_all(batch: &mut DecisionBatch<'_, '_>) -> Result<(), Error> {
    let (context, id) = (batch.context, batch.round.kind);
    let (subject, kind) = (&batch.subjects[id.index()], context.catalog.question(id));
    if batch.student_state[id.index()].is_none() {
        // Comparing people cancels any offset, so there is nothing to calibrate.
        batch.student_state[id.index()] = if kind.among_people || !context.settings.calibrate {
            Some(subject.untaught(kind))
        } else if let Some(calibrated) = subject.calibrated(kind) {
            Some(calibrated)
        } else {
            let opened = subject.open(context, batch.client, &mut batch.round, None)?;
            opened.map(|(student_state, _)| student_state)
        };
    }
    let all: Vec<usize> = batch.open().collect();
    let is_taught = batch.student_state[id.index()].as_ref().is_some_and(|it| it.prompt_cost > 0.0);
    let purpose =
        if context.settings.frozen && is_taught { CallPurpose::Audit } else { CallPurpose::Choice };
    batch.consult(&all, purpose, None).map(drop)
}
