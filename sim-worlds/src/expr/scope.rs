//! The agents, tick and other values that an expression is evaluated against.

use sim_core::{
    AgentId, Draws, PlaceId, Places, RngDomain, RngKey, SlotOwner, SocietyView, TickError, Tie,
    TieKindId,
};
use smallvec::SmallVec;

use super::lanes::{BATCH, Lanes};
use super::variable::Variable;

/// An error in evaluating an expression during a run. Its message names the line, the tick and any
/// agent.
#[derive(Debug)]
pub(crate) struct EvalError(pub(super) Box<str>);

impl From<EvalError> for TickError {
    fn from(error: EvalError) -> Self {
        Self::Rule(error.0.into())
    }
}

/// The scope of a full batch of agents.
pub(crate) type BatchScope<'a> = Scope<'a, BATCH>;

/// The values that an expression can read: up to `N` agents, any other person for each of them, and
/// the society around them. Each part of an expression is evaluated for all the agents before the
/// next part is, so the cost of interpreting it is shared.
pub(crate) struct Scope<'a, const N: usize = 1> {
    pub(crate) society: &'a SocietyView<'a>,
    pub(crate) tick: u32,
    /// The lanes that have an agent.
    pub(crate) lanes: Lanes,
    pub(crate) agents: [AgentId; N],
    /// Each lane's other person or, unless the scope `has_others`, its agent again.
    pub(super) others: [AgentId; N],
    has_others: bool,
    /// Each lane's `place`, where the expression's context has one.
    pub(crate) places: [PlaceId; N],
    /// Whether the lanes have only places, and no agents.
    is_about_places: bool,
    pub(crate) turn: u32,
    /// The index, among all the world's moves, of the previous move in each conversation.
    pub(crate) heard: [Option<u16>; N],
    pub(crate) amounts: [f64; N],
    /// The values that the mechanism supplies, such as a post's likes.
    pub(crate) local: &'a [f64],
    /// The person whom the agent picked, for the effects on a bystander.
    pub(crate) picked: Option<AgentId>,
    /// The tie that each agent holds to its other. It is not looked up until it is needed.
    ties: [Tie; N],
    looked_up: Lanes,
    tied: Lanes,
    rng_key: RngKey,
    /// The random draws, which start at a lane's first draw, since most expressions make none.
    draws: SmallVec<[Draws; 1]>,
    draws_index: [u8; N],
    drawing: Lanes,
    /// The problems so far, each with its lanes. Evaluation continues past a problem, which is
    /// faster than a check at every step.
    pub(super) problems: Vec<(Lanes, &'static str)>,
    /// The lanes that have read a gap, while the scope `notes_gaps`.
    pub(super) gaps: Lanes,
    /// Those of the `gaps` that are in the agent's own place or in `place`, and not in the other's.
    pub(super) own_gaps: Lanes,
    pub(super) notes_gaps: bool,
    /// Whether the evaluation has read a metric that has not been measured yet, which counts as 0.
    pub(super) has_read_unmeasured: bool,
    /// The cues that have been evaluated: each one's address, the lanes that it was evaluated for,
    /// and those in which it holds.
    pub(super) cues: Vec<(usize, Lanes, Lanes)>,
    /// The values of the slow variables that have been read, with the lanes that have them.
    pub(super) variables: Vec<(Variable, Lanes, [f64; N])>,
}

impl<'a, const N: usize> Scope<'a, N> {
    /// Makes a scope with no agents yet.
    #[inline]
    pub(crate) fn empty(society: &'a SocietyView<'a>, tick: u32, rng_key: RngKey) -> Self {
        Self {
            society,
            tick,
            lanes: Lanes::NONE,
            agents: [AgentId(0); N],
            others: [AgentId(0); N],
            has_others: false,
            places: [PlaceId(0); N],
            is_about_places: false,
            turn: 0,
            heard: [None; N],
            amounts: [0.0; N],
            local: &[],
            picked: None,
            ties: [Tie { kind: TieKindId(0), affection: 0.0, respect: 0.0, touched: 0 }; N],
            looked_up: Lanes::NONE,
            tied: Lanes::NONE,
            rng_key,
            draws: SmallVec::new(),
            draws_index: [0; N],
            drawing: Lanes::NONE,
            problems: Vec::new(),
            gaps: Lanes::NONE,
            own_gaps: Lanes::NONE,
            notes_gaps: false,
            has_read_unmeasured: false,
            cues: Vec::new(),
            variables: Vec::new(),
        }
    }

