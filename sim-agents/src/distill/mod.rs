//! Distillation: a small student model learns to answer as the language model does.
//!
//! Start with `active_learner.rs`, which picks the questions that the model answers.
//! `decision_batch.rs` gets those answers, and `question_model.rs` trains the `student.rs` of each
//! kind of question on them. `pilot_run.rs` supplies the synthetic cases. `student_set.rs`,
//! `fingerprint.rs` and `shared_training.rs` let several runs use the same students.

pub(crate) mod active_learner;
pub(crate) mod case_selection;
pub(crate) mod decision_batch;
pub(crate) mod features;
pub(crate) mod fingerprint;
pub(crate) mod pilot_run;
pub(crate) mod question_model;
pub(crate) mod shared_training;
pub(crate) mod student;
pub(crate) mod student_set;
