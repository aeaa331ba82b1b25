//! The training of an experiment's students, before any of its runs.
//!
//! Each question has one panel, from the baseline. Each of its wordings has several students, which
//! share their readings and have lessons of their own.

use std::sync::Arc;

use indexmap::IndexMap;
use sim_core::{Call, Catalog};
use sim_llm::LanguageModel;

use super::default_budget::{lesson_tokens, reading_tokens};
use super::fingerprint::{QuestionVariant, words};
use super::pilot_run::PilotRun;
use super::question_model::{DistillContext, QuestionModel, StudentState};
use super::student_set::Students;
use super::trainer::{QuestionTrainer, READING_SHARE, ScoredPanel, shares_of_rest};
use crate::Error;
use crate::client::LlmClient;
use crate::settings::ModelMindSettings;

/// The default for all the students of one wording, as a multiple of what teaches one in a run.
const DEFAULT_LESSONS_FACTOR: f64 = 2.0;
/// The smallest default budget for an experiment's teaching.
const MIN_DEFAULT_TOKENS: f64 = 30_000.0;
/// The tokens that each student has however rare its question, in prompts of the panel.
const MIN_PROMPTS: f64 = 8.0;

/// A world to train students on, with the situations that arise in it.
pub struct TeachingWorld {
    pub catalog: Arc<Catalog>,
    pub pilot: PilotRun,
}

/// A call, with the name of its question.
pub type TeachingCall = (String, Call);

/// Returns the default budget for teaching the students of an experiment with these worlds.
pub fn default_teaching_budget<'a>(catalogs: impl Iterator<Item = &'a Catalog>) -> u64 {
    let mut wordings = IndexMap::new();
    let mut readings: f64 = 0.0;
    for catalog in catalogs {
        readings = readings.max(reading_tokens(catalog));
        for kind in catalog.questions.iter().filter(|kind| kind.is_choice()) {
            wordings.insert(words(catalog, kind), lesson_tokens(catalog, kind));
        }
    }
    let tokens = DEFAULT_LESSONS_FACTOR * wordings.values().sum::<f64>() + readings;
    (tokens.max(MIN_DEFAULT_TOKENS) / 1000.0).round() as u64 * 1000
}

/// One question with one set of options, in all the worlds that have it.
struct TeachingSet<'a> {
    /// The question as the first world that it comes up in puts it. The panel is this one's.
    reference: QuestionVariant<'a>,
    /// For each wording, the question in each world that words it so.
    wordings: Vec<Vec<QuestionVariant<'a>>>,
    /// The question's highest rate in any of those worlds.
    rate: f64,
}

/// The model, and the log of the calls to it.
struct TeachingSession {
    client: LlmClient,
    calls: Vec<Call>,
    logged: Vec<TeachingCall>,
}

impl TeachingSession {
    fn trainer<'a>(&'a mut self, variant: QuestionVariant<'a>) -> QuestionTrainer<'a> {
        let QuestionVariant { context, question_model, .. } = variant;
        QuestionTrainer {
            context,
            question_model,
            client: &mut self.client,
            calls: &mut self.calls,
            tick: 0,
        }
    }

    /// Logs the latest calls under a question's name.
    fn log(&mut self, set: &TeachingSet<'_>) {
        let name = &set.reference.kind().name;
        self.logged.extend(self.calls.drain(..).map(|call| (name.clone(), call)));
    }
}

impl Students {
    /// Trains the students of each question. Its panel comes from the first of the `worlds` that it
    /// comes up in. Without a budget in the `settings`, only panels are scored.
    ///
    /// Returns every call, and the names of the questions that the budget was too small to teach.
    pub fn train(
        &mut self,
        worlds: Vec<TeachingWorld>,
        settings: &ModelMindSettings,
        model: Box<dyn LanguageModel>,
    ) -> Result<(Vec<TeachingCall>, Vec<String>), Error> {
        let teacher = &model.info().sha256.clone();
        let client = LlmClient { model: Some(model), ..LlmClient::default() };
        let mut session = TeachingSession { client, calls: Vec::new(), logged: Vec::new() };
        let context = |TeachingWorld { catalog, pilot }| {
            DistillContext::new(catalog, pilot, settings.clone())
        };
        let contexts: Vec<DistillContext> = worlds.into_iter().map(context).collect();
        let kinds = contexts
            .iter()
            .flat_map(|context| (0..context.catalog.questions.len()).map(move |id| (context, id)));
        let with_model =
            |(context, id): (_, usize)| Ok((context, QuestionModel::new(context, id.into())?));
        let question_models: Vec<_> = kinds.map(with_model).collect::<Result<_, Error>>()?;
        let variants = question_models.iter().map(|(context, question_model)| QuestionVariant {
            teacher,
            context,
            question_model,
        });
        let sets = teaching_sets(variants.filter(|variant| variant.question_model.has_panel()));

        let mut left = settings.budget.map(|budget| budget.tokens as usize);
        let mut panels = Vec::new();
        let mut untaught = Vec::new();
        for set in &sets {
            if left.is_none() && set.reference.kind().has_shortlist {
                continue;
            }
            match session.trainer(set.reference).score_panel(left)? {
                Some(panel) => {
                    self.add_reference(set.reference, &panel.state.reference);
                    left = left.map(|left| left - panel.cost);
                    panels.push((set, panel));
                }
                None => untaught.push(set.reference.kind().name.clone()),
            }
            session.log(set);
        }
        self.add_teacher(teacher, session.client.state.is_sft);
        let Some(mut left) = left else { return Ok((session.logged, untaught)) };
        // Each wording needs lessons of its own, which counts as the root of a higher rate does.
        let rate = |set: &TeachingSet<'_>| set.rate * (set.wordings.len() as f64).sqrt();
        let shares = shares_of_rest(panels.iter().map(|(set, panel)| (rate(set), &panel.state)));
        let mut floors: Vec<usize> = (panels.iter())
            .map(|(set, panel)| {
                let students = set.wordings.len() * self.replicates;
                (MIN_PROMPTS * panel.state.prompt_cost) as usize * students
            })
            .collect();
        // In a small budget, the common questions' floors come first.
        for floor in &mut floors {
            *floor = left.min(*floor);
            left -= *floor;
        }
        for (((set, panel), share), floor) in panels.into_iter().zip(shares).zip(floors).rev() {
            let mut limit = (left as f64 * share) as usize;
            left -= limit;
            limit += floor;
            let mut taught = Vec::new();
            for (index, variants) in set.wordings.iter().enumerate() {
                let share = limit / (set.wordings.len() - index);
                let (cost, students) =
                    set.teach(&mut session, variants, &panel, self.replicates, share, &mut left)?;
                limit -= cost;
                taught
                    .extend(students.into_iter().enumerate().map(|student| (variants[0], student)));
            }
            left += limit;
            session.log(set);
            // If the rules answered in only some arms, that would pass for an effect.
            if taught.iter().any(|(_, (_, state))| state.residual_count == 0.0) {
                untaught.push(set.reference.kind().name.clone());
                continue;
            }
            taught
                .into_iter()
                .for_each(|(variant, (replicate, state))| self.add(variant, replicate, state));
        }
        Ok((session.logged, untaught))
    }
}

