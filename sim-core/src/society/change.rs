//! How people and their ties change during a run. Changes are worked out in parallel, from the state
//! before any of them, and have the effect of being applied in order.

use std::any::Any;

use super::action::{Action, ActionList, ChangePosition};
use crate::components::memory::Memory;
use crate::components::ties::Tie;
use crate::ids::{AgentId, AttributeId, DecisionId, MemoryKindId, StatId, StockId};
use crate::log::Event;

/// An operation on a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Add(f64),
    Set(f64),
}

impl Edit {
    #[inline]
    pub fn applied_to(self, value: f64) -> f64 {
        match self {
            Self::Add(amount) => value + amount,
            Self::Set(new) => new,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feeling {
    Affection,
    Respect,
}

/// One change to the society, as a mechanism asks for it.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Attribute {
        agent: AgentId,
        attribute: AttributeId,
        edit: Edit,
    },
    Stat {
        agent: AgentId,
        stat: StatId,
        edit: Edit,
    },
    Stock {
        stock: StockId,
        edit: Edit,
    },
    /// Moves up to `amount` from a stock to a stat, as far as the bounds of both allow.
    Take {
        agent: AgentId,
        stat: StatId,
        stock: StockId,
        amount: f64,
    },
    /// Changes a feeling, and forms the tie if there is none.
    Feel {
        agent: AgentId,
        other: AgentId,
        feeling: Feeling,
        edit: Edit,
        cause: Option<DecisionId>,
    },
    /// Sets a tie, with no event and no regard to the limit on ties.
    Tie {
        agent: AgentId,
        other: AgentId,
        tie: Tie,
    },
    EndTie {
        agent: AgentId,
        other: AgentId,
        cause: Option<DecisionId>,
    },
    Remember {
        agent: AgentId,
        memory: Memory,
    },
    /// Forms or strengthens a belief. A memory of certainty `c` removes the share `c` of the
    /// agent's remaining doubt about the same belief.
    Persuade {
        agent: AgentId,
        memory: Memory,
    },
    /// Drops the memories of a kind, or only the one about `about` if that is given.
    Forget {
        agent: AgentId,
        kind: MemoryKindId,
        about: Option<AgentId>,
    },
    /// Changes nothing but the log.
    Event(Event),
}

/// An edit to one of an agent's stats or attributes. Most changes are these, so they are small.
#[derive(Clone, Copy)]
pub(super) struct NumberEdit {
    pub(super) agent: AgentId,
    pub(super) index: u16,
    is_addition: bool,
    operand: f64,
}

impl NumberEdit {
    #[inline]
    fn new(agent: AgentId, index: u16, edit: Edit) -> Self {
        let (Edit::Add(operand) | Edit::Set(operand)) = edit;
        Self { agent, index, is_addition: matches!(edit, Edit::Add(_)), operand }
    }

    #[inline]
    pub(super) fn applied_to(self, value: f64) -> f64 {
        if self.is_addition { value + self.operand } else { self.operand }
    }
}

/// A list of changes, in order. They are sorted as they come by the state that they touch, since
/// changes to different state cannot affect each other.
#[derive(Default)]
pub struct Changes {
    pub(super) events: Vec<Event>,
    pub(super) stats: Vec<NumberEdit>,
    pub(super) attributes: Vec<NumberEdit>,
    /// The changes to stocks, each with the number of edits to stats that come before it.
    pub(super) stocks: Vec<(usize, Change)>,
    /// The changes to ties and memories, each with the agent who holds those.
    pub(super) owned: Vec<(AgentId, ChangePosition, Change)>,
    pub(super) actions: Vec<Box<dyn ActionList>>,
    positions: u32,
}

impl Changes {
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// Returns whether the list changes nothing but the log.
    pub(crate) fn only_log(&self) -> bool {
        self.positions == 0
            && self.stats.is_empty()
            && self.attributes.is_empty()
            && self.stocks.is_empty()
    }

    /// Makes room for this many more events and edits to stats.
    pub fn reserve(&mut self, events: usize, stats: usize) {
        self.events.reserve(events);
        self.stats.reserve(stats);
    }

    #[inline(always)]
    pub fn push(&mut self, change: Change) {
        match change {
            Change::Event(event) => self.log(event),
            Change::Stat { agent, stat, edit } => self.edit_stat(agent, stat, edit),
            Change::Attribute { agent, attribute, edit } => {
                self.attributes.push(NumberEdit::new(agent, attribute.0, edit));
            }
            Change::Stock { .. } | Change::Take { .. } => {
                self.stocks.push((self.stats.len(), change))
            }
            Change::Feel { agent, .. }
            | Change::Tie { agent, .. }
            | Change::EndTie { agent, .. }
            | Change::Remember { agent, .. }
            | Change::Persuade { agent, .. }
            | Change::Forget { agent, .. } => {
                let position = self.next_position();
                self.owned.push((agent, position, change));
            }
        }
    }

    /// Adds an event. This and the next are the commonest changes, and are faster without a [`Change`].
    #[inline(always)]
    pub fn log(&mut self, event: Event) {
        self.events.push(event);
    }

    #[inline(always)]
    pub fn edit_stat(&mut self, agent: AgentId, stat: StatId, edit: Edit) {
        self.stats.push(NumberEdit::new(agent, stat.0, edit));
    }

    /// Adds several events, faster than one at a time.
    #[inline]
    pub fn log_all(&mut self, events: impl Iterator<Item = Event>) {
        self.events.extend(events);
    }

    /// Adds an edit to one stat for each of several agents, faster than one at a time.
    #[inline]
    pub fn edit_stat_of_all(&mut self, stat: StatId, edits: impl Iterator<Item = (AgentId, Edit)>) {
        self.stats.extend(edits.map(|(agent, edit)| NumberEdit::new(agent, stat.0, edit)));
    }

    /// Adds one of a plugin's actions.
    pub fn act<A: Action>(&mut self, action: A) {
        let entry = (self.next_position(), action);
        let mut lists = self.actions.iter_mut().map(|list| &mut **list as &mut dyn Any);
        match lists.find_map(<dyn Any>::downcast_mut::<Vec<(ChangePosition, A)>>) {
            Some(list) => list.push(entry),
            None => self.actions.push(Box::new(vec![entry])),
        }
    }

    /// Returns the event that was added last.
    pub fn last_event_mut(&mut self) -> Option<&mut Event> {
        self.events.last_mut()
    }

    #[inline]
    fn next_position(&mut self) -> ChangePosition {
        self.positions += 1;
        ChangePosition { events_before: self.events.len() as u32, order: self.positions }
    }
}

impl Extend<Change> for Changes {
    #[inline]
    fn extend<I: IntoIterator<Item = Change>>(&mut self, changes: I) {
        changes.into_iter().for_each(|change| self.push(change));
    }
}

impl FromIterator<Change> for Changes {
    fn from_iter<I: IntoIterator<Item = Change>>(changes: I) -> Self {
        let mut list = Self::default();
        list.extend(changes);
        list
    }
}
