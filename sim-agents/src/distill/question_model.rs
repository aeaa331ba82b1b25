//! One kind of question, as a mind knows it: its panel, its calibration and its student.

use crate::settings::ModelMindSettings;
use sim_core::normalised;
use std::sync::Arc;

use sim_core::{
    Answer, Audit, CallPurpose, Catalog, PerOption, Personas, Question, QuestionId, QuestionKind,
    Round, Source,
};
use sim_llm::ScoreRequest;
use smallvec::SmallVec;

use super::case_selection;
use super::features::{Features, SparseFeatures};
use super::pilot_run::{PilotCase, PilotRun};
use super::student::Student;
use crate::Error;
use crate::calibration::{Calibration, offsets, total_variation};
use crate::client::{BatchReply, CallContext, LlmClient};
use crate::prompt::PromptBuilder;

/// The most opening lessons for one kind. Past these, a budget is better spent on live questions.
const MAX_LESSONS: usize = 160;
/// The least error that a student is taken to have before it is audited.
const LEAST_ERROR: f32 = 0.05;
/// The weight of each audit in the student's recent error.
const RECENCY: f32 = 0.05;

/// About how many audits the student's doubt is an average of.
const DOUBT_AUDITS: f32 = 50.0;

/// What subjects are taught from and in.
pub(crate) struct DistillContext {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) pilot: PilotRun,
    pub(crate) settings: ModelMindSettings,
}

impl DistillContext {
    pub(crate) fn prompt_builder<'a>(
        &'a self,
        kind: QuestionId,
        people: &'a dyn Personas,
    ) -> PromptBuilder<'a> {
        let (catalog, chat) = (&*self.catalog, self.settings.chat);
        PromptBuilder { catalog, kind: catalog.question(kind), people, chat }
    }
}

/// What is fixed about a kind of question.
pub(crate) struct QuestionModel {
    pub(crate) id: QuestionId,
    pub(crate) features: Features,
    /// Of each rehearsed case.
    pub(crate) case_features: Vec<SparseFeatures>,
    /// Indices of rehearsed cases.
    pub(crate) panel: Vec<usize>,
    /// From the world that this one is a change of. Those of its own panel would erase the change.
    pub(crate) kept_offsets: Option<Vec<f64>>,
}

/// What has been learned about a kind of question.
#[derive(Clone, Debug, PartialEq)]
pub struct StudentState {
    /// Each option's mean score over the panel.
    pub offsets: Vec<f64>,
    pub calibration: Calibration,
    pub student: Student,
    /// For each option, its summed probability over the questions where it was legal, and their
    /// number: the model's average answer, which the student must beat.
    pub average: Vec<(f64, f64)>,
    /// It starts as how far the panel's answers are from their mean.
    pub recent_error: f32,
    /// The variance of the student's misses in recent audits, and the number of audits in it.
    pub doubt: (f32, f32),
    /// What a prompt of the panel cost, on average.
    pub prompt_cost: f64,
}

impl QuestionModel {
    pub(crate) fn new(context: &DistillContext, id: QuestionId) -> Result<Self, Error> {
        let DistillContext { catalog, pilot, settings } = context;
        let features = Features::new(catalog, catalog.question(id))?;
        let of = |case: &PilotCase| features.of(catalog, case, case.agent, &case.situation);
        let case_features: Vec<SparseFeatures> = pilot.cases(id).iter().map(of).collect();
        let plain = &case_features[..pilot.unsteered(catalog, id)];
        let panel = case_selection::representative(plain, features.count(), settings.panel);
        Ok(Self { id, features, case_features, panel, kept_offsets: None })
    }

    pub(crate) fn has_panel(&self) -> bool {
        !self.panel.is_empty()
    }

    pub(crate) fn panel_requests(
        &self,
        context: &DistillContext,
    ) -> Result<Vec<ScoreRequest>, Error> {
        let name = || context.catalog.question(self.id).name.clone();
        self.has_panel()
            .then(|| self.requests(context, &self.panel))
            .ok_or_else(|| Error::NoCases(name()))
    }

    /// Scores the panel, which gives the calibration and is the student's first lesson. Returns
    /// that and its cost, or nothing if it would cost more than `limit`.
    pub(crate) fn open(
        &self,
        context: &DistillContext,
        client: &mut LlmClient,
        round: &mut Round<'_>,
        limit: Option<usize>,
    ) -> Result<Option<(StudentState, usize)>, Error> {
        let (kind, requests) = (context.catalog.question(self.id), self.panel_requests(context)?);
        let call_context = self.call_context(round, CallPurpose::Panel, limit);
        let BatchReply { results, cost, .. } =
            client.score(&requests, &[0, requests.len()], call_context)?;
        if results.is_empty() {
            return Ok(None);
        }
        let mut student_state = StudentState {
            offsets: self.kept_offsets.clone().unwrap_or_else(|| offsets(&results)),
            prompt_cost: cost as f64 / results.len() as f64,
            ..self.untaught(kind)
        };
        student_state.recalibrate(kind, context.settings.calibrate);
        student_state.recent_error = student_state.calibration.spread(&results).max(LEAST_ERROR);
        let legal = (0..kind.options.len()).collect();
        for (&case, scores) in self.panel.iter().zip(results) {
            student_state.student.learn(&self.case_features[case], &scores);
            if !kind.among_people {
                let PilotCase { agent, ref situation, .. } = context.pilot.cases(self.id)[case];
                let (situations, weights) = ([situation.clone()].into(), PerOption::new());
                let question = Question { agent, situations, legal, weights, seat: None };
                let probs = student_state.calibration.probs(kind, &question, &[scores]);
                student_state.count(&question, &probs);
            }
        }
        Ok(Some((student_state, cost)))
    }

