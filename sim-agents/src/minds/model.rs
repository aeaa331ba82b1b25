//! The `model` and `hybrid` minds. They differ only in whether there is a budget.

use std::sync::Arc;

use sim_core::{
    Answer, CallId, CallPurpose, Catalog, Exchange, Line, LineRequest, Mind, MindError, MindId,
    Question, QuestionId, Readership, Round, SpeechForm, Voice,
};
use sim_llm::LanguageModel;

use super::rating;
use super::referee::Referee;
use super::speech::Speaker;
use crate::Error;
use crate::budget::token_buckets::BudgetShares;
use crate::calibration::{Calibration, ReferenceCase};
use crate::client::vectors::TextVectors;
use crate::client::{LlmClient, LlmClientState};
use crate::distill::active_learner::ActiveLearner;
use crate::distill::allowance::budget_shares;
use crate::distill::decision_batch::DecisionBatch;
use crate::distill::fingerprint::QuestionVariant;
use crate::distill::pilot_run::PilotRun;
use crate::distill::question_model::{DistillContext, QuestionModel, StudentState};
use crate::distill::student_set::Students;
use crate::distill::trainer::QuestionTrainer;
use crate::fit::FitUse;
use crate::settings::ModelMindSettings;

/// All that a mind has learned and spent. Its next batches are a pure function of this.
#[derive(Clone, Debug, PartialEq)]
pub struct MindState {
    pub client: LlmClientState,
    pub learner: Option<ActiveLearner>,
    pub student_states: Vec<Option<StudentState>>,
    pub kept_references: Vec<Option<Vec<ReferenceCase>>>,
    pub is_shared: bool,
}

/// A mind that asks a language model. With a budget, its students answer what the model does not.
pub struct ModelMind {
    context: DistillContext,
    budget_shares: BudgetShares,
    question_models: Vec<QuestionModel>,
    client: LlmClient,
    learner: Option<ActiveLearner>,
    student_states: Vec<Option<StudentState>>,
}

impl ModelMind {
    /// Makes a mind, which can answer once it is given a model or a record of calls.
    pub fn new(
        catalog: Arc<Catalog>,
        pilot: PilotRun,
        mut settings: ModelMindSettings,
        mind: MindId,
    ) -> Result<Self, Error> {
        settings.focal.sort_unstable();
        settings.focal.dedup();
        let kinds = catalog.questions.len();
        let context = DistillContext::new(catalog, pilot, settings);
        let client = LlmClient { mind, ..LlmClient::default() };
        Ok(Self {
            budget_shares: budget_shares(&context),
            question_models: (0..kinds)
                .map(|id| QuestionModel::new(&context, id.into()))
                .collect::<Result<_, _>>()?,
            client,
            learner: context.settings.budget.map(|budget| ActiveLearner::new(budget, kinds)),
            student_states: vec![None; kinds],
            context,
        })
    }

    /// Sets the id of the next tick's first call.
    pub fn number_calls_from(&mut self, first: CallId) {
        self.client.first_call = first;
    }

    pub fn use_model(&mut self, model: Box<dyn LanguageModel>) {
        self.client.model = Some(model);
    }

    /// Returns what the model's servers have counted since the last call, if it is served.
    pub fn take_usage(&mut self) -> Option<sim_llm::UsageReport> {
        self.client.model.as_mut()?.take_usage()
    }

    /// Makes the mind answer the next tick from the calls that a run recorded for it, with no
    /// model.
    pub fn use_record(&mut self, calls: Vec<Exchange>) {
        self.client.model = None;
        self.client.record = calls.into();
    }

    pub fn state(&self) -> MindState {
        MindState {
            client: self.client.state.clone(),
            learner: self.learner.clone(),
            student_states: self.student_states.clone(),
            kept_references: self
                .question_models
                .iter()
                .map(|model| model.kept_reference.clone())
                .collect(),
            is_shared: self.is_shared(),
        }
    }

    /// Takes on the state of a mind that had the same world and settings.
    ///
    /// Returns whether every student fits. One with another number of features, from a version that
    /// counted them differently, is dropped.
    pub fn restore(&mut self, state: MindState) -> bool {
        self.client.state = state.client;
        self.learner = state.learner;
        self.student_states = state.student_states;
        for (model, reference) in self.question_models.iter_mut().zip(state.kept_references) {
            model.kept_reference = reference;
        }
        if state.is_shared {
            self.use_shared_students();
        }
        let mut all_fit = true;
        for (model, saved) in self.question_models.iter().zip(&mut self.student_states) {
            // A student from 0.1.0 has only the features of a fixed form.
            let sizes = [model.features.count(), model.feature_count];
            all_fit &= saved.take_if(|saved| !sizes.contains(&saved.student.features)).is_none();
            saved.iter_mut().for_each(|saved| saved.student.grow(model.feature_count));
        }
        all_fit
    }

