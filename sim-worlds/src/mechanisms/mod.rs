//! The general blocks that a world is made of. Each compiles its part of the file, and most are a
//! [`Mechanism`](sim_core::Mechanism).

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

use crate::runtime::eval_context::{Moment, Pieces, gather, note};
