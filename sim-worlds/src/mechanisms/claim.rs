//! `[claims]`: whoever holds a claim has one chance to tell each of their ties, who may believe it.
//! Each telling is a conversation of two turns.

use std::sync::Arc;

use rand::RngExt;
use sim_core::{
    AgentId, Change, ConversationId, Edit, Event, EventKindId, Mechanism, Memory, MemoryDetail,
    MemoryKindId, Outcome, RngDomain, Stat, StatId, Tick, TickError,
};

use crate::compile::Compiler;
use crate::config::{ClaimConfig, Named, Text};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::decision::speech::ConversationTurn;
use crate::expr::{EvalError, Expr, ExprContext, ExprType, Scope};
use crate::runtime::{EvalContext, gather, note};

const NOTES: [(&str, ExprType); 3] =
    [("reached", ExprType::Truth), ("hops", ExprType::Number), ("exposures", ExprType::Number)];

/// Each claim is a stat, its holder's certainty, and has the [`NOTES`] as `CLAIM.NAME`.
pub(crate) fn declare(c: &mut Compiler<'_>, claims: &Named<ClaimConfig>) {
    for (name, claim) in c.entries(claims) {
        c.claim_head(name);
        c.names.add_stat(name.get_ref(), c.catalog.stats.len().into());
        c.catalog.stats.push(Stat {
            min: 0.0,
            max: 1.0,
            ..Stat::for_mechanism(name.to_string(), false)
        });
        for key in [&claim.seed_at, &claim.seed_by] {
            c.refuse_idle(key, claim.seeds.is_none(), "`seeds`");
        }
        for (note, kind) in NOTES {
            c.note(format!("{name}.{note}"), name, kind, false);
        }
    }
}

pub(crate) struct Claim {
    purpose: RngDomain,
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

/// One who goes round their ties in this tick, and whom they get to, in order.
struct ClaimTeller {
    agent: AgentId,
    listeners: Vec<AgentId>,
}

struct ClaimMessage {
    teller: AgentId,
    listener: AgentId,
    conversation: ConversationId,
    line: Option<Arc<str>>,
}

impl Claim {
    pub(crate) fn compile(c: &mut Compiler<'_>, name: &Text, file: &ClaimConfig) -> Self {
        let [reached, hops, exposures] = NOTES.map(|it| c.stat(&format!("{name}.{}", it.0)));
        let (event, alone) = (c.event_kind(name.get_ref()), ExprContext::STATE | ExprContext::DICE);
        c.events_with_targets.push(event);
        let sways = file.hear.options.get_ref().values().any(|option| option.amount.is_some());
        let message = "one of the options needs an `amount`: the share of doubt that it removes";
        c.diagnostics.require(sways, file.hear.options.span(), message);
        let tellings = file.tell.options.get_ref().values();
        let keeps = tellings.filter_map(|option| option.ends.as_ref()).any(|it| *it.get_ref());
        let message = "one of the options needs `ends = true`, since the others pass the claim on";
        c.diagnostics.require(keeps, file.tell.options.span(), message);
        Self {
            purpose: RngDomain::new("claim").and(name.get_ref()),
            event,
            memory: c.memory_kind(&file.memory).unwrap_or_default(),
            certainty: c.stat(name.get_ref()),
            reached,
            hops,
            exposures,
            seeds: c.number_or(&file.seeds, 0.0, ExprContext::NONE),
            seed_at: c.number_or(&file.seed_at, 1.0, ExprContext::NONE),
            seed_by: c.number_or(&file.seed_by, 0.0, alone),
            when: c.when(&file.when, alone),
            listeners: c.count_or(&file.listeners, 32, 1..=256),
            tell: QuestionBuilder::step(
                c,
                &file.tell.keys(),
                &format!("tell_{name}"),
                QuestionRole::Word,
            ),
            hear: QuestionBuilder::step(
                c,
                &file.hear.keys(),
                &format!("hear_{name}"),
                QuestionRole::Word,
            ),
        }
    }

