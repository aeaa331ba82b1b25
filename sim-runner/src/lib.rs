//! Runs a world: starting, resuming, replaying and forking a run, and checking or planning it
//! beforehand. Each of these commands has a module of its own.
//!
//! A [`RunSpec`] is a world with a seed. It steps a [`Simulation`] and writes the rows to a run's
//! folder. [`History`] steps through a stored run again.

mod check;
mod error;
mod fork;
mod machine;
mod memory_guard;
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

pub use self::check::{CheckReport, ShownPrompt};
pub use self::error::Error;
pub use self::fork::Fork;
pub use self::machine::{FreeMemory, resident_bytes};
pub use self::minds::external_api::{
    ExternalMind, ExternalQuestion, ExternalReward, ExternalSituation, TickEnded,
};
pub use self::minds::external_driver::register_external_mind;
pub use self::minds::models::{
    Models, check_server_trust, continue_usage, earlier_models, load_model, model_record,
    recorded_models, server_record, warn_of_foreign_vectors, world_steering,
};
pub use self::minds::setup::{mind_settings, pilot_run_error, run_pilot};
pub use self::minds::stored::{read_students, stored_students};
pub use self::past_run::agent_names::{AgentNames, departure_ticks, ticks_present};
pub use self::past_run::history::{History, MindUse, RepeatedTick};
pub use self::past_run::open::{check_tick, leg_world, open_run};
pub use self::plan::{Forecast, ServerTokens};
pub use self::play::PlayStreams;
pub use self::replay::{ReplayReport, replay};
pub use self::resume::Resume;
pub use self::run_spec::RunSpec;
pub use self::simulation::{Simulation, world_incompatibility};
pub use self::summary::counters::keep_latest_dialogues;
pub use self::summary::run_summary::{
    Dialogue, DialogueTurn, MetricSummary, QuestionSummary, RunSummary,
};
pub use self::threads::{core_count, thread_pool};
pub use self::watcher::{Stage, Watcher};
