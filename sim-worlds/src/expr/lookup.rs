//! Looks up the values of variables, for a batch of agents.

use sim_core::{Memory, MemoryKindId, SlotOwner, Tie};

use super::field::FieldReading;
use super::lanes::Lanes;
use super::scope::Scope;
use super::variable::{TieField, Variable, code_or_none};

/// A belief that is less certain than this is not passed on.
const MIN_CERTAINTY_TO_TELL: f32 = 0.1;

impl<'a, const N: usize> Scope<'a, N> {
    /// Writes a variable's value in each of the `lanes`.
    pub(super) fn read(&mut self, variable: &Variable, lanes: Lanes, out: &mut [f64; N]) {
        #[inline(always)]
        fn each<const N: usize>(lanes: Lanes, out: &mut [f64; N], value: impl Fn(usize) -> f64) {
            match lanes == Lanes::up_to(N) {
                true => (0..N).for_each(|lane| out[lane] = value(lane)),
                false => lanes.iter().for_each(|lane| out[lane] = value(lane)),
            }
        }
        let society = *self.society;
        match *variable {
            Variable::Tick => out.fill(self.tick.into()),
            Variable::Turn => out.fill(self.turn.into()),
            Variable::Heard => {
                each(lanes, out, |lane| code_or_none(self.heard[lane].map(usize::from)))
            }
            Variable::Amount => *out = self.amounts,
            Variable::Oneself => {
                each(lanes, out, |lane| (self.other_in(lane) == Some(self.agents[lane])).into())
            }
            Variable::Local(_, index) => out.fill(self.local[usize::from(index)]),
            Variable::Population => out.fill(society.living().len() as f64),
            Variable::Founders => out.fill(society.roster.founders() as f64),
            Variable::Stock(id) => out.fill(society.stocks()[id.index()]),
            Variable::Attribute(who, id) => {
                let people = self.people(who);
                let attribute = society.attribute_reader(id);
                each(lanes, out, |lane| attribute(people[lane]));
                if self.notes_gaps {
                    self.gaps |= lanes.filter(|lane| out[lane].is_nan());
                }
            }
            Variable::Known(who, id) => {
                let people = self.people(who);
                each(lanes, out, |lane| {
                    society.persona(people[lane]).attribute(id.index()).is_some().into()
                });
            }
            Variable::Stat(who, id) | Variable::Note(who, id) => {
                let people = self.people(who);
                let stat = society.stat_reader(id);
                each(lanes, out, |lane| stat(people[lane]));
            }
            Variable::Pick(who, id) => {
                let people = self.people(who);
                each(lanes, out, |lane| code_or_none(society.pick(people[lane], id)));
            }
            Variable::Place(place, field) => self.read_place(place, field, lanes, out),
            Variable::Tie(who, field) => {
                let tick = self.tick;
                let value = |tie: &Tie| match field {
                    TieField::Exists => 1.0,
                    TieField::Kind => code_or_none(Some(tie.kind.index())),
                    TieField::Affection => tie.affection.into(),
                    TieField::Respect => tie.respect.into(),
                    TieField::Idle => (tick - tie.touched).into(),
                };
                if who == SlotOwner::Me {
                    let (tied, ties) = self.ties(lanes);
                    out.fill(0.0);
                    each(tied, out, |lane| value(&ties[lane]));
                } else {
                    each(lanes, out, |lane| {
                        society.network.tie(self.others[lane], self.agents[lane]).map_or(0.0, value)
                    });
                }
            }
            Variable::Field(..) | Variable::Remembers(_) | Variable::Knows(_) if N == 1 => {
                self.read_slowly(variable, lanes, out)
            }
            Variable::Field(..) | Variable::Remembers(_) | Variable::Knows(_) => {
                self.read_once(variable, lanes, out)
            }
        }
    }

    /// Reads a slow variable, in only those lanes that have not read it before.
    #[inline(never)]
    fn read_once(&mut self, variable: &Variable, lanes: Lanes, out: &mut [f64; N]) {
        let Some(index) = self.variables.iter().position(|(known, ..)| known == variable) else {
            self.read_slowly(variable, lanes, out);
            return self.variables.push((*variable, lanes, *out));
        };
        let (_, known, values) = &self.variables[index];
        let known = *known;
        *out = *values;
        if !(lanes - known).is_empty() {
            self.read_slowly(variable, lanes - known, out);
            self.variables[index] = (*variable, known | lanes, *out);
        }
    }

    /// Reads a slow variable, and leaves the other lanes of `out` as they are.
    fn read_slowly(&self, variable: &Variable, lanes: Lanes, out: &mut [f64; N]) {
        match *variable {
            Variable::Field(who, field) => {
                let (agents, others) = match who {
                    SlotOwner::Me => (&self.agents, &self.others),
                    SlotOwner::Other => (&self.others, &self.agents),
                };
                let Self { society, tick, .. } = *self;
                field.read(FieldReading { society, tick, index: 0, agents, others, lanes, out });
            }
            Variable::Remembers(kind) => lanes.iter().for_each(|lane| {
                out[lane] =
                    self.society.memories(self.agents[lane]).has(kind, self.other_in(lane)).into();
            }),
            Variable::Knows(kind) => lanes.iter().for_each(|lane| {
                out[lane] = self.tellable_memory(lane, SlotOwner::Me, kind).is_some().into();
            }),
            _ => unreachable!("no other variable is slow"),
        }
    }

    /// Returns the teller's strongest memory of a kind that is neither about the listener nor from
    /// them, and is no gossip about someone who has gone.
    pub(super) fn tellable_memory(
        &self,
        lane: usize,
        teller: SlotOwner,
        kind: MemoryKindId,
    ) -> Option<&'a Memory> {
        let [teller, listener] = self.pair(lane, teller);
        let catalog = self.society.catalog;
        let told_as = catalog.memories[kind.index()].told_as;
        let is_gossip = told_as.is_some_and(|told_as| catalog.memories[told_as.index()].is_gossip);
        let is_tellable = |memory: &&Memory| {
            memory.certainty() >= MIN_CERTAINTY_TO_TELL
                && ![memory.about, memory.source()].contains(&Some(listener))
                && !memory.about.is_some_and(|about| is_gossip && self.society.is_gone(about))
        };
        let strength = |memory: &Memory| memory.strength(catalog, self.tick);
        let tellable = self.society.memories(teller).of_kind(kind).filter(is_tellable);
        tellable.max_by(|a, b| strength(a).total_cmp(&strength(b)))
    }
}
