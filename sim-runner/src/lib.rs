//! One run of a world: starting, resuming, replaying and forking it, and trying it beforehand.
//!
//! A [`Job`] is a world with a seed. It steps a [`Simulation`] and writes the rows to a run's folder.
//! [`History`] steps through a stored run again.

mod check;
mod error;
mod fork;
mod minds;
mod past_run;
mod plan;
mod play;
mod replay;
mod resume;
mod run;
mod run_spec;
mod simulation;
mod summary;
mod threads;
mod watcher;

pub use self::check::{Checked, ShownPrompt};
pub use self::error::Error;
pub use self::fork::Fork;
pub use self::minds::external_api::{Ended, Mind, Question, Reward, Situation, register};
pub use self::minds::models::{
    Models, check_trust, earlier_models, load_model, record, recorded_models, steering,
    warn_of_foreign_vectors,
};
pub use self::minds::setup::{in_pilot_run, mind_settings, run_pilot};
pub use self::minds::stored::{read_students, stored_students};
pub use self::past_run::history::{History, MindUse, RepeatedTick};
pub use self::past_run::open::{check_tick, open, text};
pub use self::past_run::roster::{Roster, departures, find, stay};
pub use self::plan::Forecast;
pub use self::replay::{Replay, replay};
pub use self::resume::Resume;
pub use self::run_spec::Job;
pub use self::simulation::{Simulation, incompatibility};
pub use self::summary::counters::keep_latest;
pub use self::summary::run_summary::{Dialogue, MetricSummary, QuestionSummary, Summary, Turn};
pub use self::threads::{cores, pool};
pub use self::watcher::{Stage, Watcher};
