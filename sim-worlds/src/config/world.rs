//! The top-level keys of a world file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::choices::ChoiceConfig;
use super::claims::ClaimConfig;
use super::conversations::ConversationConfig;
use super::cues::{BaseRatesConfig, CueConfig, SteeringConfig};
use super::custom::CustomMechanismConfig;
use super::economy::{LedgerConfig, WorkConfig};
use super::encounters::{EncounterConfig, GatheringConfig};
use super::events::EventConfig;
use super::feed::FeedConfig;
use super::games::{GameConfig, JudgeConfig};
use super::interventions::InterventionConfig;
use super::life::LifeConfig;
use super::limits::LimitConfig;
use super::memory::MemoryConfig;
use super::metrics::{LifeRewardConfig, MeasureConfig};
use super::minds::{GroupMindConfig, MindConfig};
use super::network::NetworkConfig;
use super::population::PopulationConfig;
use super::stats::StatConfig;
use super::stories::StoryConfig;
use super::values::{Code, Count, Named, Spanned, Text};

/// A populace world.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "populace world")]
pub(crate) struct WorldConfig {
    /// The version of this format: 1.
    #[serde(rename = "format")]
    _checked_beforehand: Count,
    /// The world that this one changes: a built-in name, or a path from this file.
    pub(crate) extends: Option<Text>,
    /// Dotted keys of the extended world to leave out, such as "cues.lonely".
    pub(crate) remove: Option<Spanned<Vec<Text>>>,
    /// What runs and messages call it.
    pub(crate) name: Text,
    /// The length of a run.
    pub(crate) ticks: Count,
    /// Opens every prompt, as the system message.
    pub(crate) setting: Option<Text>,
    /// Ticks between samples of `states` and `ties` [1].
    pub(crate) sample_every: Option<Count>,
    /// Named values for expressions and sentences, which `--set NAME=VALUE` changes.
    #[serde(default)]
    pub(crate) params: Named<Code>,
    /// The values that each parameter may have.
    #[serde(default)]
    pub(crate) limits: Named<LimitConfig>,
    /// Who answers, and how.
    #[serde(default)]
    pub(crate) mind: MindConfig,
    /// Groups that have a mind of their own. A question goes to the first that it fits.
    #[serde(default)]
    pub(crate) minds: Named<GroupMindConfig>,
    /// The people: written, read from a file, or sampled.
    pub(crate) population: PopulationConfig,
    /// The starting ties, and how ties change.
    pub(crate) network: Option<NetworkConfig>,
    /// Numbers that each agent has, and that change.
    #[serde(default)]
    pub(crate) stats: Named<StatConfig>,
    /// Numbers that everyone shares.
    #[serde(default)]
    pub(crate) stocks: Named<StatConfig>,
    /// Named conditions, each with the sentence that a prompt has when it holds.
    #[serde(default)]
    pub(crate) cues: Named<CueConfig>,
    /// Directions that the model's hidden states are pushed in, for some agents.
    #[serde(default)]
    pub(crate) steering: Named<SteeringConfig>,
    /// Factors on a question's answers, for everyone or a group, which `populace calibrate` fits.
    #[serde(default)]
    pub(crate) base_rates: Named<BaseRatesConfig>,
    /// What agents can remember, and for how long.
    #[serde(default)]
    pub(crate) memory: MemoryConfig,
    /// What happens to people, by the calendar, by chance or after another event.
    #[serde(default)]
    pub(crate) events: Named<EventConfig>,
    /// What a researcher does to the society, at a tick or on a condition.
    #[serde(default)]
    pub(crate) interventions: Named<InterventionConfig>,
    /// Questions that each agent answers by itself.
    #[serde(default)]
    pub(crate) choices: Named<ChoiceConfig>,
    /// People are dealt into tables, and play one whole game.
    #[serde(default)]
    pub(crate) games: Named<GameConfig>,
    /// A model scores the players of each game that is `judged`.
    pub(crate) judge: Option<JudgeConfig>,
    /// What people tell their ties, who may believe it and pass it on.
    #[serde(default)]
    pub(crate) claims: Named<ClaimConfig>,
    /// A social platform.
    pub(crate) feed: Option<FeedConfig>,
    /// One agent seeks another out.
    #[serde(default)]
    pub(crate) encounters: Named<EncounterConfig>,
    /// Those who are in one place fall into groups.
    #[serde(default)]
    pub(crate) gatherings: Named<GatheringConfig>,
    /// Questions that the people of an encounter or a gathering answer in turn.
    #[serde(default)]
    pub(crate) conversations: Named<ConversationConfig>,
    /// The model says what happens, and proposes its effects.
    #[serde(default)]
    pub(crate) stories: Named<StoryConfig>,
    /// Rules that are written in Rust, in a program of your own.
    #[serde(default)]
    pub(crate) mechanisms: Named<CustomMechanismConfig>,
    /// Money that adds up.
    pub(crate) ledger: Option<LedgerConfig>,
    /// Employers with limited positions.
    pub(crate) work: Option<WorkConfig>,
    /// Births, newcomers, deaths and families.
    pub(crate) life: Option<LifeConfig>,
    /// A yearly reward for a life well lived.
    pub(crate) life_reward: Option<LifeRewardConfig>,
    /// Each is a row of `rewards` for each agent.
    #[serde(default)]
    pub(crate) rewards: Named<MeasureConfig>,
    /// Each is one row of `metrics` for everyone.
    #[serde(default)]
    pub(crate) metrics: Named<MeasureConfig>,
    /// For each question, expectations for `populace probe`, such as "tired raises rest".
    #[serde(default)]
    pub(crate) expect: Named<Vec<Text>>,
}
