//! The places of a world that has them. A plugin adds this resource, and has all the rules.

use std::borrow::Cow;
use std::ops::Index;

use bevy_ecs::resource::Resource;

use crate::catalog::places::PlaceCatalog;
use crate::ids::PlaceId;
use crate::rng::AgentKey;
use crate::sections::Saved;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    /// The index of the place's kind among the catalog's names.
    pub kind: u32,
    /// The index of its own name there or, if it has none, that of its kind.
    pub name: u32,
    /// The number of earlier places of the same kind.
    pub ordinal: u32,
    /// The larger place that it is part of, such as a district.
    pub area: Option<PlaceId>,
    pub position: [f64; 2],
    /// The most people that it has room for now.
    pub capacity: Option<u32>,
}

impl Place {
    /// Returns the key of the place's random draws, which places of other kinds do not change.
    pub fn key(&self) -> AgentKey {
        AgentKey(u64::from(self.kind) << 32 | u64::from(self.ordinal))
    }
}

/// Every place, in order of id. Places are added during a run, but never removed or moved.
#[derive(Resource, Default)]
pub struct Places {
    pub list: Vec<Place>,
    /// A column for each of the catalog's attributes. A gap is NaN.
    pub attributes: Vec<Vec<f64>>,
    /// A column for each of the catalog's stats.
    pub stats: Vec<Vec<f64>>,
}

impl Places {
    pub fn ids(&self) -> impl ExactSizeIterator<Item = PlaceId> + Clone + use<> {
        (0..self.list.len()).map(PlaceId::from)
    }

    /// Returns a place's name for a table or a message. One without a name has its kind and its id.
    pub fn name<'a>(&self, catalog: &'a PlaceCatalog, id: PlaceId) -> Cow<'a, str> {
        let Place { kind, name, .. } = self[id];
        let text = &catalog.names[name as usize];
        if name == kind { format!("{text} {}", id.0).into() } else { text.into() }
    }
}

impl Index<PlaceId> for Places {
    type Output = Place;

    #[inline]
    fn index(&self, id: PlaceId) -> &Place {
        &self.list[id.index()]
    }
}

/// A place's fields, in their order.
type StoredPlace = (u32, u32, u32, Option<u32>, [f64; 2], Option<u32>);

impl Saved for Places {
    const SECTION: &str = "places";
    /// The places, their attributes and their stats.
    type Stored = (Vec<StoredPlace>, Vec<Vec<f64>>, Vec<Vec<f64>>);

    fn store(&self) -> Self::Stored {
        let stored = |&Place { kind, name, ordinal, area, position, capacity }: &Place| {
            (kind, name, ordinal, area.map(|area| area.0), position, capacity)
        };
        (self.list.iter().map(stored).collect(), self.attributes.clone(), self.stats.clone())
    }

    fn load((list, attributes, stats): Self::Stored) -> Self {
        let live = |(kind, name, ordinal, area, position, capacity): StoredPlace| Place {
            kind,
            name,
            ordinal,
            area: area.map(PlaceId),
            position,
            capacity,
        };
        Self { list: list.into_iter().map(live).collect(), attributes, stats }
    }
}
