//! What exists in a world, and how a tick runs.
//!
//! A [`Mechanism`] puts [`Question`]s to a [`Mind`], and turns the [`Answer`]s into [`Change`]s to
//! the [`Society`]. The [`Engine`] runs the mechanisms in order and returns a [`TickLog`]. This
//! crate does no I/O and knows no wall clock, language model or file format.

mod agent;
mod board;
mod catalog;
mod change;
mod departure;
mod dice;
mod engine;
mod family;
mod ids;
mod ledger;
mod life;
mod log;
mod memory;
mod mind;
mod network;
mod question;
mod recall;
mod snapshot;
mod society;
mod template;
mod tick;

pub use agent::{Persona, Personas};
pub use board::{Board, BoardMember, Impression, Post};
pub use catalog::{
    Attribute, AttributeKind, Catalog, Cue, CueEffect, Employer, Expectation, Factor, MemoryKind,
    OptionKind, QuestionKind, SpeechForm, Stat, Voice,
};
pub use change::{Change, Edit, Feeling, LifeAction};
pub use dice::{AgentKey, RngDomain, RngKey, RngStream, weighted_index};
pub use engine::{Branch, Engine, Mechanism, TickError};
pub use family::Family;
pub use ids::{
    AccountId, AgentId, AttributeId, CallId, ConversationId, CueId, DecisionId, EmployerId,
    EpisodeId, EventKindId, MemoryKindId, MetricId, MindId, QuestionId, RewardId, RoleId, StatId,
    StockId, TieKindId,
};
pub use ledger::{Debt, Money, Party, Transfer};
pub use life::{Appointment, Job, Life};
pub use log::{
    Audit, Call, CallPurpose, CallResult, CallSubject, Cause, Decision, DecisionRound, EngineEvent,
    Event, Exchange, FormedMemory, Metric, Reward, TickLog, Utterance,
};
pub use memory::{Memories, Memory, MemoryDetail};
pub use mind::{Mind, MindAssignment, MindError, Round};
pub use network::{Network, Tie};
pub use question::{
    Answer, Inquiry, Line, LineRequest, OptionSet, PerOption, Question, Seat, Situation, Source,
    SpokenTurn, Words,
};
pub use recall::{RecallQuery, Recalled};
pub use snapshot::Snapshot;
pub use society::{Registry, Society, SocietyView, Treatment};
pub use template::{SlotField, SlotOwner, Template, TemplatePiece};
pub use tick::{Outcome, Tick};
