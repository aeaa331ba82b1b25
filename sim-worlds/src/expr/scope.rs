//! The agent, tick and other values that an expression is evaluated against.

use std::borrow::Cow;

use sim_core::{AgentId, RngKey, RngStream, SlotOwner, SocietyView, TickError, Tie};

/// An error in evaluating an expression during a run. Its message names the line, the tick and any
/// agent.
#[derive(Debug)]
pub(crate) struct EvalError(pub(super) Box<str>);

impl From<EvalError> for TickError {
    fn from(error: EvalError) -> Self {
        Self::Rule(error.0.into())
    }
}

/// The values that an expression can read: an agent, any other person, and the society around them.
pub(crate) struct Scope<'a> {
    pub(crate) society: &'a SocietyView<'a>,
    pub(crate) tick: u32,
    pub(crate) me: AgentId,
    pub(crate) other: Option<AgentId>,
    /// The tie that `me` holds to `other`. It is not read from memory until it is needed.
    pub(crate) tie: Option<Cow<'a, Tie>>,
    pub(crate) turn: u32,
    /// The index, among all the world's moves, of the previous move in the conversation.
    pub(crate) heard: Option<usize>,
    pub(crate) amount: f64,
    /// The values that the mechanism supplies, such as a post's likes.
    pub(crate) local: &'a [f64],
    /// The person whom the agent picked, for the effects on a bystander.
    pub(crate) picked: Option<AgentId>,
    rng_key: RngKey,
    /// The random stream, which is created at the first draw, since most expressions make none.
    stream: Option<Box<RngStream>>,
    /// The first problem in the evaluation. Evaluation continues past it, which is faster than a
    /// check at every step.
    pub(super) problem: Option<&'static str>,
    pub(super) has_read_gap: bool,
    /// Whether the evaluation has read a metric that has not been measured yet, which counts as 0.
    pub(super) has_read_unmeasured: bool,
}

impl<'a> Scope<'a> {
    #[inline]
    pub(crate) fn new(
        society: &'a SocietyView<'a>,
        tick: u32,
        rng_key: RngKey,
        me: AgentId,
    ) -> Self {
        Self {
            society,
            tick,
            me,
            other: None,
            tie: None,
            turn: 0,
            heard: None,
            amount: 0.0,
            local: &[],
            picked: None,
            rng_key,
            stream: None,
            problem: None,
            has_read_gap: false,
            has_read_unmeasured: false,
        }
    }

    /// Sets the other person, and looks up the agent's tie to them.
    #[inline]
    pub(crate) fn with(self, other: AgentId) -> Self {
        let tie = self.society.network.tie(self.me, other);
        self.with_tie(other, tie)
    }

    /// Sets the other person, for a caller that already has the tie.
    #[inline]
    pub(crate) fn with_tie(self, other: AgentId, tie: Option<&'a Tie>) -> Self {
        Self { other: Some(other), tie: tie.map(Cow::Borrowed), ..self }
    }

    /// Returns an error about the expression at `place`, which names the agent and the tick.
    #[cold]
    pub(crate) fn error_at(&self, place: &str, problem: &str) -> EvalError {
        let id = self.me.0;
        let name = &self.society.persona(self.me).name;
        let tick = self.tick;
        EvalError(format!("{place}: {problem}, for agent {id} ({name}) at tick {tick}").into())
    }

    /// Returns the agent or the other. Loading has checked that there is an other wherever one is
    /// named.
    #[inline]
    pub(super) fn who(&self, who: SlotOwner) -> AgentId {
        self.other.filter(|_| who == SlotOwner::Other).unwrap_or(self.me)
    }

    /// Returns the random stream of this agent and any other person.
    pub(super) fn stream(&mut self) -> &mut RngStream {
        self.stream.get_or_insert_with(|| {
            let rng_key = self.rng_key.agent(self.society.key(self.me));
            Box::new(
                self.other.map_or(rng_key, |other| rng_key.other(self.society.key(other))).stream(),
            )
        })
    }
}
