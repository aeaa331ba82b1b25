//! The state that belongs to the society as a whole.
//!
//! `network.rs` has the ties between agents. [`Registry`](registry::Registry) holds all the rest,
//! including the posts of `board.rs`.

pub(crate) mod board;
pub(crate) mod network;
pub(crate) mod registry;
