//! The keys of a world file, as the types that the file is deserialized into.
//!
//! The doc comments of keys become the JSON Schema's descriptions, which editors show. A value in
//! square brackets at the end of one is the key's default. The manual says more about each key.

mod choices;
mod claims;
mod conversations;
mod cues;
mod custom;
mod economy;
mod encounters;
mod events;
mod feed;
mod fits;
mod games;
mod history;
mod interventions;
mod life;
mod limits;
mod memory;
mod metrics;
mod minds;
mod misplaced;
mod network;
mod options;
mod places;
mod population;
mod questions;
mod schema;
mod stats;
mod stories;
mod values;
mod world;

pub(crate) use self::choices::ChoiceConfig;
pub(crate) use self::claims::{AnnouncedGatheringConfig, ClaimConfig};
pub(crate) use self::conversations::{ConversationConfig, ReceptionConfig};
pub(crate) use self::cues::CueConfig;
pub(crate) use self::custom::{CustomEventConfig, CustomMechanismConfig};
pub(crate) use self::economy::{EmployerConfig, LedgerConfig, WorkConfig};
pub(crate) use self::encounters::{EncounterConfig, GatheringConfig, SeekConfig};
pub(crate) use self::events::{CompanionKind, EventConfig, EventSide};
pub(crate) use self::feed::{FEED_STATS, FeedAction, FeedConfig};
pub use self::fits::FitConfig;
pub(crate) use self::games::{GameConfig, GameStepConfig, JudgeConfig};
pub(crate) use self::history::HistoryConfig;
pub(crate) use self::interventions::InterventionConfig;
pub(crate) use self::life::{FoundersConfig, LifeConfig};
pub(crate) use self::limits::LimitConfig;
pub(crate) use self::memory::MemoryConfig;
pub(crate) use self::metrics::{
    LifeRewardConfig, LifeRewardPreset, MeasureConfig, MetricStatistic,
};
pub(crate) use self::minds::GroupMindConfig;
pub use self::minds::{MindKind, PromptForm};
pub(crate) use self::misplaced::{BELONGS, HARMLESS_IF_EMPTY, misplaced_key};
pub(crate) use self::network::{
    NamedTieConfig, NetworkConfig, NetworkShape, Repeats, TieGroupConfig,
};
pub(crate) use self::options::OptionKeys;
pub(crate) use self::places::{AnchorConfig, PlaceKindConfig, PlaceLayout, PlacesConfig};
pub(crate) use self::population::{AttributeConfig, PopulationConfig};
pub(crate) use self::questions::QuestionKeys;
pub use self::schema::schema;
pub(crate) use self::schema::{WORLD_SCHEMA, is_top_level, schema_of, top_level_keys};
pub(crate) use self::stats::StatConfig;
pub(crate) use self::stories::{StoryConfig, VerbConfig};
pub use self::values::{AnyValue, Code, Count, Named, Number, Scalar, Span, Spanned, Text};
pub(crate) use self::world::WorldConfig;
