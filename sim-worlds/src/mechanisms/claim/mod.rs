//! `[claims]`: an agent who holds a claim has one chance to tell each of its ties, who may believe
//! it. Each telling is a conversation of two turns.

mod approaches;

use std::sync::Arc;

use rand::RngExt;
use sim_core::{
    AgentId, Change, Changes, ConversationId, Edit, EngineBuilder, Event, EventKindId, Memory,
    MemoryDetail, MemoryKindId, Outcome, Plugin, RngDomain, Stat, StatId, Tick, TickError,
    tick_system,
};

use self::approaches::{Approaches, forget_ended_ties};
use crate::compile::Compiler;
use crate::compile::memory_use::MemorySource;
use crate::config::{ClaimConfig, Named, Text};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::decision::speech::ConversationTurn;
use crate::expr::{EvalError, Expr, ExprContext, ExprType, Scope};
use crate::runtime::{EvalContext, Phase, parallel_collect, parallel_parts, set_stat};

const NOTES: [(&str, ExprType); 3] =
    [("reached", ExprType::Truth), ("hops", ExprType::Number), ("exposures", ExprType::Number)];

/// Declares each claim as a stat, which is the holder's certainty, and its [`NOTES`] as
/// `CLAIM.NAME`.
pub(crate) fn declare(compiler: &mut Compiler<'_>, claims: &Named<ClaimConfig>) {
    for (name, claim) in compiler.entries(claims) {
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
}

impl Claim {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, name: &Text, config: &ClaimConfig) -> Self {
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
        Self {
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
                QuestionRole::Claim,
            ),
            hear: QuestionBuilder::compile_step(
                compiler,
                &config.hear.keys(),
                &format!("hear_{name}"),
                QuestionRole::Claim,
            ),
        }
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
        tellers.retain(|teller| (round as usize) < teller.listeners.len());
        let questions = parallel_collect(tellers.len(), |index, out| {
            let agent = tellers[index].agent;
            let listener = tellers[index].listeners[round as usize];
            let scope = &mut context.scope(agent).with(listener);
            if context.society.network.tie(agent, listener).is_some()
                && builder.when.holds(scope)?
            {
                out.push(builder.question(scope)?);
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
        let message = |((outcome, turn), line): ((&Outcome, Option<ConversationTurn>), _)| {
            let teller = outcome.agent;
            let conversation = turn?.conversation;
            Some(ClaimMessage { teller, listener: outcome.other?, conversation, line })
        };
        Ok(outcomes.iter().zip(turns).zip(lines).filter_map(message).collect())
    }

    /// Delivers the `messages`, no two of which may have the same listener.
    fn hear(
        &self,
        tick: &mut Tick<'_>,
        round: u32,
        messages: &[&ClaimMessage],
    ) -> Result<(), TickError> {
        let exposed = |agent| Change::Stat { agent, stat: self.exposures, edit: Edit::Add(1.0) };
        tick.apply(messages.iter().map(|message| exposed(message.listener)));
        let builder = &self.hear;
        let _span = builder.span();
        let context = EvalContext::new(tick, self.hear.domain.and("when"));
        let asked = parallel_collect(messages.len(), |index, out| {
            let ClaimMessage { teller, listener, line, .. } = messages[index];
            let scope = &mut context.scope(*listener).with(*teller);
            if builder.when.holds(scope)? {
                let mut question = builder.question(scope)?;
                question.situations[0].words = line.clone().map(|line| [(*teller, line)].into());
                out.push((index, question));
            }
            Ok(())
        })?;
        let (asked_indices, questions): (Vec<usize>, _) = asked.into_iter().unzip();
        let outcomes = tick.choose(builder.observation.id, round, questions)?;
        let turn = |&position: &usize| {
            Some(ConversationTurn {
                conversation: messages[position].conversation,
                number: 1,
                turns_left: 0,
                is_heard: true,
            })
        };
        let lines = builder.speak(
            tick,
            round,
            &outcomes,
            &asked_indices.iter().map(turn).collect::<Vec<_>>(),
        )?;
        let context = EvalContext::new(tick, builder.domain);
        // A message that is not put as a question stays behind the one before it.
        let asked_before =
            |index: usize| asked_indices.partition_point(|&asked| asked <= index).checked_sub(1);
        let mut order: Vec<_> = (0..messages.len()).collect();
        if builder.is_contested() {
            let priorities = context.round(u32::MAX).priorities(&outcomes, |outcome| outcome.agent);
            order.sort_by_cached_key(|&index| {
                asked_before(index).map(|position| priorities[position])
            });
        }
        let changes = parallel_parts(order.len(), |at, out| {
            let index = order[at];
            let message = messages[index];
            let scope = &mut context.scope(message.listener).with(message.teller);
            let answer = asked_indices
                .binary_search(&index)
                .ok()
                .map(|position| (&outcomes[position], &lines[position]));
            if let Some((outcome, line)) = answer {
                builder.changes(scope, outcome, line.as_ref(), out)?;
            }
            self.deliver(scope, message, answer.map(|(outcome, _)| outcome), out);
            Ok(())
        })?;
        tick.apply_lists(&changes);
        Ok(())
    }

    /// Updates the listener's certainty and memory. The scope's amount is the share of doubt that
    /// the message removes.
    fn deliver(
        &self,
        scope: &Scope<'_>,
        message: &ClaimMessage,
        outcome: Option<&Outcome>,
        out: &mut Changes,
    ) {
        let &ClaimMessage { teller, listener: agent, .. } = message;
        let society = scope.society;
        let held = society.stat(agent, self.certainty);
        let gain = (1.0 - held) * scope.amounts[0].clamp(0.0, 1.0);
        out.push(Change::Stat { agent, stat: self.certainty, edit: Edit::Add(gain) });
        if gain > 0.0 && society.stat(agent, self.reached) == 0.0 {
            let event =
                Event::between(self.event, agent, teller, outcome.map(|outcome| outcome.decision));
            out.extend(self.mark_reached(event, society.stat(teller, self.hops) + 1.0));
        }
        let hearsay = Some((teller, (held + gain) as f32));
        let detail =
            MemoryDetail { quote: message.line.clone(), hearsay, ..MemoryDetail::default() };
        let memory = Memory::new(scope.tick, self.memory, Some(teller), detail);
        out.push(Change::Remember { agent, memory });
    }
}

impl Plugin for Claim {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.add_saved_resource(Approaches::default());
        engine.add_observer(forget_ended_ties(self.certainty));
        engine.add_system(Phase::Claims, tick_system(&self.name, &self, Self::run));
    }
}

impl Claim {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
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
        Ok(())
    }
}
