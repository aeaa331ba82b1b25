//! The calls that teach one kind of question: its panel, its texts and its lessons.

use indexmap::{IndexMap, IndexSet};
use sim_core::{Call, CallPurpose, PerOption, RngDomain, RngKey};

use super::lessons::LessonPlanner;
use super::passages::{Passage, TextSource, values};
use super::pilot_case::PilotCase;
use super::question_model::{DistillContext, QuestionModel, StudentState};
use super::student::Example;
use crate::Error;
use crate::client::cache::TextHash;
use crate::client::{CallContext, LlmClient};
use crate::prompt::order::OptionOrder;
use crate::tuned::{is_sft, sft_reference};

/// The most lessons that are planned and scored at a time.
const LESSONS_PER_BATCH: usize = 200;
/// The most lessons in one call of [`QuestionTrainer::give_lessons`].
const MAX_LESSONS: usize = 3000;
/// The largest share of a question's tokens that goes to readings.
pub(crate) const READING_SHARE: f64 = 0.4;
/// A question's examples of words may cost the spare tokens divided by this, besides its lessons.
const WORDS_DIVISOR: usize = 20;

/// Makes the calls for one kind of question.
pub(crate) struct QuestionTrainer<'a> {
    pub(crate) context: &'a DistillContext,
    pub(crate) question_model: &'a QuestionModel,
    pub(crate) client: &'a mut LlmClient,
    pub(crate) calls: &'a mut Vec<Call>,
    pub(crate) tick: u32,
}

/// A question whose panel has been scored.
pub(crate) struct ScoredPanel {
    /// A calibrated state, whose student has learned nothing yet.
    pub(crate) state: StudentState,
    /// The model's scores for each of the panel's cases.
    pub(crate) scores: Vec<PerOption>,
    pub(crate) cost: usize,
}

impl<'a> QuestionTrainer<'a> {
    fn call_context(
        &mut self,
        purpose: CallPurpose,
        limit: Option<usize>,
    ) -> (&mut LlmClient, CallContext<'_>) {
        let Self { tick, question_model, .. } = *self;
        let question = question_model.id;
        (
            self.client,
            CallContext { calls: self.calls, tick, question, purpose, subjects: &[], limit },
        )
    }

    /// Scores the panel. Returns `None`, and spends nothing, if that would cost more than `limit`.
    pub(crate) fn score_panel(
        &mut self,
        limit: Option<usize>,
    ) -> Result<Option<ScoredPanel>, Error> {
        let Self { context, question_model, .. } = *self;
        let settings = &context.settings;
        let requests = question_model.panel_requests(context);
        let stops = [0, requests.len()];
        let needs_base =
            settings.is_adapter && settings.calibrate && question_model.kept_reference.is_none();
        let purpose = if needs_base { CallPurpose::Lesson } else { CallPurpose::Panel };
        let own_limit = limit.map(|limit| limit / (1 + usize::from(needs_base)));
        let (client, call_context) = self.call_context(purpose, own_limit);
        let own = client.score(&requests, &stops, call_context)?;
        if own.results.is_empty() {
            return Ok(None);
        }
        let mut cost = own.cost;
        let reference = if needs_base {
            let (client, call_context) = self.call_context(CallPurpose::Panel, None);
            let base = client.score_by(true, &requests, &stops, call_context)?;
            cost += base.cost;
            let kind = context.catalog.question(question_model.id);
            let base = question_model.reference_cases(&base.results);
            let decide = || is_sft(settings, &base, &own.results);
            match *client.state.is_sft.get_or_insert_with(decide) {
                true => sft_reference(kind, base, &own.results),
                false => base,
            }
        } else {
            let kept = question_model.kept_reference.clone();
            kept.unwrap_or_else(|| question_model.reference_cases(&own.results))
        };
        let mut state = question_model.untaught(context, reference);
        state.start_from_panel(&question_model.panel, &own.results, own.cost);
        Ok(Some(ScoredPanel { state, scores: own.results, cost }))
    }

    /// Teaches a student the panel's cases at these `places`, which costs nothing more.
    pub(crate) fn learn_panel(
        &mut self,
        state: &mut StudentState,
        scores: &[PerOption],
        places: impl Iterator<Item = usize>,
    ) {
        for place in places {
            let example = self.example(state, &self.question_model.panel[place]);
            state.learn(&example, &scores[place]);
        }
    }

