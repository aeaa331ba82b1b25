//! An agent's stats, and the options that it last picked.

use bevy_ecs::component::Component;
use smallvec::SmallVec;

/// An agent's value for each of the catalog's stats. Up to four are stored inline, which saves a
/// memory read.
#[derive(Component)]
pub(crate) struct Stats(pub(crate) SmallVec<[f64; 4]>);

/// For each kind of question, the option that the agent picked and still holds, if any.
#[derive(Component)]
pub(crate) struct Picks(pub(crate) Vec<Option<u8>>);
