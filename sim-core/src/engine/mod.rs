//! The engine, which runs a world's mechanisms in order, tick after tick.
//!
//! Start with [`Engine::step`]. `tick.rs` has all that a mechanism can do, and `state.rs` copies
//! and restores the engine's state.

pub(crate) mod state;
pub(crate) mod tick;

use std::sync::Arc;

use self::tick::{MAX_ROUNDS, Tick};
use crate::catalog::Catalog;
use crate::ids::{AgentId, DecisionId, MindId, QuestionId};
use crate::log::TickLog;
use crate::mind::{Mind, MindError, Round};
use crate::question::{Answer, Question};
use crate::resources::archive::Archive;
use crate::society::{Society, SocietyView};

/// A part of a world's rules. It keeps no state of its own: whatever outlasts a tick is in the
/// [`Society`], and so in a snapshot.
pub trait Mechanism: Send + Sync {
    /// Logs anything that the mechanism records about the starting state, as tick 0.
    fn open(&self, _tick: &mut Tick<'_>) -> Result<(), TickError> {
        Ok(())
    }

    /// Carries out the mechanism's part of one tick.
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError>;
}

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
    /// The mechanisms, in the order that they run.
    pub mechanisms: Arc<[Arc<dyn Mechanism>]>,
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

/// The seed, and the counters that carry over from tick to tick.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clock {
    pub seed: u64,
    pub tick: u32,
    pub decisions: u64,
    pub conversations: u64,
    pub episodes: u64,
    pub branch: Option<Branch>,
}

/// A counterfactual: one decision is forced, and all random draws from that moment on are made
/// anew. That includes the draws of the other agents who are asked in the same round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    pub decision: DecisionId,
    pub alternative: usize,
    /// The seed of the new draws. Branches with the same seed get the same draws, and zero gives
    /// the run's own.
    pub branch_seed: u64,
}

/// A society, with the rules and the clock that advance it.
pub struct Engine {
    pub(crate) society: Society,
    pub(crate) rules: Ruleset,
    pub(crate) clock: Clock,
    /// The last tick's number of events, from which the next tick's log is allocated.
    pub(crate) last_event_count: usize,
    /// What was logged while the starting state was made, until tick 0 is opened.
    pub(crate) initial_log: TickLog,
}

/// A placeholder mind for while the starting state is made, when nothing may be asked.
struct NoMind;

impl Mind for NoMind {
    fn choose(&mut self, _: Round<'_>, _: &[Question]) -> Result<Vec<Answer>, MindError> {
        Err("nobody can be asked before the first tick".into())
    }
}

impl Engine {
    /// Makes an engine whose empty society `populate` fills. The arrivals, transfers and memories
    /// that it makes are logged as tick 0.
    pub fn new(
        rules: Ruleset,
        seed: u64,
        populate: impl FnOnce(&mut Tick<'_>) -> Result<(), TickError>,
    ) -> Result<Self, TickError> {
        let mut society = Society::new(rules.catalog.clone(), Archive::default());
        let mut clock = Clock { seed, ..Clock::default() };
        let mind = &mut NoMind;
        let log = TickLog::default();
        let mut tick = Tick::new(&mut society, &mut clock, mind, None, log);
        populate(&mut tick)?;
        tick.check_money()?;
        let initial_log = TickLog { events: Vec::new(), ..tick.log };
        Ok(Self { society, rules, clock, last_event_count: 0, initial_log })
    }

    /// Returns the same engine with another seed for its later random draws.
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.clock.seed = seed;
        self
    }

    pub fn society(&self) -> &Society {
        &self.society
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// Returns the last tick that has run.
    pub fn tick(&self) -> u32 {
        self.clock.tick
    }

    /// Makes the engine take this branch when its decision comes up. No snapshot keeps a branch.
    pub fn branch(&mut self, branch: Branch) {
        self.clock.branch = Some(branch);
    }

    /// Opens each mechanism, and returns the log of tick 0, which is the starting state.
    pub fn open(&mut self, mind: &mut dyn Mind) -> Result<TickLog, TickError> {
        self.run_mechanisms(mind, |mechanism, tick| mechanism.open(tick))
    }

    /// Runs the next tick. After an error the society is part-way through it, and of no more use.
    pub fn step(&mut self, mind: &mut dyn Mind) -> Result<TickLog, TickError> {
        self.clock.tick += 1;
        self.society.archive_departed();
        self.initial_log = TickLog::default();
        self.run_mechanisms(mind, |mechanism, tick| mechanism.run(tick))
    }

    fn run_mechanisms(
        &mut self,
        mind: &mut dyn Mind,
        run: impl Fn(&dyn Mechanism, &mut Tick<'_>) -> Result<(), TickError>,
    ) -> Result<TickLog, TickError> {
        let events = Vec::with_capacity(self.last_event_count + self.last_event_count / 8);
        let log =
            TickLog { tick: self.clock.tick, events, ..std::mem::take(&mut self.initial_log) };
        let mind_assignment = self.rules.mind_assignment.as_deref();
        let mut tick = Tick::new(&mut self.society, &mut self.clock, mind, mind_assignment, log);
        for mechanism in self.rules.mechanisms.iter() {
            run(mechanism.as_ref(), &mut tick)?;
            tick.check_money()?;
        }
        self.last_event_count = tick.log.events.len();
        Ok(tick.log)
    }
}
