//! `[encounters]`: one agent seeks out another, who may decline. They meet at once, or on an agreed
//! tick when either may cancel. They then do something together, and talk.

pub(crate) mod booking;

use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use sim_core::{
    AgentId, AgentsMut, Change, EngineBuilder, Event, Outcome, Plugin, Tick, TickError, parallel,
    tick_system,
};
use smallvec::SmallVec;

use self::booking::{Appointment, Booking};
use super::conversation::{Conversation, Conversations};
use crate::compile::Compiler;
use crate::config::EncounterConfig;
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::decision::shortlist::Shortlist;
use crate::engine_event::EngineEvent;
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, Phase, Recurrence, concat, parallel_collect};

pub(crate) struct Encounter {
    name: String,
    schedule: Recurrence,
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

/// The number of seekers whose questions a thread builds at a time.
const SEEKERS_AT_ONCE: usize = 16;

const SEEKER: usize = 0;
const HOST: usize = 1;

impl Encounter {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        conversations: &mut Conversations<'_>,
        name: &str,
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
            name: format!("encounters.{name}"),
            schedule: Recurrence::compile(compiler, &config.seek.every, &config.seek.on),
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
        let _span = builder.span();
        let context = EvalContext::new(tick, builder.domain.and("when"));
        let draws = EvalContext::new(tick, builder.domain.and("shortlist"));
        let is_booked = self.is_booked(&context);
        let seekers =
            concat(context.for_batches(context.society.living(), |scope, out: &mut Vec<_>| {
                let free = scope.lanes.filter(|lane| !is_booked(scope.agents[lane]));
                out.extend(
                    builder.when.holds_in(scope, free)?.iter().map(|lane| scope.agents[lane]),
                );
                Ok(())
            })?);
        let groups: Vec<_> = seekers.chunks(SEEKERS_AT_ONCE).collect();
        let questions = parallel::map(groups, |seekers| {
            let shortlist = |&agent: &AgentId| Ok((agent, self.shortlist.draw(&draws, agent)?));
            let mut shortlists: Vec<_> =
                seekers.iter().map(shortlist).collect::<Result<_, EvalError>>()?;
            shortlists.retain(|(_, others)| !others.is_empty());
            builder.questions_among(&context, &shortlists)
        });
        let questions = concat(questions.into_iter().collect::<Result<_, _>>()?);
        let outcomes = tick.choose(builder.observation.id, 0, questions)?;
        builder.apply(tick, &outcomes, &[]).map(|()| outcomes)
    }

