//! The agent, tick and other values that an expression is evaluated against.

use std::borrow::Cow;

use sim_core::{AgentId, RngKey, RngStream, SlotOwner, SocietyView, TickError, Tie};

/// An expression that went wrong in a run, worded with its line, agent and tick.
#[derive(Debug)]
pub(crate) struct EvalError(pub(super) Box<str>);

impl From<EvalError> for TickError {
    fn from(fault: EvalError) -> Self {
        Self::Rule(fault.0.into())
    }
}

/// What an expression is evaluated against.
pub(crate) struct Scope<'a> {
    pub(crate) society: &'a SocietyView<'a>,
    pub(crate) tick: u32,
    pub(crate) me: AgentId,
    pub(crate) other: Option<AgentId>,
    /// The tie that `me` holds to `other`. It is not read from memory until it is needed.
    pub(crate) tie: Option<Cow<'a, Tie>>,
    pub(crate) turn: u32,
    /// The index of the other's last move among all the world's moves.
    pub(crate) heard: Option<usize>,
    pub(crate) amount: f64,
    /// What the mechanism has at hand, such as a post's likes.
    pub(crate) local: &'a [f64],
    /// For a bystander's effects, whom the agent picked.
    pub(crate) picked: Option<AgentId>,
    rng_key: RngKey,
    /// Made at the first roll, since most expressions roll nothing.
    stream: Option<Box<RngStream>>,
    /// The first thing that went wrong. Evaluation goes on past it, which is faster than a check
    /// at every step.
    pub(super) problem: Option<&'static str>,
}

impl<'a> Scope<'a> {
    #[inline]
    pub(crate) fn new(
        society: &'a SocietyView<'a>,
        tick: u32,
        rng_key: RngKey,
        me: AgentId,
    ) -> Self {
        let (other, tie, turn, heard, amount, local, picked, stream, problem) = Default::default();
        Self {
            society,
            tick,
            me,
            other,
            tie,
            turn,
            heard,
            amount,
            local,
            picked,
            rng_key,
            stream,
            problem,
        }
    }

    #[inline]
    pub(crate) fn with(self, other: AgentId) -> Self {
        let tie = self.society.network.tie(self.me, other);
        self.with_tie(other, tie)
    }

    /// For a caller that has the tie at hand.
    #[inline]
    pub(crate) fn with_tie(self, other: AgentId, tie: Option<&'a Tie>) -> Self {
        Self { other: Some(other), tie: tie.map(Cow::Borrowed), ..self }
    }

    #[cold]
    pub(crate) fn fault(&self, place: &str, problem: &str) -> EvalError {
        let (id, name, tick) = (self.me.0, &self.society.persona(self.me).name, self.tick);
        EvalError(format!("{place}: {problem}, for agent {id} ({name}) at tick {tick}").into())
    }

    /// Loading checks that there is an other wherever one is named.
    #[inline]
    pub(super) fn who(&self, who: SlotOwner) -> AgentId {
        self.other.filter(|_| who == SlotOwner::Other).unwrap_or(self.me)
    }

    pub(super) fn stream(&mut self) -> &mut RngStream {
        self.stream.get_or_insert_with(|| {
            let rng_key = self.rng_key.agent(self.society.key(self.me));
            Box::new(
                self.other.map_or(rng_key, |other| rng_key.other(self.society.key(other))).stream(),
            )
        })
    }
}
