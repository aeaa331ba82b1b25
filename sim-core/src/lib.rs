//! What exists in a world, and how a tick runs.
//!
//! A [`Plugin`]'s systems put [`Question`]s to a [`Mind`], and turn the [`Answer`]s into [`Change`]s
//! to the society. The [`Engine`] runs the systems in order and returns a [`TickLog`]. This crate
//! does no I/O and knows no wall clock, language model or mechanism.
//!
//! Start with `question.rs` and `mind.rs`, and then read [`Tick::choose`] in `engine/tick.rs`. A
//! world's fixed definitions are in `catalog/`. Its state is in `components/` (each agent's) and
//! `resources/` (shared), and `society/` reads and changes that state. `filling.rs` fills the
//! slots of sentences.

mod catalog;
mod components;
mod draws;
mod engine;
mod filling;
mod ids;
mod log;
mod mind;
pub mod parallel;
mod question;
mod resources;
mod rng;
mod sections;
mod society;

pub use self::catalog::fit::FitPrior;
pub use self::catalog::number::{NumberValues, ShownNumber, SlotFormat};
pub use self::catalog::places::PlaceCatalog;
pub use self::catalog::template::{SlotField, SlotOwner, Template, TemplatePiece, sentence_ends};
pub use self::catalog::traits::{HiddenTraits, TraitOrigin};
pub use self::catalog::voice::{ActionKind, Readership, SpeechForm, Voice};
pub use self::catalog::{
    Attribute, AttributeKind, Catalog, Cue, CueEffect, Expectation, Factor, HistoryWindow,
    MemoryKind, OptionKind, QuestionKind, Stat,
};
pub use self::components::AgentComponent;
pub use self::components::memory::{Memories, Memory, MemoryDetail, Recalled};
pub use self::components::persona::{Persona, Personas};
pub use self::components::ties::Tie;
pub use self::draws::Draws;
pub use self::engine::builder::{EngineBuilder, Plugin};
pub use self::engine::tick::{MetricLog, Outcome, Tick};
pub use self::engine::{
    Engine, EngineState, MindAssignment, RoundTaker, Ruleset, TickError, tick_system,
};
pub use self::filling::SlotFiller;
pub use self::ids::{
    AccountId, AgentId, AttributeId, CallId, ConversationId, CueId, DecisionId, EpisodeId,
    EventKindId, InventionId, MemoryKindId, MetricId, MindId, NumberId, PlaceId, QuestionId,
    RewardId, RoleId, StatId, StockId, TieKindId,
};
pub use self::log::{
    Audit, Call, CallPurpose, CallResult, CallSubject, Cause, Decision, DecisionRound, Event,
    Exchange, FormedMemory, InventionRow, Metric, Money, Party, Reward, TickLog, Transfer,
    Utterance, Visit,
};
pub use self::mind::{Mind, MindError, Round};
pub use self::question::{
    Answer, Inquiry, Line, LineRequest, OptionSet, PerOption, Question, RecordedLine,
    RecordedLines, Seat, Situation, Source, SpokenTurn, Verdict, Words, normalised, softmax,
};
pub use self::resources::clock::{Branch, Clock};
pub use self::resources::numbers::StockLevels;
pub use self::resources::places::{Place, Places};
pub use self::resources::roster::Roster;
pub use self::rng::{AgentKey, RngDomain, RngKey, RngStream, weighted_index};
pub use self::sections::{Saved, Section, SectionError, Sections};
pub use self::society::access::{Agents, AgentsMut, ColumnMut};
pub use self::society::action::{Action, ActionQueue};
pub use self::society::apply::TiesEnded;
pub use self::society::change::{Change, Changes, Edit, Feeling};
pub use self::society::membership::{AgentsArrived, AgentsDeparted};
pub use self::society::network::{KnownAgents, Network};
pub use self::society::recall::RecallQuery;
pub use self::society::table_columns::{AgentTable, Cells};
pub use self::society::{SharedCatalog, SocietyView};
