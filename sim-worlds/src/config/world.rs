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
use super::fits::FitConfig;
use super::games::{GameConfig, JudgeConfig};
use super::interventions::InterventionConfig;
use super::life::LifeConfig;
use super::limits::LimitConfig;
use super::memory::MemoryConfig;
use super::metrics::{LifeRewardConfig, MeasureConfig};
use super::minds::{GroupMindConfig, MindConfig};
use super::network::NetworkConfig;
use super::places::PlacesConfig;
use super::population::PopulationConfig;
use super::stats::StatConfig;
use super::stories::StoryConfig;
use super::values::{Code, Count, Named, Spanned, Text};

/// A populace world.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "populace world")]
pub(crate) struct WorldConfig {
    /// The version of the file format, which must be 1.
    #[serde(rename = "format")]
    _checked_beforehand: Count,
    /// The world that this one changes, as a built-in name or a path relative to this file.
    pub(crate) extends: Option<Text>,
    /// These dotted keys of the extended world are left out, such as "cues.lonely".
    pub(crate) remove: Option<Spanned<Vec<Text>>>,
    /// The name that runs and messages use for the world.
    pub(crate) name: Text,
    /// The number of ticks in a run.
    pub(crate) ticks: Count,
    /// This text opens every prompt, as the system message.
    pub(crate) setting: Option<Text>,
    /// The tables `states` and `ties` are sampled once in this many ticks [1].
    pub(crate) sample_every: Option<Count>,
    /// Expressions and sentences can use these named values, which `--set NAME=VALUE` changes.
    #[serde(default)]
    pub(crate) params: Named<Code>,
    /// The values that each parameter may have.
    #[serde(default)]
    pub(crate) limits: Named<LimitConfig>,
    /// These keys say who answers the agents' questions, and how.
    #[serde(default)]
    pub(crate) mind: MindConfig,
    /// These groups have a mind of their own. A question goes to the first group that it fits.
    #[serde(default)]
    pub(crate) minds: Named<GroupMindConfig>,
    /// The people of the world, who are written out, read from a file, or sampled.
    pub(crate) population: PopulationConfig,
    /// The ties that the world starts with, and the rules by which ties change.
    pub(crate) network: Option<NetworkConfig>,
    /// The places of the world, and which of them each agent has.
    pub(crate) places: Option<PlacesConfig>,
    /// Stats are numbers that each agent has, and that change.
    #[serde(default)]
    pub(crate) stats: Named<StatConfig>,
    /// Stocks are numbers that everyone shares.
    #[serde(default)]
    pub(crate) stocks: Named<StatConfig>,
    /// Cues are named conditions, each with a sentence that a prompt shows when it holds.
    #[serde(default)]
    pub(crate) cues: Named<CueConfig>,
    /// Each entry pushes the model's hidden states in a direction, for some agents.
    #[serde(default)]
    pub(crate) steering: Named<SteeringConfig>,
    /// Each entry multiplies the probabilities of a question's options, for everyone or for a
    /// group. `populace calibrate` fits them.
    #[serde(default)]
    pub(crate) base_rates: Named<BaseRatesConfig>,
    /// Each entry answers the question of its name as real people did. `populace calibrate
    /// --choices` writes them.
    #[serde(default)]
    pub(crate) fits: Named<FitConfig>,
    /// These keys say what agents can remember, and for how long.
    #[serde(default)]
    pub(crate) memory: MemoryConfig,
    /// Events happen to people on a schedule, by chance or after another event.
    #[serde(default)]
    pub(crate) events: Named<EventConfig>,
    /// Interventions are what a researcher does to the society, at a tick or on a condition.
    #[serde(default)]
    pub(crate) interventions: Named<InterventionConfig>,
    /// Choices are questions that each agent answers by itself.
    #[serde(default)]
    pub(crate) choices: Named<ChoiceConfig>,
    /// In a game, people are dealt into tables, and play it to the end within one tick.
    #[serde(default)]
    pub(crate) games: Named<GameConfig>,
    /// The judge is a model that scores the players of each game that is `judged`.
    pub(crate) judge: Option<JudgeConfig>,
    /// People tell claims to their ties, who may believe them and pass them on.
    #[serde(default)]
    pub(crate) claims: Named<ClaimConfig>,
    /// The feed is a social platform, on which agents read and write posts.
    pub(crate) feed: Option<FeedConfig>,
    /// In an encounter, one agent seeks another out.
    #[serde(default)]
    pub(crate) encounters: Named<EncounterConfig>,
    /// In a gathering, the agents who are in one place form groups.
    #[serde(default)]
    pub(crate) gatherings: Named<GatheringConfig>,
    /// Conversations are questions that the people of an encounter or a gathering answer in turn.
    #[serde(default)]
    pub(crate) conversations: Named<ConversationConfig>,
    /// In a story, the model says what happens, and proposes its effects.
    #[serde(default)]
    pub(crate) stories: Named<StoryConfig>,
    /// These rules are written in Rust, in a program of your own.
    #[serde(default)]
    pub(crate) mechanisms: Named<CustomMechanismConfig>,
    /// The ledger gives agents money, which only moves between them and its accounts.
    pub(crate) ledger: Option<LedgerConfig>,
    /// These keys add employers, who have a limited number of positions.
    pub(crate) work: Option<WorkConfig>,
    /// These keys add births, newcomers, deaths and families.
    pub(crate) life: Option<LifeConfig>,
    /// This yearly reward measures how well each agent's life went.
    pub(crate) life_reward: Option<LifeRewardConfig>,
    /// Each entry logs a row of `rewards` for each agent.
    #[serde(default)]
    pub(crate) rewards: Named<MeasureConfig>,
    /// Each entry logs one row of `metrics` for the whole society.
    #[serde(default)]
    pub(crate) metrics: Named<MeasureConfig>,
    /// Each entry lists a question's expectations for `populace probe`, such as "tired raises
    /// rest".
    #[serde(default)]
    pub(crate) expect: Named<Vec<Text>>,
}

impl WorldConfig {
    /// Returns whether any story's verb starts the claim with this name.
    pub(crate) fn starts_claim(&self, name: &Text) -> bool {
        let mut verbs = self.stories.values().flat_map(|story| story.verbs.values());
        verbs.any(|verb| verb.starts.as_ref().map(Text::get_ref) == Some(name.get_ref()))
    }
}
