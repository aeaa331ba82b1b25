//! The mechanisms that change a society in each tick. Each one compiles its own block of the file.
//! `world/tick_order.rs` lists them in the order that they run.

pub(crate) mod arrivals;
pub(crate) mod choice;
pub(crate) mod claim;
pub(crate) mod conversation;
#[warn(missing_docs)]
pub(crate) mod custom;
pub(crate) mod encounter;
pub(crate) mod events;
pub(crate) mod feed;
pub(crate) mod game;
pub(crate) mod gathering;
pub(crate) mod intervention;
pub(crate) mod ledger;
pub(crate) mod life;
pub(crate) mod reflection;
mod seating;
pub(crate) mod stats;
pub(crate) mod stocks;
pub(crate) mod story;
pub(crate) mod work;
