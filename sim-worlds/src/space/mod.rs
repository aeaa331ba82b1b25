//! Where places and people are, and how people move. Expressions and mechanisms both use this.
//!
//! Start with `whereabouts.rs`, which has an agent's places, and then `movement.rs`, which changes
//! them. `map.rs` answers questions of distance and of who is near, from `tree.rs` and `routes.rs`.

mod map;
mod movement;
mod occupancy;
mod routes;
mod tree;
mod whereabouts;

pub(crate) use self::map::{Circles, Map, MapIndex, PlaceFinder};
pub(crate) use self::movement::{AnchorRule, Destination, MoveRules, Movement, PlaceStatEdit};
pub(crate) use self::occupancy::Occupancy;
pub(crate) use self::routes::{MAX_ROUTE_PLACES, Routes};
pub(crate) use self::tree::{EARTH_RADIUS, straight_distance};
pub(crate) use self::whereabouts::{Anchor, Sharers, Whereabouts};
