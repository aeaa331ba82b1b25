//! A tick in progress: all that a system can ask, change and log.

use std::ops::Range;
use std::sync::Arc;

use bevy_ecs::prelude::{Res, ResMut, Resource, World};
use bevy_ecs::system::{SystemParam, SystemParamItem};
use tracing::trace_span;

use super::{MindAssignment, TickError};
use crate::catalog::Catalog;
use crate::components::persona::Persona;
use crate::components::ties::{Tie, Ties};
use crate::draws::Draws;
use crate::ids::{
    AgentId, ConversationId, DecisionId, EpisodeId, EventKindId, MindId, PlaceId, QuestionId,
    StatId,
};
use crate::log::{DecisionRound, Event, InventionRow, Metric, Reward, TickLog, Utterance};
use crate::mind::{Mind, MindError, Round};
use crate::parallel;
use crate::question::{Answer, Line, LineRequest, Question, Situation};
use crate::resources::clock::{Branch, Clock};
use crate::resources::numbers::{AgentNumbers, LatestMetrics};
use crate::resources::roster::Roster;
use crate::rng::{RngDomain, RngKey, weighted_index};
use crate::society::access::{AgentsMut, with_param};
use crate::society::action::Action;
use crate::society::change::{Change, Changes};
use crate::society::{Revision, SharedCatalog, SocietyView, apply, membership};

/// The most rounds in one tick.
pub(crate) const MAX_ROUNDS: u32 = 4096;

/// The result of one question: who chose, and what they picked.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub decision: DecisionId,
    pub agent: AgentId,
    /// The person that the question concerned, or who was picked.
    pub other: Option<AgentId>,
    /// The place that was picked, in a choice among places.
    pub place: Option<PlaceId>,
    pub option: usize,
}

/// What the systems of one tick pass on to each other, besides the log.
#[derive(Resource)]
pub(super) struct TickProgress {
    mind_assignment: Option<Arc<dyn MindAssignment>>,
    rounds: u32,
    /// The kind of each event that has been searched, since those are few bytes to search again.
    kinds: Vec<EventKindId>,
    /// The error that has stopped the tick. No later system runs.
    failure: Option<TickError>,
}

impl TickProgress {
    pub(super) fn new(mind_assignment: Option<Arc<dyn MindAssignment>>) -> Self {
        Self { mind_assignment, rounds: 0, kinds: Vec::new(), failure: None }
    }

    /// Ends the tick, and returns the error that stopped it, if one did.
    pub(super) fn finish(&mut self) -> Result<(), TickError> {
        self.rounds = 0;
        self.kinds.clear();
        self.failure.take().map_or(Ok(()), Err)
    }
}

/// A system parameter that logs metrics, and keeps their latest values for expressions.
#[derive(SystemParam)]
pub struct MetricLog<'w> {
    catalog: Res<'w, SharedCatalog>,
    latest: ResMut<'w, LatestMetrics>,
    revision: ResMut<'w, Revision>,
    log: ResMut<'w, TickLog>,
}

impl MetricLog<'_> {
    pub fn log(&mut self, metric: Metric) {
        self.latest.record(&self.catalog.0, &metric);
        self.revision.count_tick_or_metric();
        self.log.metrics.push(metric);
    }
}

impl LatestMetrics {
    fn record(&mut self, catalog: &Catalog, metric: &Metric) {
        if let Some(value) = metric.value {
            self.0.insert(catalog.metrics[metric.name.index()].clone(), value);
        }
    }
}

/// A tick in progress, as a system sees it.
pub struct Tick<'a> {
    world: &'a mut World,
    mind: &'a mut dyn Mind,
    catalog: Arc<Catalog>,
    /// The clock and the log, which go back to the world when the system ends.
    clock: Clock,
    log: TickLog,
}

