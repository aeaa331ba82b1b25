//! A mind's model of one kind of question: its panel, its calibration and its student.

use std::sync::Arc;

use sim_core::{
    AgentId, Answer, Audit, Catalog, OptionSet, PerOption, Personas, Question, QuestionId,
    QuestionKind, Situation, Source, normalised,
};
use sim_llm::ScoreRequest;
use smallvec::SmallVec;

use super::features::Features;
use super::number_features::{NumberFeatures, NumberScale};
use super::panel::panel;
use super::passages::free_attributes;
use super::pilot_case::PilotCase;
use super::pilot_run::PilotRun;
use super::reading::{Readings, TextFeatures};
use super::student::{Example, Student};
use crate::Error;
use crate::calibration::{Calibration, ReferenceCase, total_variation};
use crate::client::cache::CAPACITY;
use crate::client::vectors::TextVectors;
use crate::fit::FitUse;
use crate::prompt::PromptBuilder;
use crate::prompt::order::OptionOrder;
use crate::settings::ModelMindSettings;

/// The least error that a student is taken to have before it is audited.
const MIN_INITIAL_ERROR: f32 = 0.05;
/// The weight of each audit in the student's recent error.
const AUDIT_WEIGHT: f32 = 0.05;

/// The approximate number of examples that the student's residual variance is an average of.
const RESIDUAL_WINDOW: f32 = 50.0;

/// The catalog, the pilot run and the settings that all of a mind's students are trained with.
pub(crate) struct DistillContext {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) pilot: PilotRun,
    pub(crate) settings: ModelMindSettings,
    /// Whether the students are an experiment's.
    pub(crate) is_shared: bool,
    /// The number of texts whose vectors are kept from round to round. It has room for all the
    /// world's own, and for some others.
    pub(crate) vector_capacity: usize,
}

impl DistillContext {
    pub(crate) fn new(catalog: Arc<Catalog>, pilot: PilotRun, settings: ModelMindSettings) -> Self {
        let vector_capacity = CAPACITY + free_attributes(&catalog).map(<[_]>::len).sum::<usize>();
        Self { catalog, pilot, settings, is_shared: false, vector_capacity }
    }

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
    pub(crate) fit_use: FitUse,
    pub(crate) features: Features,
    pub(crate) numbers: NumberFeatures,
    pub(crate) texts: TextFeatures,
    /// The number of features of all three sorts.
    pub(crate) feature_count: usize,
    pub(crate) panel: Vec<PilotCase>,
    /// The case that texts are read in.
    pub(crate) neutral: Option<PilotCase>,
    /// The reference from the world that this one is a variant of. A calibration on its own panel
    /// would erase the difference between the two.
    pub(crate) kept_reference: Option<Vec<ReferenceCase>>,
}

/// What has been learned about a kind of question.
#[derive(Clone, Debug, PartialEq)]
pub struct StudentState {
    /// The cases that the calibration is solved on.
    pub reference: Vec<ReferenceCase>,
    pub calibration: Calibration,
    pub student: Student,
    pub readings: Readings,
    pub number_scales: Vec<NumberScale>,
    /// The name of the encoder whose vectors the student learned from.
    pub encoder: Option<String>,
    /// For each option, its summed probability over the questions where it was legal, and the
    /// number of those. They give the model's average answer, which the student must beat.
    pub average: Vec<(f64, f64)>,
    /// A moving average of the student's error in audits. It starts as the distance of the panel's
    /// answers from their mean.
    pub recent_error: f32,
    /// The variance of the part of recent scores that the student cannot predict.
    pub residual_variance: f32,
    /// The number of examples in that variance, up to a limit.
    pub residual_count: f32,
    /// The mean cost of a prompt of the panel, in tokens.
    pub prompt_cost: f64,
}

impl QuestionModel {
    pub(crate) fn new(context: &DistillContext, id: QuestionId) -> Result<Self, Error> {
        let DistillContext { catalog, pilot, settings, .. } = context;
        let kind = catalog.question(id);
        let features = Features::new(catalog, kind)?;
        let mut feature_count = features.count();
        let numbers = NumberFeatures::new(catalog, kind, &mut feature_count);
        let texts = TextFeatures::new(catalog, kind, &mut feature_count);
        let mut panel = panel(catalog, pilot, id, &features, settings.panel);
        if settings.leaves_to_fit(kind) {
            panel.clear();
        } else if settings.varies_order {
            OptionOrder::balance(&mut panel, kind.options.len());
        }
        let gaps = |case: &&PilotCase| {
            case.persona(case.agent).attributes.iter().filter(|value| value.is_nan()).count()
        };
        let neutral = panel.iter().min_by_key(gaps).map(|case| case.neutral(catalog, kind));
        Ok(Self {
            id,
            fit_use: FitUse::new(kind, settings),
            features,
            numbers,
            texts,
            feature_count,
            panel,
            neutral,
            kept_reference: None,
        })
    }

