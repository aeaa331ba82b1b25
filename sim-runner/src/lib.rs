//! One run of a world: starting, resuming, replaying and forking it, and trying it beforehand.
//!
//! A [`Job`] is a world with a seed. It steps a [`Simulation`] and writes the rows to a run's folder.
//! [`History`] steps through a stored run again.

mod check;
mod error;
#[warn(missing_docs)]
mod external;
mod fork;
mod history;
mod job;
mod mind_setup;
mod models;
mod plan;
mod play;
mod replay;
mod resume;
mod roster;
mod run;
mod simulation;
mod stored_minds;
mod stored_run;
mod summary;
mod tally;
mod threads;
mod watcher;

pub use self::check::{Checked, ShownPrompt};
pub use self::error::Error;
pub use self::external::{Ended, Mind, Question, Reward, Situation, register};
pub use self::fork::Fork;
pub use self::history::{History, MindUse, RepeatedTick};
pub use self::job::Job;
pub use self::mind_setup::{in_pilot_run, mind_settings, run_pilot};
pub use self::models::{
    Models, check_trust, earlier_models, load_model, record, recorded_models, steering,
    warn_of_foreign_vectors,
};
pub use self::plan::Forecast;
pub use self::replay::{Replay, replay};
pub use self::resume::Resume;
pub use self::roster::{Roster, departures, find, stay};
pub use self::simulation::{Simulation, incompatibility};
pub use self::stored_minds::{read_students, stored_students};
pub use self::stored_run::{check_tick, open, text};
pub use self::summary::{Dialogue, MetricSummary, QuestionSummary, Summary, Turn};
pub use self::tally::keep_latest;
pub use self::threads::{cores, pool};
pub use self::watcher::{Stage, Watcher};
