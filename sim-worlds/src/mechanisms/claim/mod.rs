//! `[claims]`: an agent who holds a claim has one chance to tell each of its ties, who may believe
//! it. Each telling is a conversation of two turns.

pub(super) mod announcements;
mod approaches;
mod hearing;
mod starting;

use std::sync::Arc;

use rand::RngExt;
use sim_core::{
    AgentId, Change, ConversationId, EngineBuilder, Event, EventKindId, MemoryKindId, Outcome,
    Plugin, RngDomain, SocietyView, Stat, StatId, Tick, TickError, tick_system,
};

use self::announcements::{Announcement, AnnouncementRules, Announcements, place_context};
use self::approaches::{Approaches, forget_ended_ties};
use crate::compile::Compiler;
use crate::compile::memory_use::MemorySource;
use crate::config::{ClaimConfig, Text, WorldConfig};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::decision::speech::ConversationTurn;
use crate::expr::{EvalError, Expr, ExprContext, ExprType};
use crate::runtime::{EvalContext, Phase, parallel_collect, set_stat};

const NOTES: [(&str, ExprType); 3] =
    [("reached", ExprType::Truth), ("hops", ExprType::Number), ("exposures", ExprType::Number)];

/// Declares each claim as a stat, which is the holder's certainty, and its [`NOTES`] as
/// `CLAIM.NAME`. A claim that a verb starts has two more notes.
pub(crate) fn declare(compiler: &mut Compiler<'_>, world: &WorldConfig) {
    for (name, claim) in compiler.entries(&world.claims) {
        compiler.require_free_prefix(name);
        compiler.names.add_stat(name.get_ref(), compiler.catalog.stats.len().into());
        compiler.catalog.stats.push(Stat {
            min: 0.0,
            max: 1.0,
            ..Stat::for_mechanism(name.to_string(), false)
        });
        for key in [&claim.seed_at, &claim.seed_by] {
            compiler.refuse_unused(key, claim.seeds.is_none(), "`seeds`");
        }
        for (note, kind) in NOTES {
            compiler.add_note(format!("{name}.{note}"), name, kind, false);
        }
        let is_started = world.starts_claim(name);
        for note in ["source", "due"].into_iter().filter(|_| is_started) {
            compiler.add_note(format!("{name}.{note}"), name, ExprType::Number, false);
        }
        if is_started {
            let belongs = "in a claim that no verb starts";
            compiler.refuse_misplaced(claim.seeds.as_ref(), belongs);
            compiler.refuse_misplaced(claim.text.as_ref(), belongs);
        } else {
            compiler.refuse_unused(&claim.lifetime, true, "a verb that `starts` the claim");
            let message = "a `gathering` needs a verb that `starts` the claim";
            compiler.diagnostics.require(claim.gathering.is_none(), name.span(), message);
        }
        if claim.text.is_none() {
            compiler.refuse_misplaced(claim.examples.first(), "beside `text`");
        }
    }
}

pub(crate) struct Claim {
    name: String,
    domain: RngDomain,
    event: EventKindId,
    memory: MemoryKindId,
    certainty: StatId,
    reached: StatId,
    hops: StatId,
    exposures: StatId,
    seeds: Expr,
    seed_at: Expr,
    seed_by: Expr,
    when: Expr,
    listeners: u32,
    tell: QuestionBuilder,
    hear: QuestionBuilder,
    /// The claim's own wording, and those that stand in for it in a pilot run.
    wording: Option<(Arc<str>, Vec<Arc<str>>)>,
    announcements: Option<AnnouncementRules>,
}

/// An agent who approaches its ties in this tick, with those listeners in order.
struct ClaimTeller {
    agent: AgentId,
    listeners: Vec<AgentId>,
}

/// One telling of the claim, which the listener has yet to hear.
struct ClaimMessage {
    teller: AgentId,
    listener: AgentId,
    conversation: ConversationId,
    line: Option<Arc<str>>,
    /// The claim's words, with whose they are.
    words: Option<(AgentId, Arc<str>)>,
    announcement: Option<Announcement>,
}

