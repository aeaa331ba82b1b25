//! What exists in a world, and how a tick runs.
//!
//! A [`Mechanism`] puts [`Question`]s to a [`Mind`], and turns the [`Answer`]s into [`Change`]s to
//! the [`Society`]. The [`Engine`] runs the mechanisms in order and returns a [`TickLog`]. This
//! crate does no I/O and knows no wall clock, language model or file format.
//!
//! Start with `question.rs` and `mind.rs`, and then read [`Tick::choose`] in `engine/tick.rs`. A
//! world's fixed definitions are in `catalog/`. Its state is in `components/` (each agent's) and
//! `resources/` (shared), and `society/` reads and changes that state. `filling.rs` fills the
//! slots of sentences.

mod catalog;
mod components;
mod engine;
mod filling;
mod ids;
mod log;
mod mind;
mod question;
mod resources;
mod rng;
mod society;

pub use self::catalog::number::{NumberValues, ShownNumber, SlotFormat};
pub use self::catalog::template::{SlotField, SlotOwner, Template, TemplatePiece, sentence_ends};
pub use self::catalog::traits::{HiddenTraits, TraitOrigin};
pub use self::catalog::{
    Attribute, AttributeKind, Catalog, Cue, CueEffect, Employer, Expectation, Factor,
    HistoryWindow, MemoryKind, OptionKind, QuestionKind, SpeechForm, Stat, Voice,
};
pub use self::components::family::Family;
pub use self::components::life::{Appointment, Job, Life};
pub use self::components::memory::{Memories, Memory, MemoryDetail, Recalled};
pub use self::components::money::{Debt, Money};
pub use self::components::persona::{Persona, Personas};
pub use self::engine::state::{AgentState, EngineState};
pub use self::engine::tick::{Outcome, Tick};
pub use self::engine::{Branch, Clock, Engine, Mechanism, MindAssignment, Ruleset, TickError};
pub use self::filling::SlotFiller;
pub use self::ids::{
    AccountId, AgentId, AttributeId, CallId, ConversationId, CueId, DecisionId, EmployerId,
    EpisodeId, EventKindId, MemoryKindId, MetricId, MindId, NumberId, QuestionId, RewardId, RoleId,
    StatId, StockId, TieKindId,
};
pub use self::log::{
    Audit, Call, CallPurpose, CallResult, CallSubject, Cause, Decision, DecisionRound, EngineEvent,
    Event, Exchange, FormedMemory, Metric, Party, Reward, TickLog, Transfer, Utterance,
};
pub use self::mind::{Mind, MindError, Round};
pub use self::question::{
    Answer, Inquiry, Line, LineRequest, OptionSet, PerOption, Question, RecordedLines, Seat,
    Situation, Source, SpokenTurn, Words, normalised,
};
pub use self::resources::archive::{Archive, DepartedAgent};
pub use self::resources::feed_posts::{Board, BoardMember, Impression, Post};
pub use self::resources::households::{Household, HouseholdMember};
pub use self::resources::network::{Network, Tie};
pub use self::resources::registry::{Registry, Treatment};
pub use self::rng::{AgentKey, RngDomain, RngKey, RngStream, weighted_index};
pub use self::society::change::{Change, Edit, Feeling, LifeAction};
pub use self::society::recall::RecallQuery;
pub use self::society::{Society, SocietyView};
