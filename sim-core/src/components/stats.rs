//! An agent's stats, and the options that it last picked.

use bevy_ecs::component::Component;
use smallvec::SmallVec;

/// One value for each of the catalog's stats. A few lie in the table itself, which saves a read.
#[derive(Component)]
pub(crate) struct Stats(pub(crate) SmallVec<[f64; 4]>);

/// For each kind of question, the option that the agent holds to, if any.
#[derive(Component)]
pub(crate) struct Picks(pub(crate) Vec<Option<u8>>);
