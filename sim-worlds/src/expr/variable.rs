//! The variables that an expression can read.

use sim_core::{AttributeId, MemoryKindId, QuestionId, SlotOwner, StatId, StockId};

use super::context::ExprContext;
use super::field::Field;
use super::place::{PlaceField, PlaceRef};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Variable {
    Tick,
    Turn,
    Heard,
    Amount,
    /// Whether the other is the agent itself.
    Oneself,
    /// The value at this index of a scope's `local`. The context tells apart the values of different
    /// mechanisms.
    Local(ExprContext, u16),
    Population,
    Founders,
    Stock(StockId),
    Attribute(SlotOwner, AttributeId),
    /// Whether an attribute has a value, and is no gap.
    Known(SlotOwner, AttributeId),
    Stat(SlotOwner, StatId),
    /// The option that an agent last picked in a choice.
    Pick(SlotOwner, QuestionId),
    /// A hidden stat that a mechanism keeps, and no effect can change.
    Note(SlotOwner, StatId),
    /// A name that a plugin defines, about this person and perhaps their relation to the other one.
    Field(SlotOwner, Field),
    Place(PlaceRef, PlaceField),
    /// A property of the tie that this person holds to the other one.
    Tie(SlotOwner, TieField),
    /// Whether the agent has a memory of this kind. If there is an other, it must be about them.
    Remembers(MemoryKindId),
    /// Whether the agent has a memory of this kind that it can tell the other.
    Knows(MemoryKindId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TieField {
    Exists,
    Kind,
    Affection,
    Respect,
    Idle,
}

/// Encodes an optional index as a category, in which `'none'` is 0 and the names count from 1.
#[inline]
pub(crate) fn code_or_none(index: Option<usize>) -> f64 {
    index.map_or(0.0, |index| f64::from(index as u32 + 1))
}

impl Variable {
    fn places(self) -> impl Iterator<Item = PlaceRef> {
        let places = match self {
            Self::Place(from, PlaceField::Distance(to)) => [Some(from), Some(to)],
            Self::Place(place, _) => [Some(place), None],
            _ => [None; 2],
        };
        places.into_iter().flatten()
    }

    /// Returns whether the variable reads `place`.
    pub(super) fn is_about_given_place(self) -> bool {
        self.places().any(|place| place.anchor.is_none())
    }

    /// Returns whether the value depends on who the agent is, and not only on the other or the world.
    pub(super) fn is_about_agent(self) -> bool {
        match self {
            Self::Field(who, field) => field.is_about(who, SlotOwner::Me),
            Self::Attribute(who, _)
            | Self::Known(who, _)
            | Self::Stat(who, _)
            | Self::Pick(who, _)
            | Self::Note(who, _) => who == SlotOwner::Me,
            Self::Place(..) => self.places().any(PlaceRef::is_agents_own),
            Self::Oneself | Self::Tie(..) | Self::Remembers(_) | Self::Knows(_) => true,
            Self::Tick
            | Self::Turn
            | Self::Heard
            | Self::Amount
            | Self::Local(..)
            | Self::Population
            | Self::Founders
            | Self::Stock(_) => false,
        }
    }
}
