//! A tick in progress: all that a mechanism can ask, change and log.

use rand::RngExt;
use rayon::prelude::*;

use super::{Branch, Clock, MindAssignment, TickError};
use crate::catalog::{Catalog, CueEffect};
use crate::components::money::Money;
use crate::components::persona::Persona;
use crate::ids::{
    AgentId, ConversationId, DecisionId, EmployerId, EpisodeId, MindId, QuestionId, StatId,
};
use crate::log::{DecisionRound, Event, Metric, Party, Reward, TickLog, Utterance};
use crate::mind::{Mind, MindError, Round};
use crate::question::{Answer, Line, LineRequest, Question, Situation, normalised};
use crate::resources::feed_posts::Board;
use crate::resources::registry::Treatment;
use crate::rng::{RngDomain, RngKey, weighted_index};
use crate::society::Society;
use crate::society::change::Change;

/// The most rounds in one tick.
pub(crate) const MAX_ROUNDS: u32 = 4096;

/// The result of one question: who chose, and what they picked.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub decision: DecisionId,
    pub agent: AgentId,
    /// The person that the question concerned, or who was picked.
    pub other: Option<AgentId>,
    pub option: usize,
}

/// A tick in progress, as a mechanism sees it.
pub struct Tick<'a> {
    society: &'a mut Society,
    clock: &'a mut Clock,
    mind: &'a mut dyn Mind,
    mind_assignment: Option<&'a dyn MindAssignment>,
    pub(crate) log: TickLog,
    rounds: u32,
}

impl<'a> Tick<'a> {
    pub(crate) fn new(
        society: &'a mut Society,
        clock: &'a mut Clock,
        mind: &'a mut dyn Mind,
        mind_assignment: Option<&'a dyn MindAssignment>,
        log: TickLog,
    ) -> Self {
        Self { society, clock, mind, mind_assignment, log, rounds: 0 }
    }

    pub fn now(&self) -> u32 {
        self.clock.tick
    }

    pub fn society(&self) -> &Society {
        self.society
    }

    /// Returns the key for this tick's random draws in a domain. After a branch's decision, the key
    /// includes the branch's seed.
    pub fn rng_key(&self, domain: RngDomain) -> RngKey {
        let Clock { seed, tick, decisions, branch, .. } = *self.clock;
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
        apply_base_rates(self.society.catalog(), kind, &questions, &mut answers);
        let first = self.clock.decisions;
        self.clock.decisions += questions.len() as u64;
        let name = &self.society.catalog().question(kind).name;
        let rng_key = self.rng_key(RngDomain::new("choose").and(name)).round(number);
        let society = self.society.view();
        let picks: Option<Vec<usize>> = (questions.par_iter().zip(&answers).with_min_len(256))
            .map(|(question, answer)| {
                pick(question, answer, rng_key.agent(society.key(question.agent)))
            })
            .collect();
        let mut picks = picks
            .ok_or_else(|| self.bad_answer(kind, "it is not a distribution over the options"))?;
        if let Some(Branch { decision, alternative, .. }) = self.clock.branch
            && (first..self.clock.decisions).contains(&decision.0)
        {
            picks[(decision.0 - first) as usize] = alternative;
        }

        let outcomes = (first..).zip(questions.iter().zip(&picks));
        let outcomes = outcomes
            .map(|(decision, (question, &pick))| Outcome {
                decision: DecisionId(decision),
                agent: question.agent,
                other: question.situations[question.situation_index(pick)].other,
                option: question.option(pick),
            })
            .collect();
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
        let Some(mind_assignment) = self.mind_assignment else {
            return Ok(Vec::new());
        };
        let society = &self.society.view();
        let now = self.now();
        let requests = requests.par_iter().with_min_len(256);
        // The results are collected in order, so that the first error wins whichever thread met it.
        let minds: Vec<_> = requests
            .map(|request| mind_assignment.mind(society, now, kind, agent_of(request)))
            .collect();
        minds.into_iter().collect()
    }