    pub(crate) fn has_panel(&self) -> bool {
        !self.panel.is_empty()
    }

    pub(crate) fn panel_requests(&self, context: &DistillContext) -> Vec<ScoreRequest> {
        let request = |(index, case)| self.request(context, case, OptionOrder::nth(index));
        self.panel.iter().enumerate().map(request).collect()
    }

    /// Returns the panel's cases with a model's `scores` for them.
    pub(crate) fn reference_cases(&self, scores: &[PerOption]) -> Vec<ReferenceCase> {
        let with_scores = |(case, scores): (&PilotCase, &PerOption)| ReferenceCase {
            scores: scores.to_vec(),
            legal: case.legal,
        };
        self.panel.iter().zip(scores).map(with_scores).collect()
    }

    pub(crate) fn request(
        &self,
        context: &DistillContext,
        case: &PilotCase,
        order: OptionOrder,
    ) -> ScoreRequest {
        context.prompt_builder(self.id, case).choice(
            case.agent,
            &case.situation,
            context.settings.order(order),
        )
    }

    /// Returns a state that is calibrated on a `reference`, with a student that knows nothing.
    pub(crate) fn untaught(
        &self,
        context: &DistillContext,
        reference: Vec<ReferenceCase>,
    ) -> StudentState {
        let kind = context.catalog.question(self.id);
        let situations = context.pilot.cases(self.id).iter().map(|case| &case.situation);
        let mut student_state = StudentState {
            reference,
            calibration: Calibration::off(kind),
            student: Student::new(self.feature_count, kind.options.len()),
            readings: Readings::default(),
            number_scales: self.numbers.scales(situations),
            encoder: context.settings.encoder.clone(),
            average: vec![(0.0, 0.0); kind.options.len()],
            recent_error: MIN_INITIAL_ERROR,
            residual_variance: 0.0,
            residual_count: 0.0,
            prompt_cost: 0.0,
        };
        student_state.recalibrate(kind, &context.settings);
        student_state
    }

    /// Returns one agent's situation as the student sees it.
    pub(crate) fn example(
        &self,
        student_state: &StudentState,
        vectors: &TextVectors,
        prompt_builder: &PromptBuilder<'_>,
        agent: AgentId,
        situation: &Situation,
    ) -> Example {
        let PromptBuilder { catalog, people, .. } = *prompt_builder;
        let mut example = Example::from(self.features.of(catalog, people, agent, situation));
        self.numbers.add(&student_state.number_scales, situation, &mut example.features);
        let passages = self.texts.passages(catalog, people, agent, situation);
        let known = (&student_state.readings, vectors);
        self.texts.add(known, &self.features, situation, &passages, &mut example);
        example
    }

    /// Returns the student's answer, or the rules' while the student is untaught.
    pub(crate) fn answer(
        &self,
        student_state: Option<&StudentState>,
        vectors: &TextVectors,
        prompt_builder: &PromptBuilder<'_>,
        question: &Question,
    ) -> Answer {
        match student_state.filter(|_| !self.fit_use.answers_alone(question)) {
            Some(student_state) => Answer::new(
                self.student_probs(student_state, vectors, prompt_builder, question),
                self.source(question, Source::Student),
            ),
            None => Answer::by_rules(question),
        }
    }

    /// Returns the source of an answer whose scores came from `scorer`.
    pub(crate) fn source(&self, question: &Question, scorer: Source) -> Source {
        if self.fit_use.applies_to(question) { Source::Fit } else { scorer }
    }

    /// Turns scores into a question's probabilities. `scores` has one entry for each of its
    /// situations, and their errors have this `variance`.
    pub(crate) fn probs(
        &self,
        calibration: &Calibration,
        kind: &QuestionKind,
        question: &Question,
        scores: &[PerOption],
        variance: f32,
    ) -> PerOption {
        let fitted = self.fit_use.probs(question, &scores[0], variance);
        fitted.unwrap_or_else(|| calibration.expected_probs(kind, question, scores, variance))
    }

