//! `[encounters]`: one agent seeks another out, who may decline. They meet at once or on an agreed
//! day, when either may cancel, and then do something together and talk.

use rand::RngExt;
use sim_core::{
    AgentId, Appointment, Change, EngineEvent, Event, Mechanism, Outcome, Question, Tick, TickError,
};
use smallvec::SmallVec;

use super::conversation::{Conversation, Conversations};
use crate::compile::Compiler;
use crate::config::EncounterConfig;
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::decision::shortlist::Shortlist;
use crate::expr::{Expr, ExprContext};
use crate::runtime::{Chunks, EvalContext, Schedule, gather};

pub(crate) struct Encounter {
    schedule: Schedule,
    seek: QuestionBuilder,
    shortlist: Shortlist,
    accept: Option<QuestionBuilder>,
    delay: Option<Expr>,
    keep: Option<QuestionBuilder>,
    together: Option<QuestionBuilder>,
    talk: Option<Conversation>,
}

/// The seeker, and the one sought.
type EncounterPair = [AgentId; 2];

const SEEKER: usize = 0;
const HOST: usize = 1;

impl Encounter {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        conversations: &mut Conversations<'_>,
        file: &EncounterConfig,
    ) -> Self {
        let seek = QuestionBuilder::step(compiler, &file.seek.keys(), "seek", QuestionRole::Seek);
        let [accept, keep, together] =
            [(&file.accept, "accept"), (&file.keep, "keep"), (&file.together, "together")].map(
                |(file, name)| {
                    Some(QuestionBuilder::step(
                        compiler,
                        &file.as_ref()?.keys(),
                        name,
                        QuestionRole::Step,
                    ))
                },
            );
        if let Some(keep) = &file.keep {
            compiler.diagnostics.require(
                file.delay.is_some(),
                keep.ask.span(),
                "`keep` needs a `delay`",
            );
        }
        let context = ExprContext::STATE | ExprContext::OTHER | ExprContext::DICE;
        Self {
            schedule: Schedule::compile(compiler, &file.seek.every, &file.seek.on),
            seek,
            shortlist: Shortlist::compile(compiler, &file.seek),
            accept,
            delay: file.delay.as_ref().map(|code| compiler.number(code, context)),
            keep,
            together,
            talk: file.talk.as_ref().and_then(|name| conversations.hold(compiler, name)),
        }
    }

    fn seek(&self, tick: &mut Tick<'_>) -> Result<Vec<Outcome>, TickError> {
        let asker = &self.seek;
        let moment = EvalContext::of(tick, asker.purpose.and("when"));
        let shortlists = EvalContext::of(tick, asker.purpose.and("shortlist"));
        let questions = moment.for_everyone(|scope, out| {
            let agent = scope.me;
            if self.is_booked(&moment, agent) || !asker.when.holds(scope)? {
                return Ok(());
            }
            let shortlist = self.shortlist.draw(&shortlists, agent)?.into_iter();
            out.extend(asker.pick(scope, shortlist.map(|other| moment.scope(agent).with(other)))?);
            Ok(())
        })?;
        resolve(asker, tick, 0, questions)
    }

    fn is_booked(&self, moment: &EvalContext<'_>, agent: AgentId) -> bool {
        self.delay.is_some() && moment.society.life(agent).is_booked(moment.tick)
    }

    /// Each agent receives at most one seeker, by seeded priority, and the others miss them. Where
    /// meetings are agreed, nobody has more than one.
    fn arrive(&self, tick: &mut Tick<'_>, seekers: &[Outcome]) -> Vec<EncounterPair> {
        let moment = EvalContext::of(tick, self.seek.purpose.and("priority"));
        let entry = |seeker: &Outcome| {
            let priority: u64 = moment.stream(seeker.agent).random();
            Some((priority, seeker.other?, seeker.agent, seeker.decision))
        };
        let mut queue: Vec<_> = seekers.iter().filter_map(entry).collect();
        queue.sort_unstable();
        let mut is_taken = vec![false; moment.society.everyone().len()];
        let (mut pairs, mut missed) = (Vec::new(), Vec::new());
        for (_, host, seeker, decision) in queue {
            let is_exclusive = self.delay.is_some();
            if is_taken[host.index()]
                || is_exclusive && is_taken[seeker.index()]
                || self.is_booked(&moment, host)
            {
                missed.push(Event::between(
                    EngineEvent::Missed.into(),
                    seeker,
                    host,
                    Some(decision),
                ));
            } else {
                is_taken[host.index()] = true;
                is_taken[seeker.index()] |= is_exclusive;
                pairs.push([seeker, host]);
            }
        }
        missed.sort_by_key(|event| event.target);
        pairs.sort_unstable_by_key(|pair| pair[HOST]);
        tick.apply(missed.into_iter().map(Change::Event));
        pairs
    }

    /// Books the `pairs`, and returns those whose day has come.
    fn book(
        &self,
        tick: &mut Tick<'_>,
        delay: &Expr,
        pairs: &[EncounterPair],
    ) -> Result<Vec<EncounterPair>, TickError> {
        let (occasion, now) = (self.seek.view.id, tick.now());
        let moment = EvalContext::of(tick, self.seek.purpose.and("delay"));
        let bookings = gather(pairs.len(), |index, out| {
            let [seeker, host] = pairs[index];
            let tick =
                now.saturating_add(delay.value(&mut moment.scope(seeker).with(host))? as u32);
            out.extend([(seeker, host), (host, seeker)].map(|(agent, with)| {
                let appointment =
                    Some(Appointment { occasion, tick, with, is_seeker: agent == seeker });
                Change::Appointment { agent, appointment }
            }));
            Ok(())
        })?;
        tick.apply(bookings);
        let society = tick.society().view();
        let due = |&agent: &AgentId| {
            let its = society.life(agent).appointment?;
            (its.occasion == occasion && its.tick == now && its.is_seeker)
                .then_some([agent, its.with])
        };
        let due: Vec<EncounterPair> = society.living().iter().filter_map(due).collect();
        tick.apply(
            due.as_flattened()
                .iter()
                .map(|&agent| Change::Appointment { agent, appointment: None }),
        );
        Ok(due)
    }
}

