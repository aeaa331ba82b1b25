//! How agents answer: prompts, calibration, the minds, the student and its budget.
//!
//! [`RulesMind`] uses a world's own weights. [`ModelMind`] asks a language model: always, or within
//! a budget with a student answering the rest. [`probe`] tests what moves a model's answers.

mod budget;
mod calibration;
mod features;
mod fingerprint;
mod inquirer;
mod lessons;
mod model_mind;
mod oracle;
mod probe;
mod prompt;
mod rating;
mod rehearsal;
mod rules;
mod score_cache;
mod sitting;
mod speech;
mod split;
mod story;
mod student;
mod students;
mod subject;
mod tape;
mod teaching;
mod tutor;
mod witness;

pub use budget::Budget;
pub use fingerprint::{PromptDifference, prompt_differences};
pub use inquirer::InquiryPrompter;
pub use model_mind::{FrozenMind, MindSnapshot, ModelMind, ModelMindSettings};
pub use probe::{PASSING_SHIFT, ProbeFinding, probe, shifts};
pub use prompt::steering;
pub use rehearsal::PilotRun;
pub use rules::RulesMind;
pub use split::MindRouter;
pub use students::Students;
pub use tape::RecordedAnswers;
pub use teaching::{TeachingCall, TeachingWorld};
pub use witness::{PromptRecorder, RecordedPrompts, score_requests};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Model(#[from] sim_llm::Error),
    #[error("the mind asked for something other than what the `calls` table records")]
    NotRecorded,
    #[error(
        "the question `{0}` never came up in a rehearsal of this world, so there are no cases to \
         calibrate it on; set `mind.calibrate = false`, or make it more common"
    )]
    NoCases(String),
    #[error(
        "`{question}` reached only {found} agents in a rehearsal, and the probe needs {needed}"
    )]
    TooFewAgents { question: String, found: usize, needed: usize },
    #[error(
        "the prompts of `{question}` have {found} cues, memories and attribute values, and the \
         student's limit is {limit}"
    )]
    TooManyFeatures { question: String, found: usize, limit: usize },
}
