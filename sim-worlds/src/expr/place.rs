//! The places that an expression can name, such as `home` or `other.here.area`, and what it can read
//! of them.

use sim_core::SlotOwner;

use super::context::ExprContext;
use crate::space::Anchor;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct PlaceRef {
    /// The person and the anchor, or `None` for `place`, which the scope supplies.
    pub(super) anchor: Option<(SlotOwner, Anchor)>,
    /// Whether the area around that place is meant.
    pub(super) is_area: bool,
}

impl PlaceRef {
    pub(super) fn needs(self) -> ExprContext {
        match self.anchor {
            None => ExprContext::PLACE,
            Some((SlotOwner::Me, _)) => ExprContext::STATE,
            Some((SlotOwner::Other, _)) => ExprContext::STATE | ExprContext::OTHER,
        }
    }

    pub(super) fn is_others(self) -> bool {
        matches!(self.anchor, Some((SlotOwner::Other, _)))
    }

    pub(super) fn is_agents_own(self) -> bool {
        matches!(self.anchor, Some((SlotOwner::Me, _)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PlaceField {
    Exists,
    /// The id, which is a gap for no place.
    Id,
    /// The id as a number, which no place is an error for.
    IdNumber,
    Kind,
    Name,
    Coordinate(u8),
    Capacity,
    HasCapacity,
    Number(u16),
    /// An attribute that is a category, whose gap is `'none'`.
    Category(u16),
    /// Whether an attribute has a value.
    Known(u16),
    Stat(u16),
    /// The distance to another place.
    Distance(PlaceRef),
}

impl PlaceField {
    /// Returns the field that says whether this one has a value, if it can have a gap.
    pub(super) fn test_for_value(self) -> Option<Self> {
        match self {
            Self::Number(index) | Self::Category(index) => Some(Self::Known(index)),
            Self::Capacity => Some(Self::HasCapacity),
            _ => None,
        }
    }
}
