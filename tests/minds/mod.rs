//! These tests cover how questions get answered: the model, the student and groups with their own
//! minds.

mod groups;
pub(crate) mod model_and_hybrid;
mod reading;
mod state;
mod tuned;
