//! World files: their format, their expressions, and the mechanisms that they configure.
//!
//! [`WorldText`] is the file as written. [`World::load`] checks and compiles it, and
//! [`World::start`] returns an engine at tick 0.

mod compile;
mod config;
mod decision;
mod diagnostics;
mod engine_event;
mod expr;
pub mod input_file;
mod inquiry;
mod layers;
mod loading;
mod mechanisms;
mod metrics;
mod network;
mod normal;
mod population;
mod runtime;
mod sheet_cases;
mod space;
mod world;

pub use sim_import::Remarks;

pub use self::compile::{LifeIncrements, MAX_TICKS};
pub use self::config::{MindKind, PromptForm, schema};
pub use self::decision::fit::{FitRule, FitTerm};
pub use self::decision::implicit_cues::MAX_RATE_FACTOR;
pub use self::decision::minds::{DEFAULT_MODEL, MindSettings};
pub use self::decision::relevance::Relevance;
pub use self::diagnostics::LoadError;
pub use self::engine_event::EngineEvent;
pub use self::inquiry::{AgentCondition, InquiryItem};
pub use self::layers::built_in::BUILT_IN;
pub use self::layers::world_text::WorldText;
pub use self::loading::packed_world::PackedWorld;
pub use self::mechanisms::custom::{CustomEvent, CustomTick, Failure, register};
pub use self::mechanisms::ledger::payments::{Accounts, Debt, Wallet};
pub use self::mechanisms::life::completes_stay;
pub use self::mechanisms::life::family::{Families, Family};
pub use self::mechanisms::work::careers::{Career, EmployerId, Job};
pub use self::metrics::life_reward::LIFE_INCREMENT;
pub use self::population::MAX_AGENTS;
pub use self::population::founder_selection::WEIGHT_COLUMNS;
pub use self::runtime::treatments::{Treatment, Treatments};
pub use self::sheet_cases::treatments::split_by_parameters;
pub use self::sheet_cases::{RowCase, SheetCases};
pub use self::world::World;
