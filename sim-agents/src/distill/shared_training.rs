//! The training of an experiment's shared students: one panel and one student for each question,
//! made before any of its runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use sim_core::{Call, CallPurpose, Catalog, DecisionId, Round};
use sim_llm::{LanguageModel, ScoreRequest};

use super::features::SparseFeatures;
use super::fingerprint::QuestionVariant;
use super::pilot_run::PilotRun;
use super::question_model::{DistillContext, QuestionModel, StudentState};
use super::student_set::Students;
use super::{active_learner, case_selection};
use crate::Error;
use crate::client::{CallContext, LlmClient};
use crate::settings::ModelMindSettings;

/// The number of lessons that are picked at a time.
const LESSONS_PER_BATCH: usize = 160;
/// The most batches of lessons for one question.
const MAX_LESSON_BATCHES: usize = 12;
/// The share of a question's tokens that goes to the holdout: random cases that are learned last,
/// so that the errors on them give the student's residual variance.
const HOLDOUT_SHARE: f64 = 0.15;
const MAX_HOLDOUT_CASES: usize = 50;

/// A world to train students on, with the situations that arise in it.
pub struct TeachingWorld {
    pub catalog: Arc<Catalog>,
    pub pilot: PilotRun,
}

/// A call, with the name of its question.
pub type TeachingCall = (String, Call);

/// One question, in all the worlds that its student is trained on.
struct TeachingSet<'a> {
    name: &'a String,
    /// The question as each world puts it, in the order of the worlds. Only worlds that have cases
    /// of it are here.
    variants: Vec<QuestionVariant<'a>>,
    /// The question's highest rate in any of those worlds.
    rate: f64,
}

impl Students {
    /// Trains a student for each question. Its panel comes from the first of the `worlds` that it
    /// arises in, and its lessons from all of them. Without a budget in the `settings`, only panels
    /// are scored.
    ///
    /// Returns every call, and the names of the questions whose panels the budget could not pay
    /// for.
    pub fn train(
        &mut self,
        worlds: Vec<TeachingWorld>,
        settings: &ModelMindSettings,
        model: Box<dyn LanguageModel>,
    ) -> Result<(Vec<TeachingCall>, Vec<String>), Error> {
        let teacher = &model.info().sha256.clone();
        let mut client = LlmClient { model: Some(model), ..LlmClient::default() };
        let context = |TeachingWorld { catalog, pilot }| DistillContext {
            catalog,
            pilot,
            settings: settings.clone(),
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

        self.add_teacher(teacher);
        let mut left = settings.budget.map(|budget| budget.tokens as usize);
        let mut logged = Vec::new();
        let mut calibrated = Vec::new();
        let mut untaught = Vec::new();
        for set in &sets {
            let variant @ QuestionVariant { context, question_model, .. } = set.variants[0];
            if left.is_none() && variant.kind().among_people {
                continue;
            }
            let mut calls = Vec::new();
            let mut round = Round {
                kind: question_model.id,
                tick: 0,
                number: 0,
                first_decision: DecisionId(0),
                places: None,
                minds: &[],
                people: &context.pilot.cases(question_model.id)[0],
                calls: &mut calls,
            };
            match question_model.score_panel(context, &mut client, &mut round, left)? {
                Some((state, cost)) => {
                    self.add_offsets(variant, &state.offsets);
                    left = left.map(|left| left - cost);
                    calibrated.push((set, state));
                }
                None => untaught.push(set.name.clone()),
            }
            logged.extend(calls.into_iter().map(|call| (set.name.clone(), call)));
        }
        let Some(mut left) = left else { return Ok((logged, untaught)) };
        let weights: Vec<f64> = calibrated
            .iter()
            .map(|(set, state)| active_learner::lesson_weight(set.rate, state))
            .collect();
        // The rarest question goes first, so that what it leaves goes to the more common ones.
        for (rank, (set, mut state)) in calibrated.into_iter().enumerate().rev() {
            let share = weights[rank] / weights[..=rank].iter().sum::<f64>();
            let mut calls = Vec::new();
            left -=
                set.train(&mut state, &mut client, &mut calls, (left as f64 * share) as usize)?;
            logged.extend(calls.into_iter().map(|call| (set.name.clone(), call)));
            state.student.finish();
            self.add(set.variants[0], state);
        }
        Ok((logged, untaught))
    }
}

/// Groups the worlds' questions by name, with the most common first.
fn teaching_sets<'a>(variants: impl Iterator<Item = QuestionVariant<'a>>) -> Vec<TeachingSet<'a>> {
    let mut sets: Vec<TeachingSet<'a>> = Vec::new();
    for variant in variants {
        let name = &variant.context.catalog.question(variant.question_model.id).name;
        let rate = variant.context.pilot.rate(variant.question_model.id);
        match sets.iter_mut().find(|set| set.name == name) {
            // The shared student does not fit this world's question, so it never answers there.
            Some(set) if set.variants[0].student_key(true) != variant.student_key(true) => {}
            Some(set) => {
                set.variants.push(variant);
                set.rate = set.rate.max(rate);
            }
            None => sets.push(TeachingSet { name, variants: vec![variant], rate }),
        }
    }
    sets.sort_by(|a, b| b.rate.total_cmp(&a.rate));
    sets
}