    fn seed(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        let (moment, lots) =
            (EvalContext::of(tick, self.purpose.and("seed")), EvalContext::of(tick, self.purpose));
        let count = moment.count(&self.seeds, 0..=u32::MAX)?;
        if moment.count(&self.seed_at, 1..=u32::MAX)? != moment.tick {
            return Ok(());
        }
        let ranked = moment.ranked(moment.society.living(), &self.seed_by, &lots)?;
        tick.apply(ranked.iter().take(count as usize).map(|&it| note(it, self.certainty, 1.0)));
        Ok(())
    }

    /// Those who go round their ties in this tick. One who came by the claim from nobody, as a seed
    /// or by an effect, is logged as a source of it.
    fn tellers(&self, tick: &mut Tick<'_>) -> Result<Vec<ClaimTeller>, EvalError> {
        let moment = EvalContext::of(tick, self.purpose.and("when"));
        let stat = |agent, stat: StatId| moment.society.stats(agent)[stat.index()];
        let mut holders = moment.society.living().to_vec();
        holders.retain(|&agent| stat(agent, self.certainty) > 0.0);
        let sources = holders.iter().filter(|&&agent| stat(agent, self.reached) == 0.0);
        let changes: Vec<_> =
            sources.flat_map(|&it| self.reach(Event::of(self.event, it), 0.0)).collect();
        let rng_key = tick.rng_key(self.tell.purpose.and("when")).timeless();
        let tellers = moment.for_each(&holders, |scope, out| {
            let listeners = self.next_listeners(&EvalContext { rng_key, ..moment }, scope.me);
            if !listeners.is_empty() && self.when.holds(scope)? {
                out.push(ClaimTeller { agent: scope.me, listeners });
            }
            Ok(())
        });
        let tellers = tellers?.joined();
        tick.apply(changes);
        tellers.iter().for_each(|it| tick.approach(self.certainty, it.agent, &it.listeners));
        Ok(tellers)
    }

    /// Of the ties that an agent has yet to get to, a tick's worth. Each starts at a place of its own.
    fn next_listeners(&self, order: &EvalContext<'_>, agent: AgentId) -> Vec<AgentId> {
        let ties = order.society.network.others(agent);
        let done = order.society.registry.approached(self.certainty, agent);
        if ties.is_empty() || ties == done {
            return Vec::new();
        }
        let first = order.stream(agent).random_range(0..ties.len() as u32) as usize;
        let waiting = ties[first..].iter().chain(&ties[..first]).copied();
        waiting.filter(|it| done.binary_search(it).is_err()).take(self.listeners as usize).collect()
    }

    fn reach(&self, event: Event, hops: f64) -> [Change; 3] {
        let logged = Change::Event(Event { amount: Some(hops), ..event });
        [logged, note(event.actor, self.reached, 1.0), note(event.actor, self.hops, hops)]
    }

    /// Each of the `tellers` gets to one more listener, unless their tie has just ended.
    fn tell(
        &self,
        tick: &mut Tick<'_>,
        round: u32,
        tellers: &mut Vec<ClaimTeller>,
    ) -> Result<Vec<ClaimMessage>, TickError> {
        let (asker, moment) = (&self.tell, EvalContext::of(tick, self.tell.purpose.and("when")));
        tellers.retain(|it| (round as usize) < it.listeners.len());
        let questions = gather(tellers.len(), |index, out| {
            let (agent, listener) =
                (tellers[index].agent, tellers[index].listeners[round as usize]);
            let scope = &mut moment.scope(agent).with(listener);
            if moment.society.network.tie(agent, listener).is_some() && asker.when.holds(scope)? {
                out.push(asker.question(scope)?);
            }
            Ok(())
        })?;
        let outcomes = tick.choose(asker.view.id, round, questions.joined())?;
        let turn = |outcome| {
            (!asker.ends(outcome)).then(|| ConversationTurn {
                conversation: tick.new_conversation(),
                number: 0,
                left: 1,
            })
        };
        let turns: Vec<_> = outcomes.iter().map(turn).collect();
        let lines = asker.say(tick, round, &outcomes, &turns)?;
        let moment = EvalContext::of(tick, asker.purpose);
        let changes = gather(outcomes.len(), |at, out| {
            asker.changes(
                &mut moment.scope_of(&outcomes[at]),
                &outcomes[at],
                lines[at].as_ref(),
                out,
            )
        })?;
        let changes = moment.fairly(asker.is_contested(), changes);
        tick.apply(changes);
        let message = |((outcome, turn), line): ((&Outcome, Option<ConversationTurn>), _)| {
            let (teller, conversation) = (outcome.agent, turn?.conversation);
            Some(ClaimMessage { teller, listener: outcome.other?, conversation, line })
        };
        Ok(outcomes.iter().zip(turns).zip(lines).filter_map(message).collect())
    }