impl Tick<'_> {
    /// Runs one system, unless an earlier one has failed.
    pub(super) fn run(
        world: &mut World,
        mind: &mut dyn Mind,
        system: impl FnOnce(&mut Tick<'_>) -> Result<(), TickError>,
    ) {
        if world.resource::<TickProgress>().failure.is_some() {
            return;
        }
        let mut tick = Tick {
            catalog: world.resource::<SharedCatalog>().0.clone(),
            clock: *world.resource(),
            log: std::mem::take(&mut *world.resource_mut()),
            world,
            mind,
        };
        let failure = system(&mut tick).err();
        let Tick { world, clock, mut log, .. } = tick;
        world.resource_mut::<TickProgress>().failure =
            failure.or(log.broken_rule.take().map(TickError::Rule));
        *world.resource_mut() = clock;
        *world.resource_mut() = log;
    }

    pub fn now(&self) -> u32 {
        self.clock.tick
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn society(&self) -> SocietyView<'_> {
        SocietyView::of(self.world)
    }

    /// Returns the key for this tick's random draws in a domain. After a branch's decision, the key
    /// includes the branch's seed.
    pub fn rng_key(&self, domain: RngDomain) -> RngKey {
        let Clock { seed, tick, decisions, branch, .. } = self.clock;
        let taken = branch.filter(|branch| branch.decision.0 < decisions);
        RngKey::new(seed, domain, tick).branch_seed(taken.map_or(0, |branch| branch.branch_seed))
    }

    /// Puts a round of questions to the mind, samples a pick from each answer and logs them all.
    /// `number` counts this kind's rounds within the tick. An agent is asked at most once in a
    /// round.
    pub fn choose(
        &mut self,
        kind: QuestionId,
        number: u32,
        questions: Vec<Question>,
    ) -> Result<Vec<Outcome>, TickError> {
        if questions.is_empty() {
            return Ok(Vec::new());
        }
        let minds = self.assign_minds(kind, &questions, |question| Some(question.agent))?;
        let mut answers = self.ask(kind, number, &minds, questions.len(), |mind, round| {
            mind.choose(round, &questions)
        })?;
        apply_base_rates(&self.catalog, kind, &questions, &mut answers);
        let first = self.clock.decisions;
        self.clock.decisions += questions.len() as u64;
        let name = &self.catalog.question(kind).name;
        let rng_key = self.rng_key(RngDomain::new("choose").and(name)).round(number);
        let society = self.society();
        let forced =
            self.clock.branch.map(|Branch { decision, alternative, .. }| (decision, alternative));
        let picked = parallel::map_ranges(questions.len(), 256, |range| {
            let keys = questions[range.clone()]
                .iter()
                .map(|question| rng_key.agent(society.key(question.agent)));
            let mut picked = Vec::with_capacity(range.len());
            for (index, draw) in range.zip(Draws::first_of(keys)) {
                let question = &questions[index];
                let decision = DecisionId(first + index as u64);
                let sampled = pick(question, &answers[index], draw)?;
                let pick = forced
                    .filter(|&(forced, _)| forced == decision)
                    .map_or(sampled, |(_, pick)| pick);
                let Situation { other, place, .. } =
                    question.situations[question.situation_index(pick)];
                picked.push((
                    pick,
                    Outcome {
                        decision,
                        agent: question.agent,
                        other,
                        place,
                        option: question.option(pick),
                    },
                ));
            }
            Some(picked)
        });
        let mut picks = Vec::with_capacity(questions.len());
        let mut outcomes = Vec::with_capacity(questions.len());
        for part in picked {
            let part = part.ok_or_else(|| {
                self.bad_answer(kind, "it is not a distribution over the options")
            })?;
            picks.extend(part.iter().map(|&(pick, _)| pick));
            outcomes.extend(part.iter().map(|&(_, outcome)| outcome));
        }
        self.log.decisions.push(DecisionRound {
            kind,
            first: DecisionId(first),
            questions,
            answers,
            picks,
            minds,
        });
        Ok(outcomes)
    }

    /// Returns what an agent saw when it chose, if the choice was in the latest round.
    pub fn situation(&self, outcome: &Outcome) -> Option<&Situation> {
        let round = self.log.decisions.last()?;
        let at = outcome.decision.0.checked_sub(round.first.0)? as usize;
        let question = round.questions.get(at)?;
        Some(&question.situations[question.situation_index(round.picks[at])])
    }

    /// Returns whether the mind may put any move into words.
    pub fn may_speak(&self) -> bool {
        self.mind.may_speak()
    }

    /// Returns whether this is a pilot run, where the world's examples stand in for a model's words.
    pub fn is_pilot(&self) -> bool {
        self.mind.is_pilot()
    }

    /// Asks the mind for the words of a round of moves.
    pub fn speak(
        &mut self,
        kind: QuestionId,
        number: u32,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, TickError> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let minds = self.assign_minds(kind, requests, LineRequest::speaker)?;
        self.ask(kind, number, &minds, requests.len(), |mind, round| mind.speak(round, requests))
    }

    /// Returns the mind for each request, or an empty list in a world with no groups.
    fn assign_minds<T: Sync>(
        &self,
        kind: QuestionId,
        requests: &[T],
        agent_of: fn(&T) -> Option<AgentId>,
    ) -> Result<Vec<MindId>, TickError> {
        let Some(assignment) = &self.world.resource::<TickProgress>().mind_assignment else {
            return Ok(Vec::new());
        };
        let society = &self.society();
        let now = self.now();
        // The results are collected in order, so that the first error wins whichever thread met it.
        let mind = |index| assignment.mind(society, now, kind, agent_of(&requests[index]));
        parallel::collect(requests.len(), 256, mind).into_iter().collect()
    }

    /// Returns the world for changing.
    fn world_mut(&mut self) -> &mut World {
        self.world.resource_mut::<Revision>().count_change_of_state();
        self.world
    }

    /// Applies the changes in order, and logs what they do.
    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        self.apply_lists(&[Changes::from_iter(changes)]);
    }

    /// Applies lists of changes as if one after another, and logs what they do.
    pub fn apply_lists(&mut self, lists: &[Changes]) {
        if !lists.iter().all(Changes::only_log) {
            self.world_mut();
        }
        apply::apply(self.world, lists, &mut self.log);
    }

    /// Carries out a plugin's actions in order, and logs what they do.
    pub fn act<A: Action>(&mut self, actions: impl IntoIterator<Item = A>) {
        let mut changes = Changes::default();
        actions.into_iter().for_each(|action| changes.act(action));
        self.apply_lists(&[changes]);
    }

    /// Lets a plugin change its own components and resources, as the system parameter `P`.
    pub fn edit<P: SystemParam + 'static, R>(
        &mut self,
        work: impl FnOnce(SystemParamItem<'_, '_, P>) -> R,
    ) -> R {
        with_param::<P, R>(self.world_mut(), work)
    }

    /// Returns one of a plugin's resources for changing.
    pub fn resource_mut<R: Resource<Mutability = bevy_ecs::component::Mutable>>(
        &mut self,
    ) -> &mut R {
        self.world_mut().resource_mut::<R>().into_inner()
    }

    /// Adds to whole columns of stats in place. Each of the `parts` is for the next rows of the
    /// roster, and has those rows' amounts for one of the `stats` after another.
    pub fn add_to_stats(&mut self, stats: &[StatId], parts: &[Vec<f64>]) {
        let catalog = self.catalog.clone();
        let columns = self.resource_mut::<AgentNumbers>().stats.iter_mut().enumerate();
        let columns = columns.filter_map(|(id, column)| {
            Some((stats.iter().position(|stat| stat.index() == id)?, &catalog.stats[id], column))
        });
        parallel::map(columns.collect(), |(position, stat, column)| {
            let mut rest = &mut column[..];
            for part in parts {
                let rows = part.len() / stats.len();
                let values = rest.split_off_mut(..rows).unwrap_or_default();
                for (value, amount) in values.iter_mut().zip(&part[position * rows..]) {
                    *value = stat.nearest(*value + amount);
                }
            }
        });
    }

    /// Replaces the value of every tie in place. Each of the `parts` has all the ties of the next
    /// `rows` of the roster.
    pub fn replace_ties(&mut self, rows: usize, parts: Vec<Vec<Tie>>) {
        self.edit::<AgentsMut<Ties>, _>(|mut agents| {
            parallel::map(
                agents.column().values.chunks_mut(rows).zip(parts).collect(),
                |(holders, part)| {
                    let ties = holders.iter_mut().flat_map(|held| &mut held.ties);
                    ties.zip(part).for_each(|(tie, new)| *tie = new);
                },
            );
        });
    }

    /// Records the options that agents picked in a kind of question, for later conditions to read.
    /// Everyone else then holds none.
    pub fn set_picks(&mut self, question: QuestionId, outcomes: &[Outcome]) {
        // A round that changes nothing leaves the revision alone, so what was worked out still holds.
        let held = &self.world.resource::<AgentNumbers>().picks[question.index()];
        let rows = self.world.resource::<Roster>().by_row().len();
        if outcomes.is_empty() && held.len() == rows && held.iter().all(|&pick| pick == 0) {
            return;
        }
        self.edit::<(Res<Roster>, ResMut<AgentNumbers>), _>(|(roster, mut numbers)| {
            let column = &mut numbers.picks[question.index()];
            column.clear();
            column.resize(roster.by_row().len(), 0);
            outcomes
                .iter()
                .for_each(|outcome| column[roster.row(outcome.agent)] = outcome.option as u8 + 1);
        });
    }

    /// Adds people, whose stats are yet to be set.
    pub fn admit(&mut self, personas: Vec<Persona>) -> Vec<AgentId> {
        let now = self.now();
        let agents = membership::admit(self.world_mut(), personas, now);
        self.log.arrivals.extend(&agents);
        agents
    }

    /// Records, for each founder in turn, which attributes the world supplied.
    pub fn log_supplied(&mut self, supplied: Vec<bool>) {
        self.log.supplied = supplied;
    }

    /// Logs that the places with these ids have been added, after any others of this tick.
    pub fn log_new_places(&mut self, ids: Range<usize>) {
        let logged = &mut self.log.new_places;
        *logged = ids.start - logged.len()..ids.end;
    }

    /// Takes people out of the society. They must be sorted by id.
    pub fn remove(&mut self, leavers: &[AgentId]) {
        if !leavers.is_empty() {
            self.world_mut();
            membership::remove(self.world, leavers, &mut self.log);
        }
    }

    /// Makes the tables sample the state at the end of this tick.
    pub fn want_sample(&mut self) {
        self.log.wants_sample = true;
    }

    /// Returns the agents who have arrived so far in this tick.
    pub fn arrivals(&self) -> &[AgentId] {
        &self.log.arrivals
    }

    /// Returns the events of one kind so far in this tick.
    pub fn events_of(&mut self, kind: EventKindId) -> Vec<Event> {
        let progress = self.world.resource_mut::<TickProgress>().into_inner();
        progress
            .kinds
            .extend(self.log.events[progress.kinds.len()..].iter().map(|event| event.kind));
        // Most kinds have no event in a tick, and this test is far faster than the search.
        if !progress.kinds.iter().fold(false, |has, &logged| has | (logged == kind)) {
            return Vec::new();
        }
        let events = progress.kinds.iter().zip(&self.log.events);
        events.filter(|&(&logged, _)| logged == kind).map(|(_, &event)| event).collect()
    }

    pub fn new_conversation(&mut self) -> ConversationId {
        self.clock.conversations += 1;
        ConversationId(self.clock.conversations - 1)
    }

    pub fn new_episode(&mut self) -> EpisodeId {
        self.clock.episodes += 1;
        EpisodeId(self.clock.episodes - 1)
    }

    #[inline]
    pub fn log_utterance(&mut self, utterance: Utterance) {
        self.log.utterances.push(utterance);
    }

    pub fn log_invention(&mut self, invention: InventionRow) {
        self.log.inventions.push(invention);
    }

    pub fn log_rewards(&mut self, rewards: impl IntoIterator<Item = Reward>) {
        self.log.rewards.extend(rewards);
    }

    pub fn log_metric(&mut self, metric: Metric) {
        self.world.resource_mut::<Revision>().count_tick_or_metric();
        self.world.resource_mut::<LatestMetrics>().record(&self.catalog, &metric);
        self.log.metrics.push(metric);
    }

    /// Puts one round to the mind, and checks that it gives the `expected` number of answers.
    fn ask<T>(
        &mut self,
        kind: QuestionId,
        number: u32,
        minds: &[MindId],
        expected: usize,
        ask: impl FnOnce(&mut dyn Mind, Round<'_>) -> Result<Vec<T>, MindError>,
    ) -> Result<Vec<T>, TickError> {
        let _span = trace_span!("mind", name = self.catalog.question(kind).name).entered();
        let mut progress = self.world.resource_mut::<TickProgress>();
        progress.rounds += 1;
        if progress.rounds > MAX_ROUNDS {
            return Err(TickError::TooManyRounds(self.now()));
        }
        let society = &SocietyView::of(self.world);
        let round = Round {
            kind,
            tick: self.clock.tick,
            number,
            first_decision: DecisionId(self.clock.decisions),
            places: None,
            minds,
            people: society,
            society,
            calls: &mut self.log.calls,
        };
        let answers = ask(self.mind, round).map_err(TickError::Mind)?;
        if answers.len() != expected {
            return Err(self.bad_answer(kind, "it does not have one answer for each question"));
        }
        Ok(answers)
    }

    fn bad_answer(&self, kind: QuestionId, problem: &'static str) -> TickError {
        let question = self.catalog.question(kind).name.clone();
        TickError::BadAnswer { question, tick: self.now(), problem }
    }
}

/// Returns the alternative that a uniform `draw` picks, or `None` if the answer is not a
/// distribution over the question's alternatives.
fn pick(question: &Question, answer: &Answer, draw: f64) -> Option<usize> {
    let probs = &answer.probs;
    let is_distribution = probs.len() == question.alternatives()
        && probs.iter().all(|&prob| prob >= 0.0)
        && (probs.iter().sum::<f32>() - 1.0).abs() < 1e-3;
    is_distribution.then(|| weighted_index(probs, draw))?
}

/// Multiplies each answer by the base rates that hold for it, unless the answer is final.
fn apply_base_rates(
    catalog: &Catalog,
    kind: QuestionId,
    questions: &[Question],
    answers: &mut [Answer],
) {
    if catalog.question(kind).cues.iter().all(|&cue| catalog.base_rates(cue).is_none()) {
        return;
    }
    for (question, answer) in questions.iter().zip(answers).filter(|(_, answer)| !answer.is_final) {
        catalog.apply_base_rates(&question.situations[0].cues, question.legal, &mut answer.probs);
    }
}
