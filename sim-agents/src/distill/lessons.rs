//! Makes up the cases that a student is taught on.
//!
//! A lesson takes its background from one of the pilot run's cases, and its cues from another. Each
//! background is used with several sets of cues, so the lessons share most of their tokens. Cues
//! and memories are added at random, since a real run meets combinations that a pilot run does not.
//! Some backgrounds lose their recalled memories, as at the start of a run, which is a small part of
//! a pilot run. Among a few such candidates, the one that the student is least sure of is picked.

use indexmap::IndexSet;
use rand::RngExt;
use rand::seq::IndexedRandom;
use sim_core::{Factor, Personas, QuestionKind, RngStream};
use sim_llm::ScoreRequest;

use super::pilot_case::PilotCase;
use super::question_model::{DistillContext, QuestionModel, StudentState};
use super::student::{Example, Student};
use crate::client::cache::TextHash;
use crate::client::vectors::TextVectors;
use crate::prompt::order::OptionOrder;

const LESSONS_PER_BACKGROUND: usize = 4;
/// One background in this many has no recalled memories.
const BACKGROUNDS_PER_BLANK: usize = 8;
/// The number of candidates that each lesson is picked from.
const CANDIDATES: usize = 3;
/// A lesson is not worth its tokens if the variance of the student's prediction is below this share
/// of the noise's.
const MIN_VARIANCE: f64 = 0.03;
/// A student has learned enough once this many backgrounds in a row have given no lesson.
const MAX_IDLE_BACKGROUNDS: usize = 20;

pub(crate) struct Lesson {
    pub(crate) request: ScoreRequest,
    pub(crate) example: Example,
}

/// Plans the lessons of one student.
pub(crate) struct LessonPlanner<'a> {
    pub(crate) context: &'a DistillContext,
    pub(crate) question_model: &'a QuestionModel,
    pub(crate) stream: RngStream,
    /// The prompts of the lessons so far.
    pub(crate) taught: IndexSet<TextHash>,
    /// The number of backgrounds so far.
    pub(crate) backgrounds: usize,
}

impl LessonPlanner<'_> {
    /// Returns about `count` more lessons, or fewer if the student has little left to learn.
    pub(crate) fn plan(
        &mut self,
        state: &StudentState,
        vectors: &TextVectors,
        count: usize,
    ) -> Vec<Lesson> {
        let Self { context, question_model, .. } = *self;
        // How sure a student is does not depend on the answers, so a copy can learn ahead.
        let mut student = state.student.clone();
        let mut lessons = Vec::new();
        let mut idle = 0;
        while lessons.len() < count && idle < MAX_IDLE_BACKGROUNDS {
            idle += 1;
            self.backgrounds += 1;
            let mut background = None;
            for _ in 0..LESSONS_PER_BACKGROUND {
                let candidates = (0..CANDIDATES).map(|_| {
                    let case = match &background {
                        Some(background) => self.with_other_cues(background, &student),
                        None => self.background(state, &student),
                    };
                    let builder = context.prompt_builder(question_model.id, &case);
                    let example = question_model.example(
                        state,
                        vectors,
                        &builder,
                        case.agent,
                        &case.situation,
                    );
                    (student.variance(&example.features), example, case)
                });
                let best = candidates.max_by(|a, b| a.0.total_cmp(&b.0));
                let Some((variance, example, case)) = best else { break };
                let agent = case.persona(case.agent).key;
                let order = OptionOrder::drawn(0, "lesson", (0, self.backgrounds as u32), agent);
                let request = question_model.request(context, &case, order);
                if variance >= MIN_VARIANCE && self.taught.insert(TextHash::of(&request)) {
                    student.learn(&example, &vec![0.0; student.options]);
                    lessons.push(Lesson { request, example });
                    idle = 0;
                }
                background.get_or_insert(case);
            }
        }
        lessons
    }

    fn kind(&self) -> &QuestionKind {
        self.context.catalog.question(self.question_model.id)
    }

    fn random_case(&mut self) -> PilotCase {
        let cases = self.context.pilot.cases(self.question_model.id);
        cases[self.stream.random_range(0..cases.len())].clone()
    }

    /// Returns a case of the pilot run, sometimes with other numbers or with other memories.
    fn background(&mut self, state: &StudentState, student: &Student) -> PilotCase {
        let catalog = &*self.context.catalog;
        let mut case = self.random_case();
        if self.backgrounds.is_multiple_of(BACKGROUNDS_PER_BLANK) {
            let recalled = case.situation.recalled_and_history().0.len();
            case.situation.memories.drain(..recalled);
        }
        if self.stream.random_bool(0.5) {
            let numbers = &self.question_model.numbers;
            let values =
                numbers.varied(catalog, &state.number_scales, &case.situation, &mut self.stream);
            case.set_numbers(catalog, self.kind(), values);
        }
        // A question about someone recalls only memories that are about a person.
        let is_about_someone = case.situation.other.is_some() && self.kind().recall > 0;
        let can_be_shown = |factor| match factor {
            Factor::Memory(kind) => {
                !is_about_someone || catalog.memories[kind.index()].text.mentions_other()
            }
            Factor::Cue(_) => false,
        };
        self.with_factor(case, student, 0.2, can_be_shown)
    }

    /// Returns a background with the cues of another case, sometimes with one more.
    fn with_other_cues(&mut self, background: &PilotCase, student: &Student) -> PilotCase {
        let cues = self.random_case().situation.cues;
        let case = background.with_cues(&self.context.catalog, self.kind(), &cues);
        self.with_factor(case, student, 0.5, |factor| matches!(factor, Factor::Cue(_)))
    }

    /// Adds a factor that `is_wanted` to a case, with this `chance`. One that the student has never
    /// seen comes first.
    fn with_factor(
        &mut self,
        case: PilotCase,
        student: &Student,
        chance: f64,
        is_wanted: impl Fn(Factor) -> bool,
    ) -> PilotCase {
        let factors = self.question_model.features.factors().iter();
        let mut factors: Vec<_> = factors.filter(|(factor, _)| is_wanted(*factor)).collect();
        if factors.iter().any(|(_, feature)| student.has_never_seen(*feature)) {
            factors.retain(|(_, feature)| student.has_never_seen(*feature));
        }
        match factors.choose(&mut self.stream).filter(|_| self.stream.random_bool(chance)) {
            Some((factor, _)) => {
                let [_, with] = case.contrast(&self.context.catalog, self.kind(), *factor);
                with
            }
            None => case,
        }
    }
}