    /// Returns a mind that answers with the students as they are now. Without a budget the students
    /// answer nothing in a run, but they still learn from the model's answers.
    pub fn frozen(&self) -> FrozenMind<'_> {
        FrozenMind {
            context: &self.context,
            question_models: &self.question_models,
            student_states: &self.student_states,
            vectors: &self.client.state.vectors,
        }
    }

    /// Returns, for each question, the mean total variation distance between the calibrated answers
    /// to its reference cases and the model's own.
    pub fn calibration_distances(&self) -> impl Iterator<Item = Option<f64>> {
        // A snapshot from 0.1.0 has only the mean of the reference cases.
        let is_known = self.context.settings.calibrate && !self.context.settings.only_centres;
        self.context.catalog.questions.iter().zip(&self.student_states).map(move |(kind, state)| {
            let is_calibrated = !kind.has_shortlist && kind.fit.is_none();
            let state = state.as_ref().filter(|_| is_known && is_calibrated)?;
            state.calibration.distance_from_raw(&state.reference)
        })
    }

    /// Returns the mind's calibrations and, if it has a budget, its students. `teacher` identifies
    /// the model.
    pub fn students(&self, teacher: &str) -> Students {
        let mut students =
            Students { is_shared: self.is_shared(), replicates: 1, ..Students::default() };
        students.add_teacher(teacher, self.client.state.is_sft);
        for (question_model, student_state) in self.question_models.iter().zip(&self.student_states)
        {
            let variant = QuestionVariant { teacher, context: &self.context, question_model };
            let own = student_state.as_ref().map(|state| &state.reference);
            let own = own.filter(|reference| !reference.is_empty());
            if let Some(reference) = own.or(question_model.kept_reference.as_ref()) {
                students.add_reference(variant, reference);
            }
            if let Some(state) = student_state
                && self.learner.is_some()
            {
                students.add(variant, 0, state.clone());
            }
        }
        students
    }

    /// Adopts each of the `students` that fits its question, and returns the names of the questions
    /// that are left without one.
    ///
    /// `is_variant` says that this world is a variant of the one that the students come from. Then,
    /// or if they are shared, the questions keep the saved references too.
    pub fn adopt(&mut self, students: &Students, teacher: &str, is_variant: bool) -> Vec<String> {
        let has_budget = self.learner.is_some();
        // A calibration that the settings contradict is made again, and so are its students.
        let is_contradicted = students.contradict(teacher, self.context.settings.is_sft);
        let students = if is_contradicted { &Students::default() } else { students };
        self.client.state.is_sft = students.is_sft(teacher);
        let mut without = Vec::new();
        for (question_model, student_state) in
            self.question_models.iter_mut().zip(&mut self.student_states)
        {
            let variant = QuestionVariant { teacher, context: &self.context, question_model };
            *student_state =
                students.student(variant).filter(|_| has_budget || !students.is_shared);
            question_model.kept_reference =
                students.reference(variant).filter(|_| is_variant || students.is_shared);
            if student_state.is_none() {
                without.push(self.context.catalog.question(question_model.id).name.clone());
            }
        }
        if students.is_shared && has_budget {
            self.use_shared_students();
        }
        without
    }

    /// Returns whether the model has been calibrated as one that SFT trained on a world's choices.
    pub fn is_sft(&self) -> bool {
        self.client.state.is_sft == Some(true) && self.context.settings.calibrate
    }

    pub fn is_shared(&self) -> bool {
        self.context.is_shared
    }

    /// Switches to an experiment's shared students. Whatever a common bucket pays for links each
    /// agent to all the others, so it pays only for audits, and for the ideas that open actions need.
    fn use_shared_students(&mut self) {
        self.context.is_shared = true;
        let settings = &mut self.context.settings;
        settings.frozen = true;
        settings.focal = Vec::new();
        self.question_models.iter_mut().for_each(|question_model| question_model.panel.clear());
        self.budget_shares = budget_shares(&self.context);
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
            question_models: &self.question_models,
            student_states: &mut self.student_states,
            round,
            questions,
            answers: vec![None; questions.len()],
        };
        match &mut self.learner {
            _ if batch.unanswered().next().is_none() => {}
            Some(learner) => learner.process_round(&mut batch, &self.budget_shares)?,
            None => answer_all(&mut batch)?,
        }
        Ok(batch.finish())
    }

    fn speak(
        &mut self,
        round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        let prompt_builder = self.context.prompt_builder(round.kind, round.people);
        let settings = &self.context.settings;
        let may_speak = settings.speech > 0.0
            && (!self.context.is_shared || prompt_builder.kind.repertoire() > 0);
        let is_used = |voice: &&Voice| may_speak || voice.readership == Readership::Rules;
        let Some(voice) = prompt_builder.kind.voice.as_ref().filter(is_used) else {
            return Ok(vec![None; requests.len()]);
        };
        let is_end_of_period = settings.budget.is_some_and(|budget| budget.ends_period(round.tick));
        let speaker = Speaker {
            prompt_builder,
            voice,
            seed: settings.seed,
            order_seed: settings.order_seed(),
            focal: &settings.focal,
            is_end_of_period,
        };
        let mut buckets = self.learner.as_mut().map(|learner| &mut learner.buckets);
        buckets.iter_mut().for_each(|buckets| buckets.advance(round.tick, &self.budget_shares));
        let client = &mut self.client;
        Ok(match &voice.form {
            SpeechForm::Ratings => rating::rate(&speaker, client, buckets, round, requests),
            SpeechForm::Verdict(kinds) => {
                let prompt_builder = &speaker.prompt_builder;
                Referee { prompt_builder, kinds, client, buckets, round }.rule(requests)
            }
            _ => speaker.speak(client, buckets, round, requests),
        }?)
    }
}