/// One case from one world's pilot run.
#[derive(Clone, Copy)]
struct TeachingCase<'a> {
    variant: QuestionVariant<'a>,
    /// The case's index in the pilot run.
    index: usize,
}

impl<'a> TeachingCase<'a> {
    fn features(self) -> &'a SparseFeatures {
        &self.variant.question_model.case_features[self.index]
    }

    fn feature_indices(self) -> impl Iterator<Item = usize> {
        self.features().iter().map(|&(feature, _)| feature as usize)
    }

    fn requests(self) -> Vec<ScoreRequest> {
        self.variant.question_model.requests(self.variant.context, &[self.index])
    }
}

impl<'a> TeachingSet<'a> {
    /// Returns a small random holdout, and the pool of all the other cases.
    ///
    /// The student would mistake a world's different wording for the effect of its cues. Such a
    /// world therefore gives only its cases with a cue or a memory that the first wording never
    /// shows.
    fn holdout_and_pool(&self) -> (Vec<TeachingCase<'a>>, Vec<TeachingCase<'a>>) {
        let cases_of = |&variant: &QuestionVariant<'a>| {
            (0..variant.question_model.case_features.len())
                .map(move |index| TeachingCase { variant, index })
        };
        let first = self.variants[0];
        let (same_wording, reworded): (Vec<QuestionVariant<'a>>, Vec<_>) = self
            .variants
            .iter()
            .partition(|variant| variant.student_key(false) == first.student_key(false));
        let mut unseen: BTreeSet<usize> =
            first.question_model.features.factors().iter().map(|&(_, feature)| feature).collect();
        let mut holdout = Vec::new();
        let mut pool = Vec::new();
        for (turn, variant) in same_wording.iter().enumerate() {
            // A pilot run's first cases are a random sample.
            let sample_size = MAX_HOLDOUT_CASES.min(variant.question_model.case_features.len() / 4);
            for case in cases_of(variant) {
                for feature in case.feature_indices() {
                    unseen.remove(&feature);
                }
                if case.index < sample_size && case.index % same_wording.len() == turn {
                    holdout.push(case);
                } else {
                    pool.push(case);
                }
            }
        }
        holdout.sort_by_key(|case| case.index);
        let is_novel = |case: &TeachingCase<'a>| {
            case.feature_indices().any(|feature| unseen.contains(&feature))
        };
        pool.extend(reworded.iter().flat_map(cases_of).filter(is_novel));
        (holdout, pool)
    }

    /// Trains the student with up to `limit` tokens, and returns the cost. Each case is worded as
    /// its own world has it.
    fn train(
        &self,
        state: &mut StudentState,
        client: &mut LlmClient,
        calls: &mut Vec<Call>,
        limit: usize,
    ) -> Result<usize, Error> {
        let mut learn =
            |state: &mut StudentState, cases: &[TeachingCase<'_>], is_holdout, limit| {
                let requests: Vec<_> = cases.iter().flat_map(|case| case.requests()).collect();
                let call_context = CallContext {
                    calls,
                    tick: 0,
                    question: self.variants[0].question_model.id,
                    purpose: CallPurpose::Lesson,
                    subjects: &[],
                    limit: Some(limit),
                };
                let reply =
                    client.score(&requests, &Vec::from_iter(0..=cases.len()), call_context)?;
                for (case, scores) in cases.iter().zip(&reply.results) {
                    state.learn(case.features(), scores, is_holdout);
                }
                Ok::<_, Error>((reply.cost, reply.results.len() == cases.len()))
            };
        let (holdout, mut pool) = self.holdout_and_pool();
        let for_lessons = (limit as f64 * (1.0 - HOLDOUT_SHARE)) as usize;
        let mut spent = 0;
        for _ in 0..MAX_LESSON_BATCHES {
            let features: Vec<SparseFeatures> =
                pool.iter().map(|case| case.features().clone()).collect();
            let picks =
                case_selection::most_informative(&features, &state.student, LESSONS_PER_BATCH);
            let cases: Vec<_> = picks.iter().map(|&pick| pool[pick]).collect();
            let (cost, paid_for_all) = learn(state, &cases, false, for_lessons - spent)?;
            spent += cost;
            pool = pool
                .into_iter()
                .enumerate()
                .filter(|(at, _)| !picks.contains(at))
                .map(|(_, case)| case)
                .collect();
            if !paid_for_all || pool.is_empty() {
                break;
            }
        }
        let (holdout_cost, _) = learn(state, &holdout, true, limit - spent)?;
        Ok(spent + holdout_cost)
    }
}