impl Claim {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &ClaimConfig,
        is_started: bool,
    ) -> Self {
        let [reached, hops, exposures] =
            NOTES.map(|(suffix, _)| compiler.stat_id(&format!("{name}.{suffix}")));
        let event = compiler.event_kind(name.get_ref());
        let agent_context = ExprContext::STATE | ExprContext::RANDOM;
        compiler.events_with_targets.push(event);
        let has_amount =
            config.hear.options.get_ref().values().any(|option| option.amount.is_some());
        let message = "one of the options needs an `amount`: the share of doubt that it removes";
        compiler.diagnostics.require(has_amount, config.hear.options.span(), message);
        let tell_options = config.tell.options.get_ref().values();
        let can_withhold =
            tell_options.filter_map(|option| option.ends.as_ref()).any(|ends| *ends.get_ref());
        let message = "one of the options needs `ends = true`, since the others pass the claim on";
        compiler.diagnostics.require(can_withhold, config.tell.options.span(), message);
        let memory = compiler.memory_kind(&config.memory).unwrap_or_default();
        compiler.memory_use.sources.push(MemorySource { kind: memory, is_about_person: true });
        let text = config.text.as_ref().map(|text| compiler.plain_text(text));
        let examples =
            config.examples.iter().map(|text| compiler.plain_text(text).into()).collect();
        let extra = if is_started { place_context(compiler) } else { ExprContext::NONE };
        let claim = Self {
            wording: text.filter(|text| !text.is_empty()).map(|text| (text.into(), examples)),
            announcements: is_started.then(|| AnnouncementRules::compile(compiler, name, config)),
            name: format!("claims.{name}"),
            domain: RngDomain::new("claim").and(name.get_ref()),
            event,
            memory,
            certainty: compiler.stat_id(name.get_ref()),
            reached,
            hops,
            exposures,
            seeds: compiler.number_or(&config.seeds, 0.0, ExprContext::NONE),
            seed_at: compiler.number_or(&config.seed_at, 1.0, ExprContext::NONE),
            seed_by: compiler.number_or(&config.seed_by, 0.0, agent_context),
            when: compiler.condition_or_true(&config.when, agent_context),
            listeners: compiler.count_or(&config.listeners, 32, 1..=256),
            tell: QuestionBuilder::compile_step(
                compiler,
                &config.tell.keys(),
                &format!("tell_{name}"),
                QuestionRole::Claim { extra },
            ),
            hear: QuestionBuilder::compile_step(
                compiler,
                &config.hear.keys(),
                &format!("hear_{name}"),
                QuestionRole::Claim { extra },
            ),
        };
        if is_started || claim.wording.is_some() {
            claim.tell.mark_about_words(compiler);
            claim.hear.mark_about_words(compiler);
        }
        claim
    }

    /// Returns the announcement that a teller holds, if a verb starts the claim.
    fn announcement<'a>(
        &self,
        society: &SocietyView<'a>,
        teller: AgentId,
    ) -> Option<&'a Announcement> {
        self.announcements.as_ref()?.known_to(society, teller)
    }

    /// Returns the words that a teller passes on, with whose they are.
    fn words(
        &self,
        society: &SocietyView<'_>,
        is_pilot: bool,
        teller: AgentId,
    ) -> Option<(AgentId, Arc<str>)> {
        if let Some(announcement) = self.announcement(society, teller) {
            return Some((announcement.source, announcement.text.clone()));
        }
        let (text, examples) = self.wording.as_ref()?;
        // A calibration on the claim's own wording would erase its effect.
        let text =
            if is_pilot { examples.get(teller.index() % examples.len().max(1))? } else { text };
        Some((teller, text.clone()))
    }

    /// Returns whether a listener cannot be told the teller's announcement.
    fn is_taken(&self, society: &SocietyView<'_>, teller: AgentId, listener: AgentId) -> bool {
        self.announcements.as_ref().is_some_and(|rules| rules.is_taken(society, teller, listener))
    }

    /// Gives the claim to its first holders, if this is the tick for it.
    fn seed(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, self.domain.and("seed"));
        let draws = EvalContext::new(tick, self.domain);
        let count = context.count(&self.seeds, 0..=u32::MAX)?;
        if context.count(&self.seed_at, 1..=u32::MAX)? != context.tick {
            return Ok(());
        }
        let ranked = context.ranked(context.society.living(), &self.seed_by, &draws)?;
        tick.apply(
            ranked.iter().take(count as usize).map(|&agent| set_stat(agent, self.certainty, 1.0)),
        );
        Ok(())
    }

    /// Returns the agents who approach their ties in this tick. A holder who heard the claim from
    /// nobody, because it is a seed or got the claim by an effect, is logged as a source.
    fn tellers(&self, tick: &mut Tick<'_>) -> Result<Vec<ClaimTeller>, EvalError> {
        let context = EvalContext::new(tick, self.domain.and("when"));
        let stat = |agent, stat: StatId| context.society.stat(agent, stat);
        let mut holders = context.society.living().to_vec();
        holders.retain(|&agent| stat(agent, self.certainty) > 0.0);
        let sources = holders.iter().filter(|&&agent| stat(agent, self.reached) == 0.0);
        let changes: Vec<_> = sources
            .flat_map(|&source| self.mark_reached(Event::of(self.event, source), 0.0))
            .collect();
        let rng_key = tick.rng_key(self.tell.domain.and("when")).timeless();
        let tellers = context.for_each(&holders, |scope, out| {
            let listeners = self.next_listeners(&EvalContext { rng_key, ..context }, scope.me());
            if !listeners.is_empty() && self.when.holds(scope)? {
                out.push(ClaimTeller { agent: scope.me(), listeners });
            }
            Ok(())
        });
        let tellers = tellers?;
        tick.apply(changes);
        let approaches = tick.resource_mut::<Approaches>();
        tellers
            .iter()
            .for_each(|teller| approaches.add(self.certainty, teller.agent, &teller.listeners));
        Ok(tellers)
    }

    /// Returns as many of the ties that an agent has not yet approached as fit in one tick. Each
    /// agent starts at a random position in its list of ties.
    fn next_listeners(&self, order: &EvalContext<'_>, agent: AgentId) -> Vec<AgentId> {
        let ties = order.society.network.others(agent);
        let approached = order.society.resource::<Approaches>().of(self.certainty, agent);
        if ties.is_empty() || ties == approached {
            return Vec::new();
        }
        let first = order.stream(agent).random_range(0..ties.len() as u32) as usize;
        let waiting = ties[first..].iter().chain(&ties[..first]).copied();
        waiting
            .filter(|other| approached.binary_search(other).is_err())
            .filter(|&other| !self.is_taken(&order.society, agent, other))
            .take(self.listeners as usize)
            .collect()
    }

    /// Returns the changes which record that the claim has reached the event's actor, `hops`
    /// tellings from its source.
    fn mark_reached(&self, event: Event, hops: f64) -> [Change; 3] {
        let logged = Change::Event(Event { amount: Some(hops), ..event });
        [logged, set_stat(event.actor, self.reached, 1.0), set_stat(event.actor, self.hops, hops)]
    }

    /// Asks each teller whether to tell its next listener, unless their tie has just ended.
    fn tell(
        &self,
        tick: &mut Tick<'_>,
        round: u32,
        tellers: &mut Vec<ClaimTeller>,
    ) -> Result<Vec<ClaimMessage>, TickError> {
        let builder = &self.tell;
        let _span = builder.span();
        let context = EvalContext::new(tick, self.tell.domain.and("when"));
        let is_pilot = tick.is_pilot();
        tellers.retain(|teller| (round as usize) < teller.listeners.len());
        let questions = parallel_collect(tellers.len(), |index, out| {
            let agent = tellers[index].agent;
            let listener = tellers[index].listeners[round as usize];
            let place = self.announcement(&context.society, agent).and_then(|held| held.place);
            let scope = &mut context.scope(agent).with(listener).at(place);
            if context.society.network.tie(agent, listener).is_some()
                && builder.when.holds(scope)?
            {
                out.push(
                    builder.question_about(scope, self.words(&context.society, is_pilot, agent))?,
                );
            }
            Ok(())
        })?;
        let outcomes = tick.choose(builder.observation.id, round, questions)?;
        let turn = |outcome| {
            (!builder.ends(outcome)).then(|| ConversationTurn {
                conversation: tick.new_conversation(),
                number: 0,
                turns_left: 1,
                is_heard: true,
            })
        };
        let turns: Vec<_> = outcomes.iter().map(turn).collect();
        let lines = builder.speak(tick, round, &outcomes, &turns)?;
        builder.apply(tick, &outcomes, &lines)?;
        let society = &tick.society();
        let message = |((outcome, turn), line): ((&Outcome, Option<ConversationTurn>), _)| {
            let teller = outcome.agent;
            let conversation = turn?.conversation;
            let words = self.words(society, is_pilot, teller);
            let announcement = self.announcement(society, teller).cloned();
            Some(ClaimMessage {
                teller,
                listener: outcome.other?,
                conversation,
                line,
                words,
                announcement,
            })
        };
        Ok(outcomes.iter().zip(turns).zip(lines).filter_map(message).collect())
    }
}

