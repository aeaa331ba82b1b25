//! The names behind the numbers that describe a world's places.

use std::sync::Arc;

use super::{Attribute, Stat};

/// What a world with places defines about them.
#[derive(Clone, Debug, Default)]
pub struct PlaceCatalog {
    /// The word "none", the names of the kinds of place, and then the names of single places.
    pub names: Arc<[String]>,
    /// The number of kinds. A kind's number is its index in `names`, so they count from 1.
    pub kinds: usize,
    /// The names of the places that an agent can have, such as "home". The first is "here", which
    /// is where the agent is now.
    pub anchors: Vec<String>,
    pub attributes: Vec<Attribute>,
    pub stats: Vec<Stat>,
    /// Whether a position is a longitude and a latitude, and not a point on a plane.
    pub is_geographic: bool,
}

impl PlaceCatalog {
    /// Returns the names of the kinds, in order from kind 1.
    pub fn kind_names(&self) -> &[String] {
        self.names.get(1..=self.kinds).unwrap_or_default()
    }
}
