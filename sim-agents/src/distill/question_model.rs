//! A mind's model of one kind of question: its panel, its calibration and its student.

use std::sync::Arc;

use sim_core::{
    Answer, Audit, CallPurpose, Catalog, PerOption, Personas, Question, QuestionId, QuestionKind,
    Round, Source, normalised,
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
use crate::settings::ModelMindSettings;

/// The most opening lessons for one kind of question. Past these, a budget is better spent on live
/// questions.
const MAX_LESSONS: usize = 160;
/// The least error that a student is taken to have before it is audited.
const MIN_INITIAL_ERROR: f32 = 0.05;
/// The weight of each audit in the student's recent error.
const AUDIT_WEIGHT: f32 = 0.05;

/// The approximate number of audits that the student's residual variance is an average of.
const RESIDUAL_WINDOW: f32 = 50.0;

/// The catalog, the pilot run and the settings that all of a mind's students are trained with.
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
        let catalog = &*self.catalog;
        let chat = self.settings.chat;
        PromptBuilder { catalog, kind: catalog.question(kind), people, chat }
    }
}

/// The fixed data for one kind of question. What is learned is in a [`StudentState`].
pub(crate) struct QuestionModel {
    pub(crate) id: QuestionId,
    pub(crate) features: Features,
    /// The features of each of the pilot run's cases.
    pub(crate) case_features: Vec<SparseFeatures>,
    /// The indices of the pilot run's cases that make up the panel.
    pub(crate) panel: Vec<usize>,
    /// The offsets from the world that this one is a variant of. Offsets from its own panel would
    /// erase the difference between the two.
    pub(crate) kept_offsets: Option<Vec<f64>>,
}

/// What has been learned about a kind of question.
#[derive(Clone, Debug, PartialEq)]
pub struct StudentState {
    /// Each option's mean score over the panel.
    pub offsets: Vec<f64>,
    pub calibration: Calibration,
    pub student: Student,
    /// For each option, its summed probability over the questions where it was legal, and the
    /// number of those. They give the model's average answer, which the student must beat.
    pub average: Vec<(f64, f64)>,
    /// A moving average of the student's error in audits. It starts as the distance of the panel's
    /// answers from their mean.
    pub recent_error: f32,
    /// The variance of the student's errors in the scores of recent audits.
    pub residual_variance: f32,
    /// The number of audits in that variance, up to a limit.
    pub residual_count: f32,
    /// The mean cost of a prompt of the panel, in tokens.
    pub prompt_cost: f64,
}

