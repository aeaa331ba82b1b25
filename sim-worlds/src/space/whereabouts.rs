//! The places that an agent has: where it is now, and its anchors, such as a home and a workplace.

use bevy_ecs::prelude::*;
use sim_core::{AgentComponent, PlaceId, Saved};

/// One of the places that an agent can have, as an index into the catalog's anchors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Anchor(pub(crate) u8);

impl Anchor {
    /// Where the agent is now.
    pub(crate) const HERE: Self = Self(0);
    /// The first anchor that the world declares, which is where agents start.
    pub(crate) const HOME: Self = Self(1);
    /// The most anchors, with `HERE`.
    pub(crate) const CAPACITY: usize = 8;

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

/// A kind of group whose members share a place, and that changes during a run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sharers {
    Household,
    Employer,
}

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Whereabouts {
    /// The id of each anchor's place, plus one. Zero is no place.
    places: [u32; Anchor::CAPACITY],
    /// The household and the employer that the agent had when it was last given its places.
    groups: [Option<u32>; 2],
}

impl Whereabouts {
    #[inline]
    pub(crate) fn get(&self, anchor: Anchor) -> Option<PlaceId> {
        self.places[anchor.index()].checked_sub(1).map(PlaceId)
    }

    pub(super) fn set(&mut self, anchor: Anchor, place: Option<PlaceId>) {
        self.places[anchor.index()] = place.map_or(0, |place| place.0 + 1);
    }

    /// Returns whether a place is one of the agent's anchors.
    pub(super) fn belongs_at(&self, place: PlaceId) -> bool {
        self.places[1..].contains(&(place.0 + 1))
    }

    pub(crate) fn group(&self, sharers: Sharers) -> Option<u32> {
        self.groups[sharers as usize]
    }

    pub(crate) fn set_group(&mut self, sharers: Sharers, group: Option<u32>) {
        self.groups[sharers as usize] = group;
    }
}

impl AgentComponent for Whereabouts {}

impl Saved for Whereabouts {
    const SECTION: &str = "whereabouts";
    /// The fields, in their order.
    type Stored = ([u32; 8], [Option<u32>; 2]);

    fn store(&self) -> Self::Stored {
        (self.places, self.groups)
    }

    fn load((places, groups): Self::Stored) -> Self {
        Self { places, groups }
    }
}