    /// No two of the `messages` have the same listener.
    fn hear(
        &self,
        tick: &mut Tick<'_>,
        round: u32,
        messages: &[&ClaimMessage],
    ) -> Result<(), TickError> {
        let exposed = |agent| Change::Stat { agent, stat: self.exposures, edit: Edit::Add(1.0) };
        tick.apply(messages.iter().map(|it| exposed(it.listener)));
        let (asker, moment) = (&self.hear, EvalContext::of(tick, self.hear.purpose.and("when")));
        let asked = gather(messages.len(), |index, out| {
            let ClaimMessage { teller, listener, line, .. } = messages[index];
            let scope = &mut moment.scope(*listener).with(*teller);
            if asker.when.holds(scope)? {
                let mut question = asker.question(scope)?;
                question.situations[0].words = line.clone().map(|line| [(*teller, line)].into());
                out.push((index, question));
            }
            Ok(())
        })?;
        let (places, questions): (Vec<usize>, _) = asked.into_iter().unzip();
        let outcomes = tick.choose(asker.view.id, round, questions)?;
        let turn = |&at: &usize| {
            Some(ConversationTurn { conversation: messages[at].conversation, number: 1, left: 0 })
        };
        let lines =
            asker.say(tick, round, &outcomes, &places.iter().map(turn).collect::<Vec<_>>())?;
        let moment = EvalContext::of(tick, asker.purpose);
        let changes = gather(messages.len(), |index, out| {
            let message = messages[index];
            let scope = &mut moment.scope(message.listener).with(message.teller);
            let answer = places.binary_search(&index).ok().map(|at| (&outcomes[at], &lines[at]));
            if let Some((outcome, line)) = answer {
                asker.changes(scope, outcome, line.as_ref(), out)?;
            }
            self.arrive(scope, message, answer.map(|it| it.0), out);
            Ok(())
        })?;
        let changes = moment.fairly(asker.is_contested(), changes);
        tick.apply(changes);
        Ok(())
    }

    /// The scope's amount is the share of doubt that the message removes.
    fn arrive(
        &self,
        scope: &Scope<'_>,
        message: &ClaimMessage,
        outcome: Option<&Outcome>,
        out: &mut Vec<Change>,
    ) {
        let (&ClaimMessage { teller, listener: agent, .. }, society) = (message, scope.society);
        let held = society.stats(agent)[self.certainty.index()];
        let gain = (1.0 - held) * scope.amount.clamp(0.0, 1.0);
        out.push(Change::Stat { agent, stat: self.certainty, edit: Edit::Add(gain) });
        if gain > 0.0 && society.stats(agent)[self.reached.index()] == 0.0 {
            let event = Event::between(self.event, agent, teller, outcome.map(|it| it.decision));
            out.extend(self.reach(event, society.stats(teller)[self.hops.index()] + 1.0));
        }
        let hearsay = Some((teller, (held + gain) as f32));
        let detail =
            MemoryDetail { quote: message.line.clone(), hearsay, ..MemoryDetail::default() };
        let memory = Memory::new(scope.tick, self.memory, Some(teller), detail);
        out.push(Change::Remember { agent, memory });
    }
}

impl Mechanism for Claim {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        self.seed(tick)?;
        let (mut tellers, mut messages) = (self.tellers(tick)?, Vec::new());
        for round in 0..self.listeners {
            messages.extend(self.tell(tick, round, &mut tellers)?);
        }
        // A listener hears them all, one after another in the order of a lottery.
        let lots = EvalContext::of(tick, self.purpose.and("order"));
        messages.sort_by_cached_key(|it| (it.listener, lots.stream(it.teller).random::<u64>()));
        let mut queues: Vec<_> = messages.chunk_by(|a, b| a.listener == b.listener).collect();
        for round in 0.. {
            queues.retain(|queue| round < queue.len());
            if queues.is_empty() {
                break;
            }
            self.hear(tick, round as u32, &queues.iter().map(|it| &it[round]).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}