impl QuestionModel {
    pub(crate) fn new(context: &DistillContext, id: QuestionId) -> Result<Self, Error> {
        let DistillContext { catalog, pilot, settings } = context;
        let features = Features::new(catalog, catalog.question(id))?;
        let of = |case: &PilotCase| features.of(catalog, case, case.agent, &case.situation);
        let case_features: Vec<SparseFeatures> = pilot.cases(id).iter().map(of).collect();
        let unsteered = &case_features[..pilot.unsteered_count(catalog, id)];
        let panel = case_selection::representative(unsteered, features.count(), settings.panel);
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

    /// Scores the panel, which gives the calibration and is the student's first lesson. Returns the
    /// new state and the cost, or `None` if the panel would cost more than `limit`.
    pub(crate) fn score_panel(
        &self,
        context: &DistillContext,
        client: &mut LlmClient,
        round: &mut Round<'_>,
        limit: Option<usize>,
    ) -> Result<Option<(StudentState, usize)>, Error> {
        let kind = context.catalog.question(self.id);
        let requests = self.panel_requests(context)?;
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
        student_state.recent_error =
            student_state.calibration.spread(&results).max(MIN_INITIAL_ERROR);
        let legal = (0..kind.options.len()).collect();
        for (&case, scores) in self.panel.iter().zip(results) {
            student_state.student.learn(&self.case_features[case], &scores);
            if !kind.among_people {
                let PilotCase { agent, ref situation, .. } = context.pilot.cases(self.id)[case];
                let situations = [situation.clone()].into();
                let weights = PerOption::new();
                let question = Question { agent, situations, legal, weights, seat: None };
                let probs = student_state.calibration.probs(kind, &question, &[scores]);
                student_state.add_to_average(&question, &probs);
            }
        }
        Ok(Some((student_state, cost)))
    }

    /// Returns a state with no calibration and an untaught student.
    pub(crate) fn untaught(&self, kind: &QuestionKind) -> StudentState {
        StudentState {
            offsets: Vec::new(),
            calibration: Calibration::off(kind),
            student: Student::new(self.features.count(), kind.options.len()),
            average: vec![(0.0, 0.0); kind.options.len()],
            recent_error: MIN_INITIAL_ERROR,
            residual_variance: 0.0,
            residual_count: 0.0,
            prompt_cost: 0.0,
        }
    }

    /// Returns an untaught state that is calibrated with the kept offsets, if there are any.
    pub(crate) fn calibrated(&self, kind: &QuestionKind) -> Option<StudentState> {
        let mut student_state =
            StudentState { offsets: self.kept_offsets.clone()?, ..self.untaught(kind) };
        student_state.recalibrate(kind, true);
        Some(student_state)
    }

    /// Spends up to `limit` tokens on the pilot run's cases that teach most, and returns the cost.
    pub(crate) fn train_on_pilot_cases(
        &self,
        context: &DistillContext,
        student_state: &mut StudentState,
        client: &mut LlmClient,
        round: &mut Round<'_>,
        limit: usize,
    ) -> Result<usize, Error> {
        let cases = case_selection::most_informative(
            &self.case_features,
            &student_state.student,
            MAX_LESSONS,
        );
        let stops: Vec<usize> = (0..=cases.len()).collect();
        let call_context = self.call_context(round, CallPurpose::Lesson, Some(limit));
        let reply = client.score(&self.requests(context, &cases), &stops, call_context)?;
        for (&case, scores) in cases.iter().zip(&reply.results) {
            student_state.student.learn(&self.case_features[case], scores);
        }
        Ok(reply.cost)
    }

    /// Returns the student's answer, or the rules' while the student is untaught.
    pub(crate) fn answer(
        &self,
        student_state: Option<&StudentState>,
        prompt_builder: &PromptBuilder<'_>,
        question: &Question,
    ) -> Answer {
        let Some(student_state) = student_state else { return Answer::by_rules(question) };
        Answer::new(self.student_probs(student_state, prompt_builder, question), Source::Student)
    }

    fn student_probs(
        &self,
        student_state: &StudentState,
        prompt_builder: &PromptBuilder<'_>,
        question: &Question,
    ) -> PerOption {
        let scores: SmallVec<[PerOption; 3]> = self
            .situation_features(prompt_builder, question)
            .map(|features| student_state.student.predict(&features))
            .collect();
        student_state.calibration.expected_probs(
            prompt_builder.kind,
            question,
            &scores,
            student_state.residual_variance,
        )
    }

    /// Measures how far the student, and the average answer, are from the model's `probs`. It also
    /// updates the recent error and that average.
    pub(crate) fn audit(
        &self,
        student_state: &mut StudentState,
        prompt_builder: &PromptBuilder<'_>,
        question: &Question,
        probs: &[f32],
    ) -> Audit {
        let student_probs = self.student_probs(student_state, prompt_builder, question);
        let average = (0..probs.len()).map(|alternative| {
            match student_state.average[question.option(alternative)] {
                (sum, count) if count > 0.0 => (sum / count).max(1e-30) as f32,
                _ => 1.0,
            }
        });
        let average_error = total_variation(&normalised(average.collect()), probs);
        let student_error = total_variation(&student_probs, probs);
        student_state.recent_error += AUDIT_WEIGHT * (student_error - student_state.recent_error);
        student_state.add_to_average(question, probs);
        Audit { student_probs, student_error, average_error }
    }

    /// Returns the features of each of a question's situations.
    pub(crate) fn situation_features(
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
        CallContext {
            calls: round.calls,
            tick: round.tick,
            question: self.id,
            purpose,
            subjects: &[],
            limit,
        }
    }

    /// Returns the requests that score these cases of the pilot run.
    pub(crate) fn requests(&self, context: &DistillContext, cases: &[usize]) -> Vec<ScoreRequest> {
        let cases = cases.iter().map(|&case| &context.pilot.cases(self.id)[case]);
        cases
            .map(|case| context.prompt_builder(self.id, case).choice(case.agent, &case.situation))
            .collect()
    }
}

impl StudentState {
    /// Applies a question's base rates and temperature, which the student does not depend on.
    pub(crate) fn recalibrate(&mut self, kind: &QuestionKind, calibrate: bool) {
        self.calibration =
            if calibrate { Calibration::new(kind, &self.offsets) } else { Calibration::off(kind) };
    }

    /// Trains the student on one case. Only an audit updates the residual variance, since only
    /// audits are a fair sample of the student's errors.
    pub(crate) fn learn(&mut self, features: &SparseFeatures, scores: &[f32], is_audit: bool) {
        let variance = self.student.learn(features, scores);
        if is_audit {
            self.residual_count = (self.residual_count + 1.0).min(RESIDUAL_WINDOW);
            self.residual_variance += (variance - self.residual_variance) / self.residual_count;
        }
    }

    /// Adds one of the model's answers to its average answer.
    fn add_to_average(&mut self, question: &Question, probs: &[f32]) {
        for (option, &prob) in question.legal.iter().zip(probs) {
            let (sum, count) = &mut self.average[option];
            *sum += f64::from(prob);
            *count += 1.0;
        }
    }
}
