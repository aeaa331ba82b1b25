//! These tests cover credit assignment and the data that is exported for training.

mod export;
mod from_the_log;
