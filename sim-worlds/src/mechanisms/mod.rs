//! The mechanisms that change a society in each tick. Each one compiles its own block of the file.
//!
//! To add a mechanism:
//!
//! 1. Describe its keys in a type in `config/`, and add a field for the block to `WorldConfig`.
//! 2. Add a module here, with a type that has a `compile` function and implements
//!    [`Plugin`](sim_core::Plugin). `gathering.rs` is a short example.
//! 3. Add it to `world/plugins.rs`.
//! 4. If expressions can use names that it defines, give it a `declare` function, and call that in
//!    `world/initial_state.rs`.
//!
//! Whatever outlasts a tick goes in components and resources that the plugin adds, each of which is
//! a section of the snapshot. `ledger/` shows those, with its own names, verbs and columns. A
//! mechanism takes its random draws from an `RngDomain` of its own, so that adding it changes no
//! other block's draws.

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
pub(crate) mod places;
mod reception;
pub(crate) mod reflection;
mod repertoire;
mod seating;
pub(crate) mod stats;
pub(crate) mod stocks;
pub(crate) mod story;
pub(crate) mod work;