    /// Estimates the model's average answer from the `students`' answers on this wording's panel,
    /// which the model has not scored.
    pub(crate) fn estimate_average(&self, students: &mut [StudentState]) {
        let answer = |(case, state): (&PilotCase, &StudentState)| {
            let scores = state.student.predict(&self.example(state, case));
            (case.legal, state.calibration.probs_among(case.legal, &scores))
        };
        let cases = self.question_model.panel.iter();
        let answers: Vec<_> = cases.zip(students.iter().cycle()).map(answer).collect();
        for state in students {
            state.average.fill((0.0, 0.0));
            answers.iter().for_each(|(legal, probs)| state.add_to_average(*legal, probs));
        }
    }

    fn example(&self, state: &StudentState, case: &PilotCase) -> Example {
        let builder = self.context.prompt_builder(self.question_model.id, case);
        let vectors = &self.client.state.vectors;
        self.question_model.example(state, vectors, &builder, case.agent, &case.situation)
    }

    /// Returns the texts of the pilot run's cases.
    pub(crate) fn pilot_passages(&self) -> Vec<Passage<'a>> {
        let Self { context, question_model, .. } = *self;
        let cases = context.pilot.cases(question_model.id).iter();
        let of = |case: &'a PilotCase| {
            question_model.texts.passages(&context.catalog, case, case.agent, &case.situation)
        };
        cases.flat_map(of).collect()
    }

    /// Gives a vector to each free text among the `passages` that has none.
    pub(crate) fn encode(&mut self, passages: &[Passage<'_>]) -> Result<(), Error> {
        let mut seen = IndexSet::new();
        let is_new = |passage: &&Passage<'_>| {
            self.question_model.texts.is_free(passage)
                && self.client.state.vectors.texts.get(passage.hash).is_none()
                && seen.insert(passage.hash)
        };
        let texts: Vec<&str> = passages.iter().filter(is_new).map(|passage| passage.text).collect();
        if texts.is_empty() || self.context.settings.encoder.is_none() {
            return Ok(());
        }
        let (client, call_context) = self.call_context(CallPurpose::Encoding, None);
        client.encode(&texts, call_context)
    }

    /// Has the model read the examples of words among the `passages`, for a little of the `spare`
    /// tokens. Returns the cost. However rare the question, a student that learned from unread words
    /// would take their effect for noise, and soften its answers.
    pub(crate) fn read_example_words(
        &mut self,
        state: &mut StudentState,
        passages: &[Passage<'_>],
        spare: usize,
    ) -> Result<usize, Error> {
        let QuestionModel { id, texts, .. } = self.question_model;
        if !self.context.catalog.question(*id).is_about_words {
            return Ok(0);
        }
        let mut words = passages.to_vec();
        words.retain(|passage| texts.sources[passage.source] == TextSource::Words);
        self.read(state, &words, spare / WORDS_DIVISOR)
    }

    /// Has the model read the unread texts among the `passages`, the most frequent first, for up to
    /// `limit` tokens. Returns the cost.
    pub(crate) fn read(
        &mut self,
        state: &mut StudentState,
        passages: &[Passage<'_>],
        limit: usize,
    ) -> Result<usize, Error> {
        let Self { context, question_model, .. } = *self;
        let mut counts = IndexMap::<TextHash, (usize, &Passage<'_>)>::new();
        for passage in passages.iter().filter(|passage| !state.readings.has(passage)) {
            counts.entry(passage.reading_key()).or_insert((0, passage)).0 += 1;
        }
        let mut wanted: Vec<_> = counts.into_values().collect();
        wanted.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
        // Pricing a request means tokenizing it, so those far beyond the limit are dropped first.
        wanted.truncate((3.0 * limit as f64 / state.prompt_cost.max(1.0)).ceil() as usize);
        let Some(neutral) = question_model.neutral.as_ref() else { return Ok(0) };
        if wanted.is_empty() || !context.settings.readings {
            return Ok(0);
        }
        // Many texts are compared with the same prompt, which is asked for once.
        let mut requests = IndexMap::new();
        let mut places = Vec::new();
        let mut stops = vec![0];
        for (_, passage) in &wanted {
            let source = question_model.texts.sources[passage.source];
            let kind = context.catalog.question(question_model.id);
            places.push(neutral.reading(&context.catalog, kind, source, passage).map(|case| {
                let request = question_model.request(context, &case, OptionOrder::default());
                requests.insert_full(TextHash::of(&request), request).0
            }));
            stops.push(requests.len());
        }
        let requests: Vec<_> = requests.into_values().collect();
        let (client, call_context) = self.call_context(CallPurpose::Reading, Some(limit));
        let reply = client.score(&requests, &stops, call_context)?;
        let paid_for = stops[1..].partition_point(|&stop| stop <= reply.results.len());
        for ((_, passage), places) in wanted.iter().zip(places).take(paid_for) {
            let vector = question_model.texts.vector(passage, &self.client.state.vectors);
            state.readings.add(passage, vector, places.map(|place| &reply.results[place][..]));
        }
        Ok(reply.cost)
    }

    /// Estimates the tokens that would read every unread value of the question's free attributes.
    pub(crate) fn unread_tokens(&self, state: &StudentState) -> usize {
        let catalog = &self.context.catalog;
        let unread = |(source, place): (usize, &TextSource)| match *place {
            TextSource::Slot { attribute, .. } if place.is_free(catalog) => {
                let passage = |text: &'a String| Passage {
                    source,
                    text,
                    hash: TextHash::of_text(text),
                    index: 0,
                };
                let texts = values(catalog, attribute).iter().filter(|text| !text.is_empty());
                texts.filter(|text| !state.readings.has(&passage(text))).count()
            }
            _ => 0,
        };
        let count: usize = self.question_model.texts.sources.iter().enumerate().map(unread).sum();
        usize::from(self.context.settings.readings) * (count as f64 * state.prompt_cost) as usize
    }

    /// Spends up to `limit` tokens on lessons, and returns their cost. Each `seed`
    /// gives other lessons.
    pub(crate) fn give_lessons(
        &mut self,
        state: &mut StudentState,
        seed: u64,
        limit: usize,
    ) -> Result<usize, Error> {
        let Self { context, question_model, .. } = *self;
        let name = &context.catalog.question(question_model.id).name;
        let stream = RngKey::new(seed, RngDomain::new("lessons").and(name), 0).stream();
        let mut planner = LessonPlanner {
            context,
            question_model,
            stream,
            taught: IndexSet::new(),
            backgrounds: 0,
        };
        let mut spent = 0;
        let mut given = 0;
        while spent < limit && given < MAX_LESSONS {
            // A lesson costs about half as much as a prompt of its own.
            let affordable = 2.0 * (limit - spent) as f64 / state.prompt_cost.max(1.0);
            let count = (affordable.ceil() as usize).min(LESSONS_PER_BATCH);
            let lessons = planner.plan(state, &self.client.state.vectors, count);
            let requests: Vec<_> = lessons.iter().map(|lesson| lesson.request.clone()).collect();
            let (client, call_context) =
                self.call_context(CallPurpose::Lesson, Some(limit - spent));
            let reply =
                client.score(&requests, &Vec::from_iter(0..=requests.len()), call_context)?;
            for (lesson, scores) in lessons.iter().zip(&reply.results) {
                state.learn(&lesson.example, scores);
            }
            spent += reply.cost;
            given += reply.results.len();
            if reply.results.len() < lessons.len().max(count) {
                break;
            }
        }
        Ok(spent)
    }
}

/// Returns the share of the tokens that are left for each kind of question, if the last kind is
/// taught first and passes on what it leaves. Each kind is its rate and its state after its panel.
///
/// An error falls with the square root of the lessons, so these shares minimise the error over all
/// decisions. A question that the model always answers alike gets little.
pub(crate) fn shares_of_rest<'a>(kinds: impl Iterator<Item = (f64, &'a StudentState)>) -> Vec<f64> {
    let mut total = 0.0;
    let share = |(rate, state): (f64, &StudentState)| {
        let error_rate = rate * f64::from(state.recent_error);
        let weight = libm::cbrt(error_rate * error_rate * state.prompt_cost.max(1.0));
        total += weight;
        weight / total
    };
    kinds.map(share).collect()
}