    /// Puts the next `N` people into the lanes, or as many as there are, in place of those before.
    /// Either all of them have an other, or none does. Returns whether there were any.
    #[inline]
    pub(crate) fn load(
        &mut self,
        people: &mut impl Iterator<Item = (AgentId, Option<AgentId>)>,
    ) -> bool {
        let mut count = 0;
        for (lane, (agent, other)) in (0..N).zip(people) {
            self.agents[lane] = agent;
            self.others[lane] = other.unwrap_or(agent);
            self.has_others = other.is_some();
            count = lane + 1;
        }
        self.lanes = Lanes::up_to(count);
        self.looked_up = Lanes::NONE;
        self.tied = Lanes::NONE;
        self.drawing = Lanes::NONE;
        self.draws.clear();
        self.problems.clear();
        self.cues.clear();
        self.variables.clear();
        count > 0
    }

    /// Puts up to `N` places into the lanes, with no agents.
    pub(crate) fn load_places(&mut self, places: &[PlaceId]) {
        self.load(&mut places.iter().map(|_| (AgentId(0), None)));
        self.places[..places.len()].copy_from_slice(places);
        self.is_about_places = true;
    }

    #[inline]
    pub(super) fn agent_in(&self, lane: usize) -> Option<AgentId> {
        (!self.is_about_places).then_some(self.agents[lane])
    }

    /// Makes the later random draws start anew, from another key.
    pub(crate) fn draw_from(&mut self, rng_key: RngKey) {
        self.rng_key = rng_key;
        self.drawing = Lanes::NONE;
        self.draws.clear();
    }

    /// Makes the later random draws independent of those of any scope with the same key.
    pub(crate) fn draw_apart(&mut self, label: &str) {
        self.draw_from(self.rng_key.within(label));
    }