/// A mind that answers with another mind's students as they are. They learn nothing, call no model
/// and voice nothing, so any number of branches can share them.
#[derive(Clone, Copy)]
pub struct FrozenMind<'a> {
    context: &'a DistillContext,
    question_models: &'a [QuestionModel],
    student_states: &'a [Option<StudentState>],
    vectors: &'a TextVectors,
}

impl FrozenMind<'_> {
    /// Returns a question's calibration, once it has one, unless a fit takes its place.
    pub(crate) fn calibration(&self, kind: QuestionId) -> Option<&Calibration> {
        let is_used = self.question_models[kind.index()].fit_use == FitUse::Unused;
        Some(&self.student_states[kind.index()].as_ref().filter(|_| is_used)?.calibration)
    }
}

impl Mind for FrozenMind<'_> {
    fn choose(
        &mut self,
        Round { kind, people, .. }: Round<'_>,
        questions: &[Question],
    ) -> Result<Vec<Answer>, MindError> {
        let question_model = &self.question_models[kind.index()];
        let student_state = &self.student_states[kind.index()];
        let prompt_builder = self.context.prompt_builder(kind, people);
        Ok(questions
            .iter()
            .map(|question| {
                question_model.answer(
                    student_state.as_ref(),
                    self.vectors,
                    &prompt_builder,
                    question,
                )
            })
            .collect())
    }
}

/// Has the model answer every question, for a mind with no budget. A kind's panel is scored on
/// first use. If a taught student is frozen, each answer is also an audit of it.
fn answer_all(batch: &mut DecisionBatch<'_, '_>) -> Result<(), Error> {
    let DistillContext { catalog, pilot, settings, .. } = batch.context;
    let id = batch.round.kind;
    // A tuned model's first panel decides whether SFT trained it, and a common question shows that best.
    if settings.is_adapter && batch.client.state.is_sft.is_none() {
        let models = batch.question_models.iter();
        let with_levels =
            |model: &&QuestionModel| model.has_panel() && !catalog.question(model.id).has_shortlist;
        let kinds = models.filter(with_levels).map(|model| model.id);
        if let Some(most_common) = kinds.max_by(|&a, &b| pilot.rate(a).total_cmp(&pilot.rate(b))) {
            calibrate(batch, most_common)?;
        }
    }
    calibrate(batch, id)?;
    batch.encode_texts()?;
    let all: Vec<usize> = batch.unanswered().collect();
    let is_taught =
        batch.student_states[id.index()].as_ref().is_some_and(|state| state.prompt_cost > 0.0);
    let purpose =
        if settings.frozen && is_taught { CallPurpose::Audit } else { CallPurpose::Choice };
    batch.ask_model(&all, purpose, None).map(drop)
}

/// Gives a kind of question its calibration, if it has none yet, at whatever cost.
fn calibrate(batch: &mut DecisionBatch<'_, '_>, id: QuestionId) -> Result<(), Error> {
    let (mut trainer, state @ None) = batch.trainer(id) else { return Ok(()) };
    let QuestionTrainer { context, question_model, .. } = trainer;
    // Comparing people cancels any offset, so there is nothing to calibrate.
    *state = if context.catalog.question(id).has_shortlist || !context.settings.calibrate {
        Some(question_model.untaught(context, Vec::new()))
    } else if let Some(reference) = &question_model.kept_reference {
        Some(question_model.untaught(context, reference.clone()))
    } else {
        trainer.score_panel(None)?.map(|mut panel| {
            trainer.learn_panel(&mut panel.state, &panel.scores, 0..panel.scores.len());
            panel.state
        })
    };
    Ok(())
}
