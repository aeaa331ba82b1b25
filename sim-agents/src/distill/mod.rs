//! Distillation: a small student model learns to answer as the language model does.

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
