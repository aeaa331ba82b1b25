//! The engine: it runs a world's mechanisms in order, tick after tick.

pub(crate) mod state;
pub(crate) mod tick;

use crate::ids::{AgentId, MindId, QuestionId};
use crate::society::SocietyView;
use std::sync::Arc;

use self::tick::{MAX_ROUNDS, Tick};
use crate::catalog::Catalog;
use crate::ids::DecisionId;
use crate::log::TickLog;
use crate::mind::{Mind, MindError, Round};
use crate::question::{Answer, Question};
use crate::society::Society;

/// A part of a world's rules. It keeps no state of its own: whatever outlasts a tick is in the
/// [`Society`], and so in a snapshot.
pub trait Mechanism: Send + Sync {
    /// Logs what it has to say about the starting state, as tick 0.
    fn open(&self, _tick: &mut Tick<'_>) -> Result<(), TickError> {
        Ok(())
    }

    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError>;
}

/// Says which mind a question is for.
pub trait MindAssignment: Send + Sync {
    /// A narrator's has no `agent`.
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
    /// The world's rules cannot be carried out, such as a division by zero.
    #[error("{0}")]
    Rule(String),
    #[error(transparent)]
    Mind(MindError),
    #[error("the mind's answer to `{question}` at tick {tick} is unusable: {problem}")]
    BadAnswer { question: String, tick: u32, problem: &'static str },
    #[error("tick {0} took more than {MAX_ROUNDS} rounds of questions")]
    TooManyRounds(u32),
}

/// The numbers that run on from tick to tick.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clock {
    pub seed: u64,
    pub tick: u32,
    pub decisions: u64,
    pub conversations: u64,
    pub episodes: u64,
    pub branch: Option<Branch>,
}

/// Another way that a run could have gone: one decision is taken a given way, and all dice from
/// that moment on are rolled anew. Those of the others who are asked in its round are among them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    pub decision: DecisionId,
    pub alternative: usize,
    /// Branches with the same one face the same dice. At zero they are the run's own.
    pub branch_seed: u64,
}

pub struct Engine {
    pub(crate) society: Society,
    pub(crate) rules: Ruleset,
    pub(crate) clock: Clock,
    /// The last tick's number of events, so that the next one's log need not grow.
    pub(crate) events: usize,
    /// What was logged while the starting state was made, until tick 0 is opened.
    pub(crate) founding: TickLog,
}

/// Stands in while the starting state is made, when nothing is asked.
struct NoMind;

impl Mind for NoMind {
    fn choose(&mut self, _: Round<'_>, _: &[Question]) -> Result<Vec<Answer>, MindError> {
        Err("nobody can be asked before the first tick".into())
    }
}

impl Engine {
    /// `found` fills an empty society. Its arrivals, transfers and memories are logged as tick 0.
    pub fn new(
        rules: Ruleset,
        seed: u64,
        found: impl FnOnce(&mut Tick<'_>) -> Result<(), TickError>,
    ) -> Result<Self, TickError> {
        let (mut society, mut clock) =
            (Society::new(rules.catalog.clone()), Clock { seed, ..Clock::default() });
        let (mind, log) = (&mut NoMind, TickLog::default());
        let mut tick = Tick::new(&mut society, &mut clock, mind, None, log);
        found(&mut tick)?;
        let founding = TickLog { events: Vec::new(), ..tick.log };
        Ok(Self { society, rules, clock, events: 0, founding })
    }

    /// The same society, with other dice from now on.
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

    /// The last tick that has run.
    pub fn tick(&self) -> u32 {
        self.clock.tick
    }

    /// Takes this branch when its decision comes up. No snapshot keeps it.
    pub fn branch(&mut self, branch: Branch) {
        self.clock.branch = Some(branch);
    }

    /// The log of tick 0, the starting state.
    pub fn open(&mut self, mind: &mut dyn Mind) -> Result<TickLog, TickError> {
        self.each_mechanism(mind, |mechanism, tick| mechanism.open(tick))
    }

    /// Runs the next tick. After an error the society is part-way through it, and of no more use.
    pub fn step(&mut self, mind: &mut dyn Mind) -> Result<TickLog, TickError> {
        self.clock.tick += 1;
        self.founding = TickLog::default();
        self.each_mechanism(mind, |mechanism, tick| mechanism.run(tick))
    }

    fn each_mechanism(
        &mut self,
        mind: &mut dyn Mind,
        run: impl Fn(&dyn Mechanism, &mut Tick<'_>) -> Result<(), TickError>,
    ) -> Result<TickLog, TickError> {
        let events = Vec::with_capacity(self.events + self.events / 8);
        let log = TickLog { tick: self.clock.tick, events, ..std::mem::take(&mut self.founding) };
        let mind_assignment = self.rules.mind_assignment.as_deref();
        let mut tick = Tick::new(&mut self.society, &mut self.clock, mind, mind_assignment, log);
        for mechanism in self.rules.mechanisms.iter() {
            run(mechanism.as_ref(), &mut tick)?;
        }
        self.events = tick.log.events.len();
        Ok(tick.log)
    }
}
