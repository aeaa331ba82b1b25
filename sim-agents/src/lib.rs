//! How agents answer: prompts, calibration, the minds, the student and its budget.
//!
//! [`RulesMind`] uses a world's own weights. [`ModelMind`] asks a language model: always, or within
//! a budget with a student answering the rest. [`probe`] tests what moves a model's answers.
//!
//! Start with `minds/model.rs`. From there, `distill/` picks the questions that the model answers,
//! within the tokens that `budget/` allows. `prompt/` puts them into words, `client/` calls the
//! model, and `calibration.rs` or `fit.rs` turns its scores into probabilities.

mod budget;
mod calibration;
mod client;
mod distill;
mod fit;
mod inquiry;
mod minds;
mod probe;
mod prompt;
mod settings;
mod tuned;

pub use self::budget::{Budget, BudgetGrowth};
pub use self::calibration::{Calibration, ReferenceCase};
pub use self::distill::default_budget::{action_tokens, default_budget};
pub use self::distill::passages::has_free_text;
pub use self::distill::pilot_run::PilotRun;
pub use self::distill::shared_training::{TeachingCall, TeachingWorld, default_teaching_budget};
pub use self::distill::student_set::Students;
pub use self::inquiry::InquiryPrompter;
pub use self::minds::corrected::{AuditRecord, CorrectedMind};
pub use self::minds::model::{FrozenMind, ModelMind};
pub use self::minds::prompt_recorder::{
    PromptRecorder, PromptStyle, RecordedPrompts, score_requests,
};
pub use self::minds::recorded_answers::{
    BranchingMind, FollowedMind, RecordedAnswers, RecordedMind,
};
pub use self::minds::recorded_ideas::RecordedIdeasMind;
pub use self::minds::router::MindRouter;
pub use self::minds::rules::RulesMind;
pub use self::probe::{PASSING_SHIFT, ProbeFinding, cue_shifts, probe};
pub use self::prompt::order::OptionOrder;
pub use self::prompt::spoken::spoken;
pub use self::prompt::steering::steering;
pub use self::settings::ModelMindSettings;

/// The parts of a mind's state, for the runner to convert to and from their stored types.
pub mod state {
    pub use crate::budget::token_buckets::TokenBuckets;
    pub use crate::client::LlmClientState;
    pub use crate::client::cache::{TextCache, TextHash};
    pub use crate::client::vectors::TextVectors;
    pub use crate::distill::active_learner::{ActiveLearner, QuestionUsage};
    pub use crate::distill::number_features::NumberScale;
    pub use crate::distill::question_model::StudentState;
    pub use crate::distill::reading::Readings;
    pub use crate::distill::student::Student;
    pub use crate::minds::model::MindState;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Model(#[from] sim_llm::Error),
    #[error("the mind asked for something other than what the `calls` table records")]
    NotRecorded,
    #[error("`{question}` came up only {found} times in a pilot run, and the probe needs {needed}")]
    TooFewCases { question: String, found: usize, needed: usize },
    #[error(
        "the prompts of `{question}` have {found} cues, memories and attribute values, and the \
         student's limit is {limit}"
    )]
    TooManyFeatures { question: String, found: usize, limit: usize },
}