impl Plugin for Claim {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.add_saved_resource(Approaches::default());
        if self.announcements.is_some() {
            engine.add_saved_resource(Announcements::default());
        }
        engine.add_observer(forget_ended_ties(self.certainty));
        engine.add_system(Phase::Claims, tick_system(&self.name, &self, Self::run));
    }
}

impl Claim {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        self.expire(tick);
        self.seed(tick)?;
        let mut tellers = self.tellers(tick)?;
        let mut messages = Vec::new();
        for round in 0..self.listeners {
            if tellers.is_empty() {
                break;
            }
            messages.extend(self.tell(tick, round, &mut tellers)?);
        }
        // A listener hears all of its messages, one after another in a random order.
        let draws = EvalContext::new(tick, self.domain.and("order"));
        messages.sort_by_cached_key(|message| {
            (message.listener, draws.stream(message.teller).random::<u64>())
        });
        let mut queues: Vec<_> = messages.chunk_by(|a, b| a.listener == b.listener).collect();
        for round in 0.. {
            queues.retain(|queue| round < queue.len());
            if queues.is_empty() {
                break;
            }
            self.hear(
                tick,
                round as u32,
                &queues.iter().map(|queue| &queue[round]).collect::<Vec<_>>(),
            )?;
        }
        self.announcements.iter().try_for_each(|rules| Ok(rules.gather(tick, self.domain)?))
    }
}