    /// Applies the changes in order, and logs what they do.
    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        self.society.apply(changes, &mut self.log);
    }

    /// Adds a person, whose stats are yet to be set.
    pub fn admit(&mut self, persona: Persona) -> AgentId {
        let agent = self.society.add_agent(persona, self.clock.tick);
        self.log.arrivals.push(agent);
        agent
    }

    /// Records, for each founder in turn, which attributes the world supplied.
    pub fn log_supplied(&mut self, supplied: Vec<bool>) {
        self.log.supplied = supplied;
    }

    /// Fails if money could not move because a balance is at its limit.
    pub(crate) fn check_money(&self) -> Result<(), TickError> {
        let Some(party) = self.log.overflow else { return Ok(()) };
        let society = self.society.view();
        let holder = match (party, &society.catalog.accounts) {
            (Party::Agent(agent), _) => {
                format!("agent {} ({})", agent.0, society.persona(agent).name)
            }
            (Party::Account(account), names) => {
                format!(
                    "the account `{}`",
                    names.as_ref().map_or("", |names| &names[account.index()])
                )
            }
        };
        Err(TickError::Rule(format!(
            "at tick {}, a payment would take {holder} past the limit on money, which is {} either \
             way; count money in larger units",
            self.now(),
            Money::LIMIT.0
        )))
    }

    /// Takes people out of the society. Their money must have been paid out.
    pub fn remove(&mut self, leavers: &[AgentId]) {
        if !leavers.is_empty() {
            self.society.edit().remove(leavers, &mut self.log);
        }
    }

    pub fn set_reward_normalizers(&mut self, reward_normalizers: Vec<(f64, f64)>) {
        self.society.registry.reward_normalizers = reward_normalizers;
    }

    /// Records that an intervention begins now for these agents, who must be sorted.
    pub fn treat(&mut self, intervention: &str, agents: Vec<AgentId>) {
        let treatment = Treatment { tick: self.clock.tick, agents };
        self.society.registry.treatments.insert(intervention.into(), treatment);
    }

    /// Records that an agent has had its chance to tell a claim to these ties. None of them may be
    /// recorded already.
    pub fn approach(&mut self, claim: StatId, agent: AgentId, others: &[AgentId]) {
        let approached = self.society.registry.approached.entry((agent, claim)).or_default();
        approached.extend(others);
        approached.sort_unstable();
    }

    /// Closes an employer, which has no positions from now on.
    pub fn close_employer(&mut self, employer: EmployerId) {
        self.society.registry.closed_employers.insert(employer);
    }

    pub fn board(&mut self) -> &mut Board {
        &mut self.society.registry.board
    }

    /// Makes the tables sample the state at the end of this tick.
    pub fn want_sample(&mut self) {
        self.log.wants_sample = true;
    }

    /// Returns the agents who have arrived so far in this tick.
    pub fn arrivals(&self) -> &[AgentId] {
        &self.log.arrivals
    }

    /// Returns the events so far in this tick.
    pub fn events(&self) -> &[Event] {
        &self.log.events
    }

    pub fn new_conversation(&mut self) -> ConversationId {
        self.clock.conversations += 1;
        ConversationId(self.clock.conversations - 1)
    }

    pub fn new_episode(&mut self) -> EpisodeId {
        self.clock.episodes += 1;
        EpisodeId(self.clock.episodes - 1)
    }

    pub fn log_utterance(&mut self, utterance: Utterance) {
        self.log.utterances.push(utterance);
    }

    pub fn log_rewards(&mut self, rewards: impl IntoIterator<Item = Reward>) {
        self.log.rewards.extend(rewards);
    }

    pub fn log_metric(&mut self, metric: Metric) {
        if let Some(value) = metric.value {
            let name = self.society.catalog().metrics[metric.name.index()].clone();
            self.society.registry.metrics.insert(name, value);
        }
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
        self.rounds += 1;
        if self.rounds > MAX_ROUNDS {
            return Err(TickError::TooManyRounds(self.now()));
        }
        let round = Round {
            kind,
            tick: self.clock.tick,
            number,
            first_decision: DecisionId(self.clock.decisions),
            places: None,
            minds,
            people: &self.society.view(),
            calls: &mut self.log.calls,
        };
        let answers = ask(self.mind, round).map_err(TickError::Mind)?;
        if answers.len() != expected {
            return Err(self.bad_answer(kind, "it does not have one answer for each question"));
        }
        Ok(answers)
    }

    fn bad_answer(&self, kind: QuestionId, problem: &'static str) -> TickError {
        let question = self.society.catalog().question(kind).name.clone();
        TickError::BadAnswer { question, tick: self.now(), problem }
    }
}

/// Samples an alternative from an answer. Returns `None` if the answer is not a distribution over
/// the question's alternatives.
fn pick(question: &Question, answer: &Answer, rng_key: RngKey) -> Option<usize> {
    let probs = &answer.probs;
    let is_distribution = probs.len() == question.alternatives()
        && probs.iter().all(|&prob| prob >= 0.0)
        && (probs.iter().sum::<f32>() - 1.0).abs() < 1e-3;
    is_distribution.then(|| weighted_index(probs, rng_key.stream().random()))?
}

/// Multiplies each answer by the base rates that hold for it, unless the answer is final.
fn apply_base_rates(
    catalog: &Catalog,
    kind: QuestionId,
    questions: &[Question],
    answers: &mut [Answer],
) {
    for &cue in &catalog.question(kind).cues {
        let Some(CueEffect::Rates(factors)) = &catalog.cues[cue.index()].effect else { continue };
        for (question, Answer { probs, is_final, .. }) in questions.iter().zip(&mut *answers) {
            if !*is_final && question.situations[0].cues.contains(&cue) {
                for (prob, option) in probs.iter_mut().zip(question.legal.iter()) {
                    *prob *= factors[option];
                }
                *probs = normalised(std::mem::take(probs));
            }
        }
    }
}