    fn student_probs(
        &self,
        student_state: &StudentState,
        vectors: &TextVectors,
        prompt_builder: &PromptBuilder<'_>,
        question: &Question,
    ) -> PerOption {
        let predict = |situation| {
            let example =
                self.example(student_state, vectors, prompt_builder, question.agent, situation);
            student_state.student.predict(&example)
        };
        let scores: SmallVec<[PerOption; 3]> = question.situations.iter().map(predict).collect();
        self.probs(
            &student_state.calibration,
            prompt_builder.kind,
            question,
            &scores,
            student_state.residual_variance,
        )
    }

    /// Measures how far the student, and the average answer, are from the model's `probs`. All three
    /// get any base rates first, as the answers that agents act on do. It also updates the recent
    /// error and that average, which are without base rates. Where a fit applies, its answer without
    /// a model takes the average's place.
    pub(crate) fn audit(
        &self,
        student_state: &mut StudentState,
        vectors: &TextVectors,
        prompt_builder: &PromptBuilder<'_>,
        question: &Question,
        probs: &[f32],
    ) -> Audit {
        let student_probs = self.student_probs(student_state, vectors, prompt_builder, question);
        let average = (0..probs.len()).map(|alternative| {
            match student_state.average[question.option(alternative)] {
                (sum, count) if count > 0.0 => (sum / count).max(1e-30) as f32,
                _ => 1.0,
            }
        });
        let average = match self.fit_use.applies_to(question) {
            true => Answer::by_rules(question).probs,
            false => normalised(average.collect()),
        };
        let error = total_variation(&student_probs, probs);
        student_state.recent_error += AUDIT_WEIGHT * (error - student_state.recent_error);
        student_state.add_to_average(question.legal, probs);
        let cues = &question.situations[0].cues;
        let [student_probs, average, probs] =
            [student_probs, average, PerOption::from_slice(probs)].map(|mut answer| {
                prompt_builder.catalog.apply_base_rates(cues, question.legal, &mut answer);
                answer
            });
        let student_error = total_variation(&student_probs, &probs);
        let average_error = total_variation(&average, &probs);
        Audit { student_probs, student_error, average_error }
    }
}

impl StudentState {
    /// Applies a question's base rates and temperature, which the student does not depend on.
    pub(crate) fn recalibrate(&mut self, kind: &QuestionKind, settings: &ModelMindSettings) {
        self.calibration = if !settings.calibrate || self.reference.is_empty() {
            Calibration::off(kind)
        } else if settings.only_centres {
            Calibration::centred(kind, &self.reference)
        } else {
            Calibration::new(kind, &self.reference)
        };
    }

    /// Takes the first guesses of the average answer, the error and a prompt's cost from the `scores`
    /// of a `panel`.
    pub(crate) fn start_from_panel(
        &mut self,
        panel: &[PilotCase],
        scores: &[PerOption],
        cost: usize,
    ) {
        self.prompt_cost = cost as f64 / scores.len() as f64;
        self.recent_error = self.calibration.spread(scores).max(MIN_INITIAL_ERROR);
        for (case, scores) in panel.iter().zip(scores) {
            self.add_to_average(case.legal, &self.calibration.probs_among(case.legal, scores));
        }
    }

    /// Trains the student on one case.
    pub(crate) fn learn(&mut self, example: &Example, scores: &[f32]) {
        let variance = self.student.learn(example, scores);
        self.residual_count = (self.residual_count + 1.0).min(RESIDUAL_WINDOW);
        self.residual_variance += (variance - self.residual_variance) / self.residual_count;
    }

    /// Drops what only learning needs, which is nearly all of the state's size.
    pub(crate) fn finish(&mut self) {
        self.student.finish();
        self.readings.predictors.iter_mut().flatten().for_each(Student::finish);
    }

    /// Adds one of the model's answers to its average answer.
    pub(crate) fn add_to_average(&mut self, legal: OptionSet, probs: &[f32]) {
        for (option, &prob) in legal.iter().zip(probs) {
            let (sum, count) = &mut self.average[option];
            *sum += f64::from(prob);
            *count += 1.0;
        }
    }
}
