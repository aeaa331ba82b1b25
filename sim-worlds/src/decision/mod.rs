//! Builds the questions that agents are asked: their cues, memories, options and shortlists.

pub(crate) mod cues;
pub(crate) mod expectations;
pub(crate) mod fit;
pub(crate) mod implicit_cues;
pub(crate) mod interview_profile;
pub(crate) mod memory_kinds;
pub(crate) mod minds;
pub(crate) mod number_slots;
pub(crate) mod observation;
pub(crate) mod place_shortlist;
pub(crate) mod question;
pub(crate) mod relevance;
mod round;
pub(crate) mod shortlist;
pub(crate) mod speech;