/// Groups the worlds' questions by their names and options, with the most common first.
fn teaching_sets<'a>(variants: impl Iterator<Item = QuestionVariant<'a>>) -> Vec<TeachingSet<'a>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    variants.for_each(|variant| groups.entry(variant.reference_key()).or_default().push(variant));
    let set = |variants: Vec<QuestionVariant<'a>>| {
        let has_come_up = |variant: &&QuestionVariant<'a>| {
            variant.context.pilot.has_come_up(variant.question_model.id)
        };
        let rates =
            variants.iter().map(|variant| variant.context.pilot.rate(variant.question_model.id));
        let mut wordings = IndexMap::<_, Vec<_>>::new();
        for &variant in &variants {
            wordings.entry(variant.student_key()).or_default().push(variant);
        }
        for same in
            wordings.values_mut().filter(|same| same.iter().any(|variant| has_come_up(&variant)))
        {
            same.retain(|variant| has_come_up(&variant));
        }
        TeachingSet {
            reference: *variants.iter().find(has_come_up).unwrap_or(&variants[0]),
            wordings: wordings.into_values().collect(),
            rate: rates.fold(0.0, f64::max),
        }
    };
    let mut sets: Vec<_> = groups.into_values().map(set).collect();
    sets.sort_by(|a, b| b.rate.total_cmp(&a.rate));
    sets
}

impl TeachingSet<'_> {
    /// Teaches the students of one wording with up to `limit` tokens, on the cases of all its
    /// `variants`. Example words are read with some of the `spare` tokens. Returns the cost and the
    /// students.
    fn teach(
        &self,
        session: &mut TeachingSession,
        variants: &[QuestionVariant<'_>],
        panel: &ScoredPanel,
        replicates: usize,
        limit: usize,
        spare: &mut usize,
    ) -> Result<(usize, Vec<StudentState>), Error> {
        let QuestionVariant { context, question_model, .. } = variants[0];
        let StudentState { ref reference, ref average, recent_error, prompt_cost, .. } =
            panel.state;
        let untaught = question_model.untaught(context, reference.clone());
        let mut common =
            StudentState { average: average.clone(), recent_error, prompt_cost, ..untaught };
        let for_readings = (limit as f64 * READING_SHARE) as usize;
        let mut spent = 0;
        for (index, &variant) in variants.iter().enumerate() {
            let mut trainer = session.trainer(variant);
            let passages = trainer.pilot_passages();
            trainer.encode(&passages)?;
            *spare -= trainer.read_example_words(&mut common, &passages, *spare)?;
            spent += trainer.read(
                &mut common,
                &passages,
                (for_readings - spent) / (variants.len() - index),
            )?;
        }
        let is_reference = variants[0].student_key() == self.reference.student_key();
        let mut students = Vec::new();
        for replicate in 0..replicates {
            let mut state = common.clone();
            if is_reference {
                // The students have different cases of the panel, so that their luck is not shared.
                let places =
                    (replicate % panel.scores.len()..panel.scores.len()).step_by(replicates);
                session.trainer(self.reference).learn_panel(&mut state, &panel.scores, places);
            }
            let mut left = (limit - spent) / (replicates - replicate);
            for (index, &variant) in variants.iter().enumerate() {
                let turn = (index * replicates + replicate) as u64;
                let seed = context.settings.seed.rotate_left(32) ^ turn;
                let cost = session.trainer(variant).give_lessons(
                    &mut state,
                    seed,
                    left / (variants.len() - index),
                )?;
                left -= cost;
                spent += cost;
            }
            state.finish();
            students.push(state);
        }
        if !is_reference {
            session.trainer(variants[0]).estimate_average(&mut students);
        }
        Ok((spent, students))
    }
}