    /// Knowledge that owes nothing to a panel.
    pub(crate) fn untaught(&self, kind: &QuestionKind) -> StudentState {
        StudentState {
            offsets: Vec::new(),
            calibration: Calibration::off(kind),
            student: Student::new(self.features.count(), kind.options.len()),
            average: vec![(0.0, 0.0); kind.options.len()],
            recent_error: LEAST_ERROR,
            doubt: (0.0, 0.0),
            prompt_cost: 0.0,
        }
    }

    /// With the kept offsets, if there are any, and no lesson.
    pub(crate) fn calibrated(&self, kind: &QuestionKind) -> Option<StudentState> {
        let mut student_state =
            StudentState { offsets: self.kept_offsets.clone()?, ..self.untaught(kind) };
        student_state.recalibrate(kind, true);
        Some(student_state)
    }

    /// Spends up to `limit` tokens on the rehearsed cases that teach most, and returns the cost.
    pub(crate) fn drill(
        &self,
        context: &DistillContext,
        student_state: &mut StudentState,
        client: &mut LlmClient,
        round: &mut Round<'_>,
        limit: usize,
    ) -> Result<usize, Error> {
        let cases =
            case_selection::instructive(&self.case_features, &student_state.student, MAX_LESSONS);
        let stops: Vec<usize> = (0..=cases.len()).collect();
        let call_context = self.call_context(round, CallPurpose::Lesson, Some(limit));
        let reply = client.score(&self.requests(context, &cases), &stops, call_context)?;
        for (&case, scores) in cases.iter().zip(&reply.results) {
            student_state.student.learn(&self.case_features[case], scores);
        }
        Ok(reply.cost)
    }

    /// The student's answer, or while that is untaught the rules'.
    pub(crate) fn answer(
        &self,
        student_state: Option<&StudentState>,
        prompt_builder: &PromptBuilder<'_>,
        question: &Question,
    ) -> Answer {
        let Some(student_state) = student_state else { return Answer::by_rules(question) };
        Answer::new(self.guess(student_state, prompt_builder, question), Source::Student)
    }

    fn guess(
        &self,
        student_state: &StudentState,
        prompt_builder: &PromptBuilder<'_>,
        question: &Question,
    ) -> PerOption {
        let scores: SmallVec<[PerOption; 3]> = self
            .situations(prompt_builder, question)
            .map(|features| student_state.student.predict(&features))
            .collect();
        student_state.calibration.hedged(
            prompt_builder.kind,
            question,
            &scores,
            student_state.doubt.0,
        )
    }

    /// How far the student, and the average answer, are from the model's `probs`.
    pub(crate) fn audit(
        &self,
        student_state: &mut StudentState,
        prompt_builder: &PromptBuilder<'_>,
        question: &Question,
        probs: &[f32],
    ) -> Audit {
        let student_probs = self.guess(student_state, prompt_builder, question);
        let average = (0..probs.len()).map(|alternative| {
            match student_state.average[question.option(alternative)] {
                (sum, count) if count > 0.0 => (sum / count).max(1e-30) as f32,
                _ => 1.0,
            }
        });
        let average_error = total_variation(&normalised(average.collect()), probs);
        let student_error = total_variation(&student_probs, probs);
        student_state.recent_error += RECENCY * (student_error - student_state.recent_error);
        student_state.count(question, probs);
        Audit { student_probs, student_error, average_error }
    }

    /// The features of each of a question's situations.
    pub(crate) fn situations(
        &self,
        prompt_builder: &PromptBuilder<'_>,
        question: &Question,
    ) -> impl Iterator<Item = SparseFeatures> {
        let PromptBuilder { catalog, people, .. } = *prompt_builder;
        question
            .situations
            .iter()
            .map(move |situation| self.features.of(catalog, people, question.agent, situation))
    }

    fn call_context<'a>(
        &self,
        round: &'a mut Round<'_>,
        purpose: CallPurpose,
        limit: Option<usize>,
    ) -> CallContext<'a> {
        let (tick, question) = (round.tick, self.id);
        CallContext { calls: round.calls, tick, question, purpose, subjects: &[], limit }
    }

    pub(crate) fn requests(&self, context: &DistillContext, cases: &[usize]) -> Vec<ScoreRequest> {
        let cases = cases.iter().map(|&case| &context.pilot.cases(self.id)[case]);
        cases
            .map(|case| context.prompt_builder(self.id, case).choice(case.agent, &case.situation))
            .collect()
    }
}

impl StudentState {
    /// Takes up a question's base rates and temperature, which the student owes nothing to.
    pub(crate) fn recalibrate(&mut self, kind: &QuestionKind, calibrate: bool) {
        self.calibration =
            if calibrate { Calibration::new(kind, &self.offsets) } else { Calibration::off(kind) };
    }

    /// Only an audit's miss is a fair sample of the student's misses.
    pub(crate) fn learn(&mut self, features: &SparseFeatures, scores: &[f32], is_audit: bool) {
        let miss = self.student.learn(features, scores);
        if is_audit {
            let (variance, audits) = &mut self.doubt;
            *audits = (*audits + 1.0).min(DOUBT_AUDITS);
            *variance += (miss - *variance) / *audits;
        }
    }

    /// Adds an answer of the model's to its average.
    fn count(&mut self, question: &Question, probs: &[f32]) {
        for (option, &prob) in question.legal.iter().zip(probs) {
            self.average[option].0 += f64::from(prob);
            self.average[option].1 += 1.0;
        }
    }
}
