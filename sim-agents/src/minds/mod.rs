//! The minds that answer questions, and those that route, record or repeat their answers.
//!
//! `rules.rs` is the simplest mind. `model.rs` is the one that uses a language model, with
//! `speech.rs` for words and `rating.rs` for a judge's ratings.

pub(crate) mod corrected;
pub(crate) mod model;
pub(crate) mod prompt_recorder;
pub(crate) mod rating;
pub(crate) mod recorded_answers;
pub(crate) mod recorded_ideas;
mod referee;
pub(crate) mod router;
pub(crate) mod rules;
pub(crate) mod speech;