    /// Returns an empty scope in the same society and tick.
    pub(crate) fn inner<const M: usize>(&self) -> Scope<'a, M> {
        Scope::empty(self.society, self.tick, self.rng_key)
    }

    /// Returns a scope for one lane alone, in which nothing has been drawn yet.
    pub(crate) fn lane(&self, lane: usize) -> Scope<'a> {
        let mut scope = self.inner();
        scope.load(&mut [(self.agents[lane], self.other_in(lane))].into_iter());
        Scope {
            turn: self.turn,
            heard: [self.heard[lane]],
            amounts: [self.amounts[lane]],
            places: [self.places[lane]],
            local: self.local,
            picked: self.picked,
            ..scope
        }
    }

    #[inline]
    pub(crate) fn other_in(&self, lane: usize) -> Option<AgentId> {
        self.has_others.then_some(self.others[lane])
    }

    /// Sets the tie that a lane's agent holds to its other, for a caller that has it already or is
    /// about to change it.
    #[inline]
    pub(crate) fn set_tie(&mut self, lane: usize, tie: Option<Tie>) {
        self.looked_up |= Lanes::only(lane);
        self.tied = self.tied - Lanes::only(lane);
        if let Some(tie) = tie {
            self.ties[lane] = tie;
            self.tied |= Lanes::only(lane);
        }
        self.cues.clear();
    }

    /// Returns those of the `lanes` whose agent holds a tie to its other, and every lane's tie.
    pub(super) fn ties(&mut self, lanes: Lanes) -> (Lanes, &[Tie; N]) {
        for lane in (lanes - self.looked_up).iter() {
            if let Some(tie) = self.society.network.tie(self.agents[lane], self.others[lane]) {
                self.ties[lane] = *tie;
                self.tied |= Lanes::only(lane);
            }
        }
        self.looked_up |= lanes;
        (self.tied & lanes, &self.ties)
    }

    /// Returns an error about the expression at `place`, which names a lane's agent and the tick.
    #[cold]
    pub(crate) fn error_in(&self, lane: usize, place: &str, problem: &str) -> EvalError {
        let agent = self.agents[lane];
        let subject = match self.society.places().filter(|_| self.is_about_places) {
            Some((places, catalog)) => {
                format!("the place `{}`", places.name(catalog, self.places[lane]))
            }
            None => format!("agent {} ({})", agent.0, self.society.persona(agent).name),
        };
        EvalError(format!("{place}: {problem}, for {subject} at tick {}", self.tick).into())
    }

    /// Returns an error about the expression at `place`, which names only the tick.
    pub(crate) fn global_error(&self, place: &str, problem: &str) -> EvalError {
        EvalError(format!("{place}: {problem}, at tick {}", self.tick).into())
    }

    /// Records a problem in these lanes.
    #[inline]
    pub(super) fn fail(&mut self, lanes: Lanes, problem: &'static str) {
        if !lanes.is_empty() {
            self.problems.push((lanes, problem));
        }
    }

    /// Returns the lowest lane that has had a problem, with its first one.
    #[inline]
    pub(super) fn problem(&self) -> Option<(usize, &'static str)> {
        let lowest = self
            .problems
            .iter()
            .filter_map(|&(lanes, problem)| Some((lanes.iter().next()?, problem)));
        lowest.min_by_key(|&(lane, _)| lane)
    }

    /// Returns each lane's agent or each lane's other. Loading has checked that there is an other
    /// wherever one is named.
    #[inline]
    pub(crate) fn people(&self, who: SlotOwner) -> &[AgentId; N] {
        if who == SlotOwner::Me { &self.agents } else { &self.others }
    }

    /// Returns the two people of a lane, with `who` first.
    #[inline]
    pub(super) fn pair(&self, lane: usize, who: SlotOwner) -> [AgentId; 2] {
        let [me, other] = [self.agents[lane], self.others[lane]];
        if who == SlotOwner::Me { [me, other] } else { [other, me] }
    }

    /// Passes each of the `lanes` to `draw`, with the random draws of its agent and any other.
    #[inline]
    pub(super) fn draw(&mut self, lanes: Lanes, mut draw: impl FnMut(usize, &mut Draws)) {
        self.start_draws(lanes - self.drawing);
        lanes
            .iter()
            .for_each(|lane| draw(lane, &mut self.draws[usize::from(self.draws_index[lane])]));
    }

    fn start_draws(&mut self, lanes: Lanes) {
        self.drawing |= lanes;
        for (lane, index) in lanes.iter().zip(self.draws.len()..) {
            self.draws_index[lane] = index as u8;
        }
        self.draws.reserve(lanes.len());
        let places = self.is_about_places.then(|| self.society.resource::<Places>());
        let key = |lane: usize| {
            if let Some(places) = places {
                return self.rng_key.agent(places[self.places[lane]].key());
            }
            let rng_key = self.rng_key.agent(self.society.key(self.agents[lane]));
            if self.has_others {
                rng_key.other(self.society.key(self.others[lane]))
            } else {
                rng_key
            }
        };
        Draws::for_each(lanes.iter().map(key), |draws| self.draws.push(draws));
    }
}

impl<'a> Scope<'a> {
    /// Makes the scope of one agent.
    #[inline]
    pub(crate) fn new(
        society: &'a SocietyView<'a>,
        tick: u32,
        rng_key: RngKey,
        me: AgentId,
    ) -> Self {
        Self {
            lanes: Lanes::FIRST,
            agents: [me],
            others: [me],
            ..Self::empty(society, tick, rng_key)
        }
    }

    /// Makes the scope of one agent outside a tick, where no expression makes a random draw.
    pub(crate) fn without_draws(society: &'a SocietyView<'a>, tick: u32, me: AgentId) -> Self {
        Self::new(society, tick, RngKey::new(0, RngDomain::new("inquiry"), tick), me)
    }

    /// Sets the other person.
    #[inline]
    pub(crate) fn with(mut self, other: AgentId) -> Self {
        self.others = [other];
        self.has_others = true;
        self
    }

    /// Sets `place`, if there is one.
    pub(crate) fn at(mut self, place: Option<PlaceId>) -> Self {
        self.places = [place.unwrap_or_default()];
        self
    }

    #[inline]
    pub(crate) fn me(&self) -> AgentId {
        self.agents[0]
    }

    /// Returns an error about the expression at `place`, which names the agent and the tick.
    pub(crate) fn error_at(&self, place: &str, problem: &str) -> EvalError {
        self.error_in(0, place, problem)
    }
}
