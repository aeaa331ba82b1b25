//! `[encounters]`: one agent seeks out another, who may decline. They meet at once, or on an agreed
//! tick when either may cancel. They then do something together, and talk.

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
use crate::runtime::{Chunks, EvalContext, Schedule, parallel_collect};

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

/// The seeker, and the host who is sought.
type EncounterPair = [AgentId; 2];

const SEEKER: usize = 0;
const HOST: usize = 1;

impl Encounter {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        conversations: &mut Conversations<'_>,
        config: &EncounterConfig,
    ) -> Self {
        let seek = QuestionBuilder::compile_step(
            compiler,
            &config.seek.keys(),
            "seek",
            QuestionRole::Seek,
        );
        let [accept, keep, together] =
            [(&config.accept, "accept"), (&config.keep, "keep"), (&config.together, "together")]
                .map(|(step, name)| {
                    Some(QuestionBuilder::compile_step(
                        compiler,
                        &step.as_ref()?.keys(),
                        name,
                        QuestionRole::Step,
                    ))
                });
        if let Some(keep) = &config.keep {
            compiler.diagnostics.require(
                config.delay.is_some(),
                keep.ask.span(),
                "`keep` needs a `delay`",
            );
        }
        let context = ExprContext::STATE | ExprContext::OTHER | ExprContext::RANDOM;
        Self {
            schedule: Schedule::compile(compiler, &config.seek.every, &config.seek.on),
            seek,
            shortlist: Shortlist::compile(compiler, &config.seek),
            accept,
            delay: config.delay.as_ref().map(|code| compiler.number(code, context)),
            keep,
            together,
            talk: config.talk.as_ref().and_then(|name| conversations.instantiate(compiler, name)),
        }
    }

    /// Asks each seeker whom to seek out.
    fn seek(&self, tick: &mut Tick<'_>) -> Result<Vec<Outcome>, TickError> {
        let builder = &self.seek;
        let context = EvalContext::new(tick, builder.domain.and("when"));
        let shortlists = EvalContext::new(tick, builder.domain.and("shortlist"));
        let questions =
            context.for_everyone(|scope, out| {
                let agent = scope.me;
                if self.is_booked(&context, agent) || !builder.when.holds(scope)? {
                    return Ok(());
                }
                let shortlist = self.shortlist.draw(&shortlists, agent)?.into_iter();
                out.extend(builder.question_among(
                    scope,
                    shortlist.map(|other| context.scope(agent).with(other)),
                )?);
                Ok(())
            })?;
        ask_and_apply(builder, tick, 0, questions)
    }

    fn is_booked(&self, context: &EvalContext<'_>, agent: AgentId) -> bool {
        self.delay.is_some() && context.society.life(agent).is_booked(context.tick)
    }

    /// Pairs seekers with hosts. Each host receives at most one seeker, by seeded priority, and the
    /// others miss them. If meetings have a `delay`, nobody has more than one appointment.
    fn match_seekers(&self, tick: &mut Tick<'_>, seekers: &[Outcome]) -> Vec<EncounterPair> {
        let context = EvalContext::new(tick, self.seek.domain.and("priority"));
        let entry = |seeker: &Outcome| {
            let priority: u64 = context.stream(seeker.agent).random();
            Some((priority, seeker.other?, seeker.agent, seeker.decision))
        };
        let mut queue: Vec<_> = seekers.iter().filter_map(entry).collect();
        queue.sort_unstable();
        let mut is_taken = vec![false; context.society.everyone().len()];
        let mut pairs = Vec::new();
        let mut missed = Vec::new();
        for (_, host, seeker, decision) in queue {
            let is_exclusive = self.delay.is_some();
            if is_taken[host.index()]
                || is_exclusive && is_taken[seeker.index()]
                || self.is_booked(&context, host)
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

    /// Makes appointments for the `pairs`, and returns the pairs whose appointment is in this tick.
    fn book(
        &self,
        tick: &mut Tick<'_>,
        delay: &Expr,
        pairs: &[EncounterPair],
    ) -> Result<Vec<EncounterPair>, TickError> {
        let occasion = self.seek.observation.id;
        let now = tick.now();
        let context = EvalContext::new(tick, self.seek.domain.and("delay"));
        let bookings = parallel_collect(pairs.len(), |index, out| {
            let [seeker, host] = pairs[index];
            let tick =
                now.saturating_add(delay.value(&mut context.scope(seeker).with(host))? as u32);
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
            let appointment = society.life(agent).appointment?;
            (appointment.occasion == occasion && appointment.tick == now && appointment.is_seeker)
                .then_some([agent, appointment.with])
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

/// Asks one side of each pair, if the encounter has this step, and drops the pairs whose answer
/// ends the encounter.
fn run_step(
    builder: &Option<QuestionBuilder>,
    tick: &mut Tick<'_>,
    side: usize,
    round: u32,
    pairs: &mut Vec<EncounterPair>,
) -> Result<(), TickError> {
    let Some(builder) = builder else { return Ok(()) };
    let context = EvalContext::new(tick, builder.domain);
    let questions = parallel_collect(pairs.len(), |index, out| {
        let pair = pairs[index];
        out.push(builder.question(&mut context.scope(pair[side]).with(pair[1 - side]))?);
        Ok(())
    })?;
    let mut answers = ask_and_apply(builder, tick, round, questions)?.into_iter();
    pairs.retain(|_| answers.next().is_some_and(|answer| !builder.ends(&answer)));
    Ok(())
}

/// Asks questions about other people, and applies the outcomes.
fn ask_and_apply(
    builder: &QuestionBuilder,
    tick: &mut Tick<'_>,
    round: u32,
    questions: Chunks<Question>,
) -> Result<Vec<Outcome>, TickError> {
    let outcomes = tick.choose(builder.observation.id, round, questions.into_vec())?;
    let context = EvalContext::new(tick, builder.domain);
    let changes = parallel_collect(outcomes.len(), |index, out| {
        builder.changes(&mut context.scope_of(&outcomes[index]), &outcomes[index], None, out)
    })?;
    let changes = context.in_fair_order(builder.is_contested(), changes);
    tick.apply(changes);
    Ok(outcomes)
}

impl Mechanism for Encounter {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let mut pairs = Vec::new();
        if self.schedule.is_due(tick.now()) {
            let seekers = self.seek(tick)?;
            pairs = self.match_seekers(tick, &seekers);
            run_step(&self.accept, tick, HOST, 0, &mut pairs)?;
        }
        if let Some(delay) = &self.delay {
            pairs = self.book(tick, delay, &pairs)?;
            run_step(&self.keep, tick, SEEKER, 0, &mut pairs)?;
            run_step(&self.keep, tick, HOST, 1, &mut pairs)?;
        }
        run_step(&self.together, tick, SEEKER, 0, &mut pairs)?;
        let parties = pairs.into_iter().map(SmallVec::from).collect();
        self.talk.as_ref().map_or(Ok(()), |talk| talk.run(tick, parties))
    }
}