/// Asks one side of each pair, if there is such a step, and drops the pairs that it ends.
fn step(
    asker: &Option<QuestionBuilder>,
    tick: &mut Tick<'_>,
    side: usize,
    number: u32,
    pairs: &mut Vec<EncounterPair>,
) -> Result<(), TickError> {
    let Some(asker) = asker else { return Ok(()) };
    let moment = EvalContext::of(tick, asker.purpose);
    let questions = gather(pairs.len(), |index, out| {
        let pair = pairs[index];
        out.push(asker.question(&mut moment.scope(pair[side]).with(pair[1 - side]))?);
        Ok(())
    })?;
    let mut answers = resolve(asker, tick, number, questions)?.into_iter();
    pairs.retain(|_| answers.next().is_some_and(|answer| !asker.ends(&answer)));
    Ok(())
}

/// Asks questions about other people, and applies what follows.
fn resolve(
    asker: &QuestionBuilder,
    tick: &mut Tick<'_>,
    number: u32,
    questions: Chunks<Question>,
) -> Result<Vec<Outcome>, TickError> {
    let outcomes = tick.choose(asker.view.id, number, questions.joined())?;
    let moment = EvalContext::of(tick, asker.purpose);
    let changes = gather(outcomes.len(), |index, out| {
        asker.changes(&mut moment.scope_of(&outcomes[index]), &outcomes[index], None, out)
    })?;
    let changes = moment.fairly(asker.is_contested(), changes);
    tick.apply(changes);
    Ok(outcomes)
}

impl Mechanism for Encounter {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let mut pairs = Vec::new();
        if self.schedule.is_due(tick.now()) {
            let seekers = self.seek(tick)?;
            pairs = self.arrive(tick, &seekers);
            step(&self.accept, tick, HOST, 0, &mut pairs)?;
        }
        if let Some(delay) = &self.delay {
            pairs = self.book(tick, delay, &pairs)?;
            step(&self.keep, tick, SEEKER, 0, &mut pairs)?;
            step(&self.keep, tick, HOST, 1, &mut pairs)?;
        }
        step(&self.together, tick, SEEKER, 0, &mut pairs)?;
        let parties = pairs.into_iter().map(SmallVec::from).collect();
        self.talk.as_ref().map_or(Ok(()), |talk| talk.run(tick, parties))
    }
}
