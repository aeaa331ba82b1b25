//! The world file's format, as it is written. `docs/worlds.md` describes each key.

use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};
use toml::Spanned;

pub(crate) type Text = Spanned<String>;
pub(crate) type Number = Spanned<f64>;
pub(crate) type Count = Spanned<u32>;
pub(crate) type Code = Spanned<Source>;
/// Tables by name, in the order of the file.
pub(crate) type Named<T> = IndexMap<Text, T>;

/// An expression. A plain number or truth value needs no quotes.
pub(crate) struct Source(pub(crate) String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorldFile {
    #[serde(rename = "format")]
    _checked_beforehand: de::IgnoredAny,
    pub(crate) name: Text,
    pub(crate) ticks: Count,
    #[serde(default)]
    pub(crate) setting: Option<Text>,
    pub(crate) sample_every: Option<Count>,
    #[serde(default)]
    pub(crate) mind: Mind,
    pub(crate) population: Population,
    pub(crate) network: Option<Network>,
    #[serde(default)]
    pub(crate) stats: Named<Stat>,
    #[serde(default)]
    pub(crate) cues: Named<Cue>,
    #[serde(default)]
    pub(crate) memory: Memory,
    #[serde(default)]
    pub(crate) events: Named<Event>,
    #[serde(default)]
    pub(crate) choices: Named<Question>,
    #[serde(default)]
    pub(crate) encounters: Named<Encounter>,
    #[serde(default)]
    pub(crate) gatherings: Named<Gathering>,
    #[serde(default)]
    pub(crate) conversations: Named<Question>,
    #[serde(default)]
    pub(crate) stories: Named<Story>,
    pub(crate) ledger: Option<Ledger>,
    pub(crate) work: Option<Work>,
    pub(crate) life: Option<Life>,
    pub(crate) life_reward: Option<LifeReward>,
    #[serde(default)]
    pub(crate) rewards: Named<Measure>,
    #[serde(default)]
    pub(crate) metrics: Named<Measure>,
    #[serde(default)]
    pub(crate) expect: Named<Vec<Text>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PromptForm {
    #[default]
    Continuation,
    Chat,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Mind {
    pub(crate) kind: MindKind,
    pub(crate) model: Option<String>,
    pub(crate) budget: Option<u64>,
    pub(crate) focal: Vec<Count>,
    pub(crate) form: PromptForm,
    pub(crate) calibrate: Option<bool>,
    pub(crate) panel: Option<Count>,
    pub(crate) speech: Option<Number>,
    pub(crate) frozen: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Population {
    pub(crate) size: Count,
    pub(crate) first_names: Option<Spanned<Vec<Text>>>,
    pub(crate) last_names: Option<Spanned<Vec<Text>>>,
    /// By name, each one's attributes.
    #[serde(default)]
    pub(crate) cast: Named<Named<Code>>,
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    pub(crate) persona: Text,
    #[serde(default)]
    pub(crate) attributes: Named<Attribute>,
    #[serde(default)]
    pub(crate) correlations: Named<Named<Number>>,
}

/// `values`; or `mean` and `sd`; or `min` and `max` alone.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Attribute {
    pub(crate) values: Option<Spanned<Vec<Text>>>,
    pub(crate) weights: Option<Spanned<Vec<f64>>>,
    pub(crate) mean: Option<f64>,
    pub(crate) sd: Option<f64>,
    pub(crate) min: Option<f64>,
    pub(crate) max: Option<f64>,
    pub(crate) integer: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Network {
    pub(crate) degree: Count,
    pub(crate) rewiring: Number,
    pub(crate) max_ties: Count,
    pub(crate) affection: Code,
    pub(crate) respect: Code,
    pub(crate) affection_drift: Option<Code>,
    pub(crate) respect_drift: Option<Code>,
    pub(crate) ends_when: Option<Code>,
    pub(crate) every: Option<Count>,
    pub(crate) kinds: Option<Spanned<Named<Code>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stat {
    pub(crate) start: Code,
    pub(crate) min: Option<f64>,
    pub(crate) max: Option<f64>,
    pub(crate) drift: Option<Code>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cue {
    pub(crate) when: Code,
    pub(crate) text: Text,
    pub(crate) group: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Memory {
    pub(crate) capacity: Option<Count>,
    pub(crate) recent: Option<Count>,
    pub(crate) half_life: Option<Number>,
    pub(crate) relevance: Option<Number>,
    pub(crate) embedding: Option<Text>,
    pub(crate) embedded: Option<Embedded>,
    pub(crate) reflect_every: Option<Count>,
    pub(crate) kinds: Named<MemoryKind>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MemoryKind {
    pub(crate) text: Text,
    pub(crate) importance: Number,
    pub(crate) half_life: Option<Number>,
    pub(crate) valence: Option<Number>,
    pub(crate) told_as: Option<Text>,
    #[serde(default)]
    pub(crate) folds: Vec<Text>,
    pub(crate) needs: Option<Count>,
}

/// What an embedding model made of the world's sentences. A run writes it into its own copy.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Embedded {
    /// A hash of the model's name and the sentences.
    pub(crate) of: String,
    /// In hundredths.
    pub(crate) similarities: Vec<Vec<i8>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Event {
    pub(crate) when: Option<Code>,
    pub(crate) every: Option<Count>,
    pub(crate) on: Option<Count>,
    pub(crate) with: Option<Spanned<Company>>,
    pub(crate) after: Option<Text>,
    pub(crate) befalls: Option<Spanned<Side>>,
    pub(crate) amount: Option<Code>,
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
}

/// Whom an event befalls, of those in the event that it follows.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Side {
    Actor,
    Target,
    Both,
}

/// Who else is in an event or a choice: one of these, each as likely.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Company {
    Tie,
    Partner,
    Parent,
    Child,
    Housemate,
    Lender,
}

/// A solo choice, a step of an encounter or a conversation. Loading refuses the keys that its role has no use for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Question {
    pub(crate) name: Option<Text>,
    pub(crate) when: Option<Code>,
    pub(crate) every: Option<Count>,
    pub(crate) on: Option<Count>,
    pub(crate) with: Option<Spanned<Company>>,
    pub(crate) persona: Option<Text>,
    pub(crate) ask: Text,
    pub(crate) lead: Text,
    #[serde(default)]
    pub(crate) cues: Vec<Text>,
    pub(crate) recall: Option<Count>,
    pub(crate) linked: Option<Number>,
    pub(crate) temperature: Option<Number>,
    pub(crate) options: Spanned<Named<Choice>>,
    pub(crate) known: Option<Count>,
    pub(crate) strangers: Option<Count>,
    pub(crate) among: Option<Code>,
    pub(crate) pool: Option<Count>,
    pub(crate) turns: Option<Count>,
    pub(crate) scene: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Choice {
    pub(crate) text: Text,
    pub(crate) base: Option<Number>,
    pub(crate) weight: Option<Code>,
    pub(crate) when: Option<Code>,
    pub(crate) amount: Option<Code>,
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    #[serde(default)]
    pub(crate) audience: Vec<Text>,
    pub(crate) ends: Option<Spanned<bool>>,
    pub(crate) direction: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Encounter {
    pub(crate) seek: Question,
    pub(crate) accept: Option<Question>,
    pub(crate) delay: Option<Code>,
    pub(crate) keep: Option<Question>,
    pub(crate) together: Option<Question>,
    pub(crate) talk: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Gathering {
    pub(crate) when: Option<Code>,
    pub(crate) every: Option<Count>,
    pub(crate) on: Option<Count>,
    pub(crate) place: Option<Code>,
    pub(crate) size: Option<Count>,
    pub(crate) mixing: Option<Number>,
    pub(crate) amount: Option<Code>,
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    pub(crate) talk: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Story {
    #[serde(default)]
    pub(crate) narrator: bool,
    pub(crate) when: Option<Code>,
    pub(crate) every: Option<Count>,
    pub(crate) on: Option<Count>,
    pub(crate) persona: Option<Text>,
    pub(crate) ask: Text,
    pub(crate) lead: Text,
    #[serde(default)]
    pub(crate) cues: Vec<Text>,
    pub(crate) recall: Option<Count>,
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    #[serde(default)]
    pub(crate) numbers: Named<StoryNumber>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoryNumber {
    pub(crate) min: Number,
    pub(crate) max: Number,
    pub(crate) effects: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ledger {
    pub(crate) accounts: Spanned<Vec<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Work {
    pub(crate) every: Option<Count>,
    pub(crate) on: Option<Count>,
    pub(crate) ranks: Option<Spanned<Vec<Number>>>,
    pub(crate) title: Option<Text>,
    pub(crate) starts_when: Option<Code>,
    pub(crate) applies_when: Code,
    pub(crate) promotable_when: Option<Code>,
    pub(crate) laid_off_when: Option<Code>,
    pub(crate) merit: Option<Code>,
    pub(crate) employers: Spanned<Named<Employer>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Employer {
    pub(crate) positions: Code,
    pub(crate) pay: Spanned<Vec<Number>>,
    pub(crate) title: Option<Text>,
    pub(crate) requires: Option<Code>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Life {
    pub(crate) every: Option<Count>,
    pub(crate) on: Option<Count>,
    pub(crate) gives_birth_when: Option<Code>,
    pub(crate) welcomes_when: Option<Code>,
    pub(crate) dies_when: Option<Code>,
    pub(crate) leaves_when: Option<Code>,
    pub(crate) estates: Option<Text>,
    pub(crate) mourned_when: Option<Code>,
    #[serde(default)]
    pub(crate) heredity: Named<Number>,
    #[serde(default)]
    pub(crate) newborn: Vec<Text>,
    #[serde(default)]
    pub(crate) newcomer: Vec<Text>,
    #[serde(default)]
    pub(crate) kin: Vec<Text>,
    #[serde(default)]
    pub(crate) founders: Founders,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Founders {
    pub(crate) partners_when: Option<Code>,
    pub(crate) married_when: Option<Code>,
    pub(crate) parent_when: Option<Code>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Preset {
    #[default]
    Default,
    Agentopia,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LifeReward {
    #[serde(default)]
    pub(crate) preset: Preset,
    pub(crate) every: Count,
    pub(crate) read_every: Option<Count>,
    pub(crate) settling: Option<Count>,
    pub(crate) when: Option<Code>,
    pub(crate) needs: Spanned<Vec<Code>>,
    pub(crate) vitality: Option<Code>,
    pub(crate) wealth: Code,
    pub(crate) enough: Option<Number>,
    pub(crate) attention: Option<Number>,
    pub(crate) weights: Option<[Number; 3]>,
}

/// How a metric sums up its agents' values.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Statistic {
    Mean,
    Sum,
    Median,
    Gini,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Measure {
    pub(crate) value: Code,
    pub(crate) take: Option<Spanned<Statistic>>,
    pub(crate) when: Option<Code>,
    pub(crate) every: Option<Count>,
}

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Scalar;

        impl Visitor<'_> for Scalar {
            type Value = Source;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a number, or an expression in quotes")
            }

            fn visit_str<E>(self, value: &str) -> Result<Source, E> {
                Ok(Source(value.into()))
            }

            fn visit_bool<E>(self, value: bool) -> Result<Source, E> {
                Ok(Source(value.to_string()))
            }

            fn visit_i64<E>(self, value: i64) -> Result<Source, E> {
                Ok(Source(value.to_string()))
            }

            fn visit_f64<E>(self, value: f64) -> Result<Source, E> {
                Ok(Source(value.to_string()))
            }
        }

        deserializer.deserialize_any(Scalar)
    }
}

impl Question {
    pub(crate) fn option_names(&self) -> Vec<String> {
        self.options.get_ref().keys().map(|name| name.get_ref().clone()).collect()
    }
}
