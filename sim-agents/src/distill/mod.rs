//! Distillation: a small student model learns to answer as the language model does.
//!
//! Start with `active_learner.rs`, which decides what the tokens are spent on. `trainer.rs` makes
//! the calls that teach a question, and `decision_batch.rs` those that answer a round.
//!
//! - `pilot_run.rs` supplies the `pilot_case.rs` cases that `panel.rs` and `lessons.rs` pick from.
//! - `question_model.rs` holds one question's `student.rs` and its inputs: `features.rs`,
//!   `number_features.rs`, and the `reading.rs` of the texts that `passages.rs` finds.
//! - `student_set.rs`, `fingerprint.rs` and `shared_training.rs` let several runs use the same
//!   students.

pub(crate) mod active_learner;
pub(crate) mod allowance;
pub(crate) mod decision_batch;
pub(crate) mod default_budget;
pub(crate) mod features;
pub(crate) mod fingerprint;
pub(crate) mod lessons;
pub(crate) mod number_features;
pub(crate) mod panel;
pub(crate) mod passages;
pub(crate) mod pilot_case;
pub(crate) mod pilot_run;
pub(crate) mod question_model;
pub(crate) mod reading;
pub(crate) mod shared_training;
pub(crate) mod student;
pub(crate) mod student_set;
pub(crate) mod trainer;