    /// Returns a test of whether an appointment keeps an agent from this encounter.
    fn is_booked<'a>(
        &self,
        context: &EvalContext<'a>,
    ) -> impl Fn(AgentId) -> bool + Copy + use<'a> {
        let bookings = self.delay.as_ref().map(|_| context.society.agents::<Booking>());
        let now = context.tick;
        move |agent| bookings.is_some_and(|bookings| bookings.get(agent).is_booked(now))
    }

    /// Pairs seekers with hosts. Each host receives at most one seeker, by seeded priority, and the
    /// others miss them. If meetings have a `delay`, nobody has more than one appointment.
    fn match_seekers(&self, tick: &mut Tick<'_>, seekers: &[Outcome]) -> Vec<EncounterPair> {
        let context = EvalContext::new(tick, self.seek.domain.and("priority"));
        let entry = |(seeker, priority): (&Outcome, u64)| {
            Some((priority, seeker.other?, seeker.agent, seeker.decision))
        };
        let priorities = context.priorities(seekers, |seeker| seeker.agent);
        let mut queue: Vec<_> = seekers.iter().zip(priorities).filter_map(entry).collect();
        parallel::sort_distinct(&mut queue);
        let is_booked = self.is_booked(&context);
        let mut is_taken = vec![false; context.society.everyone().len()];
        let mut pairs = Vec::new();
        let mut missed = Vec::new();
        for (_, host, seeker, decision) in queue {
            let is_exclusive = self.delay.is_some();
            if is_taken[host.index()] || is_exclusive && is_taken[seeker.index()] || is_booked(host)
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

    /// Has the seekers find hosts. Those who agree meet at once, or else make an appointment.
    fn arrange(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let seekers = self.seek(tick)?;
        let mut pairs = self.match_seekers(tick, &seekers);
        run_step(&self.accept, tick, HOST, 0, &mut pairs)?;
        let Some(delay) = &self.delay else { return self.meet(tick, pairs) };
        let occasion = self.seek.observation.id;
        let context = EvalContext::new(tick, self.seek.domain.and("delay"));
        let ticks = parallel_collect(pairs.len(), |index, out| {
            let [seeker, host] = pairs[index];
            out.push(
                context
                    .tick
                    .saturating_add(delay.value(&mut context.scope(seeker).with(host))? as u32),
            );
            Ok(())
        })?;
        tick.edit::<AgentsMut<Booking>, _>(|mut bookings| {
            let mut bookings = bookings.column();
            for ([seeker, host], tick) in pairs.into_iter().zip(ticks) {
                for (agent, with) in [(seeker, host), (host, seeker)] {
                    bookings[agent].0 =
                        Some(Appointment { occasion, tick, with, is_seeker: agent == seeker });
                }
            }
        });
        Ok(())
    }

    /// Holds the meetings that were agreed for this tick, unless either side cancels.
    fn keep_appointments(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let occasion = self.seek.observation.id;
        let now = tick.now();
        let mut pairs = tick.edit::<AgentsMut<Booking>, _>(|mut bookings| {
            let mut bookings = bookings.column();
            let due = |(Booking(appointment), &agent): (&Booking, &AgentId)| {
                let Appointment { with, .. } = appointment
                    .filter(|own| own.tick == now && own.occasion == occasion && own.is_seeker)?;
                Some([agent, with])
            };
            let mut pairs: Vec<EncounterPair> =
                bookings.values.iter().zip(bookings.roster.by_row()).filter_map(due).collect();
            parallel::sort_distinct(&mut pairs);
            pairs.as_flattened().iter().for_each(|&agent| bookings[agent].0 = None);
            pairs
        });
        run_step(&self.keep, tick, SEEKER, 0, &mut pairs)?;
        run_step(&self.keep, tick, HOST, 1, &mut pairs)?;
        self.meet(tick, pairs)
    }

    fn meet(&self, tick: &mut Tick<'_>, mut pairs: Vec<EncounterPair>) -> Result<(), TickError> {
        run_step(&self.together, tick, SEEKER, 0, &mut pairs)?;
        let parties = pairs.into_iter().map(SmallVec::from).collect();
        self.talk.as_ref().map_or(Ok(()), |talk| talk.run(tick, parties))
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
    let Some(builder) = builder.as_ref().filter(|_| !pairs.is_empty()) else { return Ok(()) };
    let _span = builder.span();
    let context = EvalContext::new(tick, builder.domain);
    let person = |index: usize| (pairs[index][side], Some(pairs[index][1 - side]));
    let questions = builder.questions(&context, pairs.len(), person, |_, _| ())?;
    let outcomes = tick.choose(builder.observation.id, round, questions)?;
    builder.apply(tick, &outcomes, &[])?;
    let mut outcomes = outcomes.iter();
    pairs.retain(|_| outcomes.next().is_some_and(|outcome| !builder.ends(outcome)));
    Ok(())
}

impl Plugin for Encounter {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        if engine.add_component::<Booking>() {
            engine.add_observer(booking::cancel);
        }
        let system = tick_system(&self.name, &self, Self::arrange);
        engine.add_system(Phase::Encounters, system.run_if(self.schedule.is_due()));
        if self.delay.is_some() {
            engine.add_system(
                Phase::Encounters,
                tick_system(&self.name, &self, Self::keep_appointments),
            );
        }
    }
}
