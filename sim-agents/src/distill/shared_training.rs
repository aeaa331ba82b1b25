//! An experiment's one panel and one student for each question, made before any of its runs.

use crate::settings::ModelMindSettings;
use std::collections::BTreeSet;
use std::sync::Arc;

use sim_core::{Call, CallPurpose, Catalog, DecisionId, Round};
use sim_llm::LanguageModel;

use super::features::SparseFeatures;
use super::fingerprint::PosedQuestion;
use super::pilot_run::PilotRun;
use super::question_model::{DistillContext, QuestionModel, StudentState};
use super::student_set::Students;
use super::{active_learner, case_selection};
use crate::Error;
use crate::client::{CallContext, LlmClient};

/// The lessons that are picked at a time, and the most such rounds.
const LESSONS: (usize, usize) = (160, 12);
/// The share of a question's tokens that goes to random cases, whose misses give the student's doubt.
const TESTS: f64 = 0.15;
const MAX_TESTS: usize = 50;

/// A world, and the situations that arise in it.
pub struct TeachingWorld {
    pub catalog: Arc<Catalog>,
    pub pilot: PilotRun,
}

/// A call, with the name of its question.
pub type TeachingCall = (String, Call);

struct TeachingSet<'a> {
    name: &'a String,
    /// Those that have cases, in the order of the courses.
    seats: Vec<PosedQuestion<'a>>,
    rate: f64,
}

impl Students {
    /// A question's panel comes from the first of the `courses` that it arises in, and its lessons
    /// from all. Without a budget in the `settings` there are only panels. Returns every call, and
    /// the questions that the budget fell short of.
    pub fn train(
        &mut self,
        courses: Vec<TeachingWorld>,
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
        let contexts: Vec<DistillContext> = courses.into_iter().map(context).collect();
        let kinds = contexts
            .iter()
            .flat_map(|context| (0..context.catalog.questions.len()).map(move |id| (context, id)));
        let subject =
            |(context, id): (_, usize)| Ok((context, QuestionModel::new(context, id.into())?));
        let subjects: Vec<_> = kinds.map(subject).collect::<Result<_, Error>>()?;
        let seats =
            subjects.iter().map(|(context, subject)| PosedQuestion { teacher, context, subject });
        let classes = classes(seats.filter(|posed| posed.subject.has_panel()));

        self.enrol(teacher);
        let (mut left, mut logged) = (settings.budget.map(|it| it.tokens as usize), Vec::new());
        let (mut pupils, mut untaught) = (Vec::new(), Vec::new());
        for class in &classes {
            let (posed @ PosedQuestion { context, subject, .. }, mut calls) =
                (class.seats[0], Vec::new());
            if left.is_none() && context.catalog.question(subject.id).among_people {
                continue;
            }
            let (kind, people) = (subject.id, &context.pilot.cases(subject.id)[0]);
            let (first_decision, places, minds) = (DecisionId(0), None, &[][..]);
            let mut round = Round {
                kind,
                tick: 0,
                number: 0,
                first_decision,
                places,
                minds,
                people,
                calls: &mut calls,
            };
            match subject.open(context, &mut client, &mut round, left)? {
                Some((student_state, cost)) => {
                    self.add_offsets(posed, &student_state.offsets);
                    left = left.map(|left| left - cost);
                    pupils.push((class, student_state));
                }
                None => untaught.push(class.name.clone()),
            }
            logged.extend(calls.into_iter().map(|call| (class.name.clone(), call)));
        }
        let Some(mut left) = left else { return Ok((logged, untaught)) };
        let needs: Vec<f64> =
            pupils.iter().map(|(class, known)| active_learner::need(class.rate, known)).collect();
        // The rarest first, so that what one leaves goes to the commoner.
        for (rank, (class, mut student_state)) in pupils.into_iter().enumerate().rev() {
            let (part, mut calls) = (needs[rank] / needs[..=rank].iter().sum::<f64>(), Vec::new());
            left -= class.drill(
                &mut student_state,
                &mut client,
                &mut calls,
                (left as f64 * part) as usize,
            )?;
            logged.extend(calls.into_iter().map(|call| (class.name.clone(), call)));
            student_state.student.finish();
            self.add(class.seats[0], student_state);
        }
        Ok((logged, untaught))
    }
}

