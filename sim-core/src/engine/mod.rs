//! The engine, which runs a world's systems in order, tick after tick.
//!
//! Start with [`Engine::step`]. `builder.rs` has all that a plugin can add, `tick.rs` all that a
//! system can do, and `state.rs` saves and restores the engine's state.

pub(crate) mod builder;
pub(crate) mod state;
pub(crate) mod tick;

use std::sync::Arc;

use bevy_ecs::prelude::*;
use scoped_tls_hkt::scoped_thread_local;
use tracing::trace_span;

use self::builder::{EngineBuilder, Plugin};
use self::tick::{MAX_ROUNDS, Tick, TickProgress};
use crate::catalog::Catalog;
use crate::ids::{AgentId, MindId, QuestionId};
use crate::log::{DecisionRound, TickLog};
use crate::mind::{Mind, MindError, Round};
use crate::question::{Answer, Question};
use crate::resources::clock::{Branch, Clock};
use crate::sections::{SectionError, Sections};
use crate::society::membership::archive_departed;
use crate::society::{Revision, SocietyView};

// A resource must own what it holds, and these are only borrowed for a tick.
scoped_thread_local!(static mut MIND: for<'a> &'a mut (dyn Mind + 'a));
scoped_thread_local!(static mut TAKE_ROUNDS: for<'a> &'a mut RoundTaker<'a>);

/// A function that is shown a tick's rounds so far after each system, and may take them out of the log.
pub type RoundTaker<'a> = dyn FnMut(&mut Vec<DecisionRound>, &SocietyView<'_>) + 'a;

/// Says which mind a question is for.
pub trait MindAssignment: Send + Sync {
    /// Returns the mind that answers this kind of question for an agent. A narrator has no `agent`.
    fn mind(
        &self,
        society: &SocietyView<'_>,
        tick: u32,
        kind: QuestionId,
        agent: Option<AgentId>,
    ) -> Result<MindId, TickError>;
}

/// A world's rules, which stay the same from tick to tick.
#[derive(Clone)]
pub struct Ruleset {
    pub catalog: Arc<Catalog>,
    pub plugins: Vec<Arc<dyn Plugin>>,
    /// Only a world with groups assigns its questions to different minds.
    pub mind_assignment: Option<Arc<dyn MindAssignment>>,
}

#[derive(Debug, thiserror::Error)]
pub enum TickError {
    /// The world's rules cannot be carried out, as with a division by zero.
    #[error("{0}")]
    Rule(String),
    #[error(transparent)]
    Mind(MindError),
    #[error("the mind's answer to `{question}` at tick {tick} is unusable: {problem}")]
    BadAnswer { question: String, tick: u32, problem: &'static str },
    #[error("tick {0} took more than {MAX_ROUNDS} rounds of questions")]
    TooManyRounds(u32),
}

/// A copy of an engine's whole state between two ticks.
#[derive(Clone, Debug, PartialEq)]
pub struct EngineState(Sections);

/// A society, with the systems that advance it.
pub struct Engine {
    world: World,
    opening: Schedule,
    every_tick: Schedule,
    /// The last tick's numbers of events and of visits, from which the next tick's log is allocated.
    last_counts: [usize; 2],
}

/// Makes a system that has the whole [`Tick`], and so may ask questions and change anything. `name`
/// is the block of the world that a profile shows it as.
pub fn tick_system<P: Send + Sync + 'static>(
    name: impl Into<String>,
    plugin: &Arc<P>,
    run: fn(&P, &mut Tick<'_>) -> Result<(), TickError>,
) -> impl FnMut(&mut World) + Send + Sync + 'static {
    let name = name.into();
    let plugin = plugin.clone();
    move |world| {
        let _span = trace_span!("system", name).entered();
        MIND.with(|mind| Tick::run(world, mind, |tick| run(&plugin, tick)));
        let mut rounds = std::mem::take(&mut world.resource_mut::<TickLog>().decisions);
        if !rounds.is_empty() {
            TAKE_ROUNDS.with(|take| take(&mut rounds, &SocietyView::of(world)));
        }
        world.resource_mut::<TickLog>().decisions = rounds;
    }
}

/// A placeholder mind for while the starting state is made, when nothing may be asked.
struct NoMind;

impl Mind for NoMind {
    fn choose(&mut self, _: Round<'_>, _: &[Question]) -> Result<Vec<Answer>, MindError> {
        Err("nobody can be asked before the first tick".into())
    }
}

impl Engine {
    fn without_agents(rules: Ruleset) -> Self {
        let mut builder = EngineBuilder::new(&rules.catalog);
        builder.add_resource(TickProgress::new(rules.mind_assignment));
        rules.plugins.into_iter().for_each(|plugin| plugin.build(&mut builder));
        let (world, [opening, every_tick]) = builder.finish();
        Self { world, opening, every_tick, last_counts: [0; 2] }
    }

    /// Makes an engine whose empty society `populate` fills. The arrivals, transfers and memories
    /// that it makes are logged as tick 0.
    pub fn new(
        rules: Ruleset,
        seed: u64,
        populate: impl FnOnce(&mut Tick<'_>) -> Result<(), TickError>,
    ) -> Result<Self, TickError> {
        let _span = trace_span!("start").entered();
        let mut engine = Self::without_agents(rules).with_seed(seed);
        Tick::run(&mut engine.world, &mut NoMind, populate);
        engine.world.resource_mut::<TickProgress>().finish()?;
        engine.world.resource_mut::<TickLog>().events = Vec::new();
        Ok(engine)
    }

    /// Makes an engine from the snapshot's sections that its plugins know, and takes those out. The
    /// ids in them must mean the same under these `rules`, which
    /// [`Catalog::incompatibility`](crate::Catalog::incompatibility) checks.
    pub fn load(rules: Ruleset, sections: &mut Sections) -> Result<Self, SectionError> {
        let mut engine = Self::without_agents(rules);
        state::restore(&mut engine.world, sections).map(|()| engine)
    }

    /// Adds the engine's sections to a snapshot.
    pub fn save(&self, sections: &mut Sections) {
        state::save(&self.world, sections);
    }

    /// Copies the engine's state.
    pub fn state(&self) -> EngineState {
        let mut sections = Sections::default();
        self.save(&mut sections);
        EngineState(sections)
    }

    /// Makes an engine that goes on from `state`, under `rules` that it fits.
    pub fn restore(rules: Ruleset, EngineState(mut sections): EngineState) -> Self {
        Self::load(rules, &mut sections).expect("this program wrote the sections itself")
    }

    /// Returns the same engine with another seed for its later random draws.
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.world.resource_mut::<Clock>().seed = seed;
        self
    }

    pub fn society(&self) -> SocietyView<'_> {
        SocietyView::of(&self.world)
    }

    pub fn clock(&self) -> Clock {
        *self.world.resource()
    }

    /// Returns the last tick that has run.
    pub fn tick(&self) -> u32 {
        self.clock().tick
    }

    /// Makes the engine take this branch when its decision comes up. No snapshot keeps a branch.
    pub fn branch(&mut self, branch: Branch) {
        self.world.resource_mut::<Clock>().branch = Some(branch);
    }

    /// Measures the starting state, and returns the log of tick 0.
    pub fn open(&mut self, mind: &mut dyn Mind) -> Result<TickLog, TickError> {
        let _span = trace_span!("start").entered();
        run_schedule(&mut self.opening, &mut self.world, mind, &mut |_, _| ())
    }

    /// Runs the next tick. After an error the society is part-way through it, and of no more use.
    pub fn step(&mut self, mind: &mut dyn Mind) -> Result<TickLog, TickError> {
        self.step_with(mind, &mut |_, _| ())
    }

    /// Runs the next tick, and offers its rounds to `take_rounds` as they end. They are most of a
    /// log's memory.
    pub fn step_with(
        &mut self,
        mind: &mut dyn Mind,
        take_rounds: &mut RoundTaker<'_>,
    ) -> Result<TickLog, TickError> {
        let _span = trace_span!("tick").entered();
        let tick = self.tick() + 1;
        self.world.resource_mut::<Clock>().tick = tick;
        self.world.resource_mut::<Revision>().count_tick_or_metric();
        archive_departed(&mut self.world);
        let [events, visits] = self.last_counts.map(|count| count + count / 8);
        let events = Vec::with_capacity(events);
        let visits = Vec::with_capacity(visits);
        *self.world.resource_mut() = TickLog { tick, events, visits, ..TickLog::default() };
        let log = run_schedule(&mut self.every_tick, &mut self.world, mind, take_rounds)?;
        self.last_counts = [log.events.len(), log.visits.len()];
        Ok(log)
    }
}

fn run_schedule(
    schedule: &mut Schedule,
    world: &mut World,
    mind: &mut dyn Mind,
    take_rounds: &mut RoundTaker<'_>,
) -> Result<TickLog, TickError> {
    MIND.set(mind, || TAKE_ROUNDS.set(take_rounds, || schedule.run(world)));
    world.resource_mut::<TickProgress>().finish()?;
    Ok(std::mem::take(&mut *world.resource_mut()))
}
