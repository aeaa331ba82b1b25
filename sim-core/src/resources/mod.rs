//! The state that belongs to the society as a whole.
//!
//! `network.rs` has the ties between agents. [`Registry`](registry::Registry) holds all the rest,
//! including the board of `feed_posts.rs`.

pub(crate) mod archive;
pub(crate) mod feed_posts;
pub(crate) mod households;
pub(crate) mod network;
pub(crate) mod registry;
