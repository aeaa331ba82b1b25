//! Builds a round's questions, and turns their outcomes into changes, a batch of agents at a time.

use std::sync::Arc;

use sim_core::{
    AgentId, Cause, Changes, OptionSet, Outcome, PerOption, PlaceId, Question, Situation, Tick,
    TickError, parallel,
};
use smallvec::SmallVec;
use tracing::span::EnteredSpan;
use tracing::trace_span;

use super::question::QuestionBuilder;
use crate::expr::{BATCH, BatchScope, EffectValues, EvalError, Lanes, Scope};
use crate::runtime::{EvalContext, Person};

/// What a shortlist is of: people or places.
pub(crate) trait Candidate: Copy {
    fn person(self) -> Option<AgentId> {
        None
    }

    fn place(self) -> Option<PlaceId> {
        None
    }
}

impl Candidate for AgentId {
    fn person(self) -> Option<AgentId> {
        Some(self)
    }
}

impl Candidate for PlaceId {
    fn place(self) -> Option<PlaceId> {
        Some(self)
    }
}

/// Returns a question with no options yet, and this many empty situations.
#[inline]
fn blank_question(agent: AgentId, situations: usize) -> Question {
    let situations = match situations {
        1 => SmallVec::from_buf([Situation::default()]),
        count => (0..count).map(|_| Situation::default()).collect(),
    };
    Question {
        agent,
        situations,
        legal: OptionSet::default(),
        weights: PerOption::new(),
        seat: None,
        fit: None,
    }
}

impl QuestionBuilder {
    /// Enters the span in which a profile counts the work on this kind of question.
    pub(crate) fn span(&self) -> EnteredSpan {
        trace_span!("question", name = self.name).entered()
    }

    /// Builds the question of which option to take for each of `count` people. `prepare` is given
    /// each batch's scope first, with the index of the person in its first lane.
    pub(crate) fn questions(
        &self,
        context: &EvalContext<'_>,
        count: usize,
        person: impl Fn(usize) -> Person + Sync,
        prepare: impl Fn(&mut BatchScope<'_>, usize) + Sync,
    ) -> Result<Vec<Question>, EvalError> {
        // Questions are large, so they are built where they will stay.
        let mut questions =
            parallel::collect(count, 256, |index| blank_question(person(index).0, 1));
        let size = EvalContext::task_size(count);
        let built = parallel::map(
            questions.chunks_mut(size).zip((0..).step_by(size)).collect(),
            |(task, start)| {
                let scope = &mut context.batch();
                task.chunks_mut(BATCH).zip((start..).step_by(BATCH)).try_for_each(
                    |(batch, first)| {
                        scope.load(&mut (first..first + batch.len()).map(&person));
                        prepare(scope, first);
                        self.fill(scope, batch)
                    },
                )
            },
        );
        built.into_iter().collect::<Result<(), _>>().map(|()| questions)
    }

    /// Builds the question of which option to take for a scope's one agent.
    pub(crate) fn question(&self, scope: &mut Scope<'_>) -> Result<Question, EvalError> {
        let mut question = blank_question(scope.me(), 1);
        self.fill(scope, std::slice::from_mut(&mut question)).map(|()| question)
    }

    /// Builds a scope's one question, with these `words` in front of the agent.
    pub(crate) fn question_about(
        &self,
        scope: &mut Scope<'_>,
        words: impl IntoIterator<Item = (AgentId, Arc<str>)>,
    ) -> Result<Question, EvalError> {
        let mut question = self.question(scope)?;
        let mut words = words.into_iter().peekable();
        question.situations[0].words = words.peek().is_some().then(|| words.collect());
        Ok(question)
    }

    fn fill<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        questions: &mut [Question],
    ) -> Result<(), EvalError> {
        for (index, option) in self.options.iter().enumerate() {
            let open = option.when.holds_in(scope, scope.lanes)?;
            let weights = option.weight.weights_in(scope, open)?;
            for lane in open.iter() {
                questions[lane].legal.insert(index);
                questions[lane].weights.push((option.base * weights[lane]) as f32);
            }
        }
        if let Some(fit) = &self.fit {
            fit.apply(scope, questions)?;
        }
        self.observation
            .fill(scope, questions.iter_mut().map(|question| &mut question.situations[0]))?;
        let mut lanes = questions.iter().enumerate();
        lanes.try_for_each(|(lane, question)| {
            problem(question)
                .map_or(Ok(()), |problem| Err(scope.error_in(lane, &self.place, problem)))
        })
    }

    /// Builds the question of which person or place to pick, for each agent with its `shortlists`.
    pub(crate) fn questions_among<C: Candidate>(
        &self,
        context: &EvalContext<'_>,
        shortlists: &[(AgentId, impl AsRef<[C]>)],
    ) -> Result<Vec<Question>, EvalError> {
        let mut questions: Vec<_> = shortlists
            .iter()
            .map(|(agent, others)| blank_question(*agent, others.as_ref().len()))
            .collect();
        let pairs = shortlists.iter().flat_map(|(agent, candidates)| {
            candidates.as_ref().iter().map(|&candidate| (*agent, candidate))
        });
        let mut places = pairs.clone().filter_map(|(_, candidate)| candidate.place());
        let pairs = &mut pairs.map(|(agent, candidate)| (agent, candidate.person()));
        let mut situations = questions.iter_mut().flat_map(|question| &mut question.situations);
        let mut weights = Vec::new();
        let scope = &mut context.batch::<BATCH>();
        while scope.load(pairs) {
            scope.places.iter_mut().zip(&mut places).for_each(|(lane, place)| *lane = place);
            self.weigh_candidates(scope, situations.by_ref().take(BATCH), &mut weights)?;
        }
        let mut weights = weights.into_iter();
        for question in &mut questions {
            question.weights.extend(weights.by_ref().take(question.situations.len()));
            if let Some(problem) = problem(question) {
                return Err(context.scope(question.agent).error_at(&self.place, problem));
            }
        }
        Ok(questions)
    }