/// The commonest first.
fn classes<'a>(seats: impl Iterator<Item = PosedQuestion<'a>>) -> Vec<TeachingSet<'a>> {
    let mut classes: Vec<TeachingSet<'a>> = Vec::new();
    for posed in seats {
        let (name, rate) = (
            &posed.context.catalog.question(posed.subject.id).name,
            posed.context.pilot.rate(posed.subject.id),
        );
        match classes.iter_mut().find(|class| class.name == name) {
            // No student answers in such a world.
            Some(class) if class.seats[0].student(true) != posed.student(true) => {}
            Some(class) => {
                class.seats.push(posed);
                class.rate = class.rate.max(rate);
            }
            None => classes.push(TeachingSet { name, seats: vec![posed], rate }),
        }
    }
    classes.sort_by(|a, b| b.rate.total_cmp(&a.rate));
    classes
}

/// Each a world's question, and the place of a case in its rehearsal.
type Cases<'a> = Vec<(PosedQuestion<'a>, usize)>;

impl<'a> TeachingSet<'a> {
    /// A random few, and the rest. The student would take a world's other words for the effect of
    /// its cues, so such a world gives only the cases with a cue or a memory that no other has.
    fn cases(&self) -> (Cases<'a>, Cases<'a>) {
        let of = |&posed: &PosedQuestion<'a>| {
            (0..posed.subject.case_features.len()).map(move |at| (posed, at))
        };
        let features = |&(posed, at): &(PosedQuestion<'a>, usize)| {
            posed.subject.case_features[at].iter().map(|it| it.0 as usize)
        };
        let (alike, others): (Vec<PosedQuestion<'a>>, Vec<_>) =
            self.seats.iter().partition(|it| it.student(false) == self.seats[0].student(false));
        let mut unmet: BTreeSet<usize> =
            self.seats[0].subject.features.factors().iter().map(|it| it.1).collect();
        let (mut tests, mut rest) = (Vec::new(), Vec::new());
        for (turn, posed) in alike.iter().enumerate() {
            // A rehearsal's first cases are a random sample.
            let sample = MAX_TESTS.min(posed.subject.case_features.len() / 4);
            for case in of(posed) {
                for feature in features(&case) {
                    unmet.remove(&feature);
                }
                if case.1 < sample && case.1 % alike.len() == turn {
                    &mut tests
                } else {
                    &mut rest
                }
                .push(case);
            }
        }
        tests.sort_by_key(|case| case.1);
        rest.extend(
            others.iter().flat_map(of).filter(|case| features(case).any(|it| unmet.contains(&it))),
        );
        (tests, rest)
    }

    /// Spends up to `limit`, and returns the cost. Each case is worded as its own world has it.
    fn drill(
        &self,
        student_state: &mut StudentState,
        client: &mut LlmClient,
        calls: &mut Vec<Call>,
        limit: usize,
    ) -> Result<usize, Error> {
        let mut teach = |student_state: &mut StudentState,
                         cases: &[(PosedQuestion<'_>, usize)],
                         is_test,
                         limit| {
            let requests: Vec<_> = cases
                .iter()
                .flat_map(|(posed, at)| posed.subject.requests(posed.context, &[*at]))
                .collect();
            let (question, purpose) = (self.seats[0].subject.id, CallPurpose::Lesson);
            let call_context = CallContext {
                calls,
                tick: 0,
                question,
                purpose,
                subjects: &[],
                limit: Some(limit),
            };
            let reply = client.score(&requests, &Vec::from_iter(0..=cases.len()), call_context)?;
            for ((posed, at), scores) in cases.iter().zip(&reply.results) {
                student_state.learn(&posed.subject.case_features[*at], scores, is_test);
            }
            Ok::<_, Error>((reply.cost, reply.results.len() == cases.len()))
        };
        let (tests, mut pool) = self.cases();
        let (for_lessons, mut spent) = ((limit as f64 * (1.0 - TESTS)) as usize, 0);
        for _ in 0..LESSONS.1 {
            let features: Vec<SparseFeatures> =
                pool.iter().map(|(posed, at)| posed.subject.case_features[*at].clone()).collect();
            let picks = case_selection::instructive(&features, &student_state.student, LESSONS.0);
            let cases: Vec<_> = picks.iter().map(|&pick| pool[pick]).collect();
            let (cost, is_whole) = teach(student_state, &cases, false, for_lessons - spent)?;
            spent += cost;
            pool = pool
                .into_iter()
                .enumerate()
                .filter(|it| !picks.contains(&it.0))
                .map(|it| it.1)
                .collect();
            if !is_whole || pool.is_empty() {
                break;
            }
        }
        Ok(spent + teach(student_state, &tests, true, limit - spent)?.0)
    }
}
