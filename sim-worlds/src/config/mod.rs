//! The world file's format, as it is written. The doc comments of keys become the JSON Schema's
//! descriptions, which editors show. The manual says more of each.

mod custom;
mod games;
mod interventions;
mod lives;
mod people;
mod play;
mod spread;
mod sway;
pub(crate) mod values;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::custom::*;
pub(crate) use self::games::*;
pub(crate) use self::interventions::*;
pub(crate) use self::lives::*;
pub(crate) use self::people::*;
pub(crate) use self::play::*;
pub(crate) use self::spread::*;
pub(crate) use self::sway::*;
pub(crate) use self::values::{Code, Count, Named, Number, Spanned, Text};

/// A populace world.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "populace world")]
pub(crate) struct WorldFile {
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
    pub(crate) limits: Named<Limit>,
    /// Who answers, and how.
    #[serde(default)]
    pub(crate) mind: Mind,
    /// Groups that have a mind of their own. A question goes to the first that it fits.
    #[serde(default)]
    pub(crate) minds: Named<GroupMind>,
    /// The people: written, read from a file, or sampled.
    pub(crate) population: Population,
    /// The starting ties, and how ties change.
    pub(crate) network: Option<Network>,
    /// Numbers that each agent has, and that change.
    #[serde(default)]
    pub(crate) stats: Named<Stat>,
    /// Numbers that everyone shares.
    #[serde(default)]
    pub(crate) stocks: Named<Stat>,
    /// Named conditions, each with the sentence that a prompt has when it holds.
    #[serde(default)]
    pub(crate) cues: Named<Cue>,
    /// Directions that the model's hidden states are pushed in, for some agents.
    #[serde(default)]
    pub(crate) steering: Named<Steering>,
    /// Factors on a question's answers, for everyone or a group, which `populace calibrate` fits.
    #[serde(default)]
    pub(crate) base_rates: Named<BaseRates>,
    /// What agents can remember, and for how long.
    #[serde(default)]
    pub(crate) memory: Memory,
    /// What happens to people, by the calendar, by chance or after another event.
    #[serde(default)]
    pub(crate) events: Named<Event>,
    /// What a researcher does to the society, at a tick or on a condition.
    #[serde(default)]
    pub(crate) interventions: Named<Intervention>,
    /// Questions that each agent answers by itself.
    #[serde(default)]
    pub(crate) choices: Named<Question>,
    /// People are dealt into tables, and play one whole game.
    #[serde(default)]
    pub(crate) games: Named<Game>,
    /// A model scores the players of each game that is `judged`.
    pub(crate) judge: Option<Judge>,
    /// What people tell their ties, who may believe it and pass it on.
    #[serde(default)]
    pub(crate) claims: Named<Claim>,
    /// A social platform.
    pub(crate) feed: Option<Feed>,
    /// One agent seeks another out.
    #[serde(default)]
    pub(crate) encounters: Named<Encounter>,
    /// Those who are in one place fall into groups.
    #[serde(default)]
    pub(crate) gatherings: Named<Gathering>,
    /// Questions that the people of an encounter or a gathering answer in turn.
    #[serde(default)]
    pub(crate) conversations: Named<Question>,
    /// The model says what happens, and proposes its effects.
    #[serde(default)]
    pub(crate) stories: Named<Story>,
    /// Rules that are written in Rust, in a program of your own.
    #[serde(default)]
    pub(crate) mechanisms: Named<CustomMechanism>,
    /// Money that adds up.
    pub(crate) ledger: Option<Ledger>,
    /// Employers with limited positions.
    pub(crate) work: Option<Work>,
    /// Births, newcomers, deaths and families.
    pub(crate) life: Option<Life>,
    /// A yearly reward for a life well lived.
    pub(crate) life_reward: Option<LifeReward>,
    /// Each is a row of `rewards` for each agent.
    #[serde(default)]
    pub(crate) rewards: Named<Measure>,
    /// Each is one row of `metrics` for everyone.
    #[serde(default)]
    pub(crate) metrics: Named<Measure>,
    /// For each question, expectations for `populace probe`, such as "tired raises rest".
    #[serde(default)]
    pub(crate) expect: Named<Vec<Text>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MindKind {
    #[default]
    Hybrid,
    Model,
    Rules,
}

impl MindKind {
    pub const ALL: [Self; 3] = [Self::Hybrid, Self::Model, Self::Rules];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hybrid => "hybrid",
            Self::Model => "model",
            Self::Rules => "rules",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PromptForm {
    #[default]
    Continuation,
    Chat,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Mind {
    /// The model and its student, the model alone, or the options' weights [hybrid].
    pub(crate) kind: MindKind,
    /// A GGUF file, or a Hugging Face repository or folder.
    pub(crate) model: Option<Text>,
    /// The most tokens that the model evaluates in a hybrid run [20,000].
    pub(crate) budget: Option<Spanned<u64>>,
    /// The names or ids of those whom the model answers first.
    pub(crate) focal: Vec<Code>,
    /// The names or ids of the only ones whom this mind answers. The rules answer the rest.
    pub(crate) only: Option<Vec<Code>>,
    /// The names or ids of those whom another program answers, through `populace play`.
    pub(crate) external: Vec<Code>,
    /// Whether the model continues its own line, or is asked plainly [continuation].
    pub(crate) form: PromptForm,
    /// Whether levels come from the options' `base` [true].
    pub(crate) calibrate: Option<Spanned<bool>>,
    /// The cases that each question is calibrated on [16].
    pub(crate) panel: Option<Count>,
    /// The share of the allowance that goes to words [0.4].
    pub(crate) speech: Option<Number>,
    /// Whether the students learn from no live question, and audits only measure [false].
    pub(crate) frozen: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GroupMind {
    /// Who is in it, at the moment of a question [everyone].
    pub(crate) when: Option<Code>,
    /// Only those who have one of these roles in a game.
    #[serde(default)]
    pub(crate) roles: Vec<Text>,
    /// Only these kinds of question.
    #[serde(default)]
    pub(crate) questions: Vec<Text>,
    /// In place of `[mind]`'s.
    pub(crate) kind: Option<MindKind>,
    /// In place of `[mind]`'s.
    pub(crate) model: Option<Text>,
    /// In place of `[mind]`'s.
    pub(crate) form: Option<PromptForm>,
    /// In place of `[mind]`'s.
    pub(crate) calibrate: Option<bool>,
    /// In place of `[mind]`'s.
    pub(crate) speech: Option<Number>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stat {
    /// Its first value.
    pub(crate) start: Code,
    /// Every change is clamped to this.
    pub(crate) min: Option<f64>,
    /// Every change is clamped to this.
    pub(crate) max: Option<f64>,
    /// Added each tick.
    pub(crate) drift: Option<Code>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cue {
    /// The condition.
    pub(crate) when: Code,
    /// What the agent says of it, such as "I am exhausted."
    pub(crate) text: Text,
    /// Of a group's cues, a prompt shows only the first that holds.
    pub(crate) group: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Memory {
    /// The weakest is forgotten past this [24].
    pub(crate) capacity: Option<Count>,
    /// How many of the latest are kept, however faint [0].
    pub(crate) recent: Option<Count>,
    /// The age in ticks at which a memory has half its strength [7].
    pub(crate) half_life: Option<Number>,
    /// The weight of relevance in recall [4].
    pub(crate) relevance: Option<Number>,
    /// A BERT model that judges relevance, in place of shared words.
    pub(crate) embedding: Option<Text>,
    /// What the embedding model made of the sentences. A run writes it into its own copy.
    pub(crate) embedded: Option<Embedded>,
    /// Ticks between reflections [28].
    pub(crate) reflect_every: Option<Count>,
    /// What can be remembered.
    pub(crate) kinds: Named<MemoryKind>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MemoryKind {
    /// Its sentence, such as "{other.name} helped you."
    pub(crate) text: Text,
    /// From 0 to 1.
    pub(crate) importance: Number,
    /// In place of the block's.
    pub(crate) half_life: Option<Number>,
    /// How well it speaks of the person that it is about, from -1 to 1 [0].
    pub(crate) valence: Option<Number>,
    /// The kind that it becomes in someone who is told.
    pub(crate) told_as: Option<Text>,
    /// The kinds that this lasting one is made from.
    #[serde(default)]
    pub(crate) folds: Vec<Text>,
    /// How many of those it takes [2].
    pub(crate) folds_at: Option<Count>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Embedded {
    /// A hash of the model's name and the sentences.
    pub(crate) of: String,
    /// In hundredths.
    pub(crate) similarities: Vec<Vec<i8>>,
}

/// How a metric sums up its agents' values.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Statistic {
    Mean,
    Sum,
    Sd,
    Median,
    Min,
    Max,
    Gini,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Measure {
    /// For each agent.
    pub(crate) value: Code,
    /// In a metric, how the values are summed up [mean].
    pub(crate) statistic: Option<Spanned<Statistic>>,
    /// Which agents count [all].
    pub(crate) when: Option<Code>,
    /// Ticks between rows [1].
    pub(crate) every: Option<Count>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limit {
    /// It must be one of these.
    pub(crate) values: Option<Vec<Code>>,
    /// Or else a number of at least this.
    pub(crate) min: Option<Number>,
    /// And of at most this.
    pub(crate) max: Option<Number>,
}