    /// Builds the question of which person one agent picks. Each scope in `candidates` has one
    /// candidate as its other. Returns `None` if there are no candidates.
    pub(crate) fn question_among(
        &self,
        candidates: &mut [Scope<'_>],
    ) -> Result<Option<Question>, EvalError> {
        let Some(first) = candidates.first() else { return Ok(None) };
        let mut question = blank_question(first.me(), candidates.len());
        for (scope, situation) in candidates.iter_mut().zip(&mut question.situations) {
            self.weigh_candidates(scope, [situation].into_iter(), &mut question.weights)?;
        }
        problem(&question)
            .map_or(Ok(Some(question)), |problem| Err(candidates[0].error_at(&self.place, problem)))
    }

    /// Fills each candidate's situation, and adds each one's weight to `out`.
    fn weigh_candidates<'s, const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        situations: impl Iterator<Item = &'s mut Situation>,
        out: &mut impl Extend<f32>,
    ) -> Result<(), EvalError> {
        self.observation.fill(scope, situations)?;
        let option = &self.options[0];
        let weights = option.weight.weights_in(scope, scope.lanes)?;
        out.extend(scope.lanes.iter().map(|lane| (option.base * weights[lane]) as f32));
        Ok(())
    }

    /// Returns the order in which to apply the effects of a round's outcomes.
    pub(crate) fn fair_order(&self, context: &EvalContext<'_>, outcomes: &[Outcome]) -> Vec<usize> {
        context.fair_order(self.is_contested(), outcomes, |outcome| outcome.agent)
    }

    /// Applies the event and the effects of each option that was picked. `quotes` is empty, or has
    /// the model's words for each outcome.
    pub(crate) fn apply(
        &self,
        tick: &mut Tick<'_>,
        outcomes: &[Outcome],
        quotes: &[Option<Arc<str>>],
    ) -> Result<(), TickError> {
        let context = EvalContext::new(tick, self.domain);
        let order = self.fair_order(&context, outcomes);
        let person = |at: usize| (outcomes[order[at]].agent, outcomes[order[at]].other);
        let changes = context.in_batches(order.len(), person, |scope, first, out| {
            let picked = |lane: usize| {
                (
                    &outcomes[order[first + lane]],
                    quotes.get(order[first + lane]).and_then(Option::as_ref),
                )
            };
            for lane in scope.lanes.iter() {
                scope.places[lane] = picked(lane).0.place.unwrap_or_default();
            }
            let reach_audience = |lane: usize, out: &mut Changes| {
                let Some(reach) = &self.reach else { return Ok(()) };
                let (outcome, quote) = picked(lane);
                let option = &self.options[outcome.option];
                let cause =
                    Cause { event: option.consequence.event, decision: Some(outcome.decision) };
                reach.changes(&option.audience, &context.scope_of(outcome), cause, quote, out)
            };
            self.changes_in(scope, picked, reach_audience, out)
        })?;
        tick.apply_lists(&changes);
        Ok(())
    }

    /// Pushes the event and the effects of the option that each lane's agent `picked`, and after
    /// each lane's calls `then`.
    pub(crate) fn changes_in<'o, const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        picked: impl Fn(usize) -> (&'o Outcome, Option<&'o Arc<str>>),
        then: impl Fn(usize, &mut Changes) -> Result<(), EvalError>,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        let mut picking = SmallVec::<[Lanes; 16]>::from_elem(Lanes::NONE, self.options.len());
        scope.lanes.iter().for_each(|lane| picking[picked(lane).0.option] |= Lanes::only(lane));
        let values = &mut EffectValues::new();
        for (option, &lanes) in
            self.options.iter().zip(&picking).filter(|(_, lanes)| !lanes.is_empty())
        {
            option.consequence.evaluate(scope, lanes, values)?;
        }
        out.reserve(scope.lanes.len(), values.stat_count);
        scope.lanes.iter().try_for_each(|lane| {
            let (outcome, quote) = picked(lane);
            self.options[outcome.option].consequence.push(
                scope,
                lane,
                values,
                Some(outcome.decision),
                quote,
                out,
            );
            then(lane, out)
        })
    }

    /// Pushes the event and the effects of the option that a scope's one agent picked.
    pub(crate) fn changes(
        &self,
        scope: &mut Scope<'_>,
        outcome: &Outcome,
        quote: Option<&Arc<str>>,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        self.options[outcome.option].consequence.changes_in(
            scope,
            Lanes::FIRST,
            Some(outcome.decision),
            quote,
            out,
        )
    }
}

/// Returns what is wrong, if a question has no open option with a weight above zero.
#[inline]
fn problem(question: &Question) -> Option<&'static str> {
    match question.weights.as_slice() {
        [] => Some("no option is open"),
        weights if weights.iter().all(|&weight| weight == 0.0) => {
            Some("every weight is zero (add a little to one, as in `0.01 + friend`)")
        }
        _ => None,
    }
}
