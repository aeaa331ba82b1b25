//! The keys of `[stories]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::history::HistoryConfig;
use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoryConfig {
    /// Whether a narrator tells one story, which applies to all agents for whom `when` holds
    /// [false].
    #[serde(default)]
    pub(crate) narrator: bool,
    /// Each agent for whom this holds tells a story [everyone].
    pub(crate) when: Option<Code>,
    /// The story is told once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// The tick, within each period of `every` ticks, on which it is told [the last].
    pub(crate) on: Option<Count>,
    /// This replaces `population.persona` for this story.
    pub(crate) persona: Option<Text>,
    /// The prompt that asks for the story.
    pub(crate) ask: Text,
    /// The first words of the story, which the model continues.
    pub(crate) lead: Text,
    /// The cues that the prompt may show, in order.
    #[serde(default)]
    pub(crate) cues: Vec<Text>,
    /// The number of memories that the prompt shows [0].
    pub(crate) recall: Option<Count>,
    /// The number of the agent's latest events that the prompt shows in order, or
    /// { last = N, of = [KINDS] } for some kinds of memory only [0].
    pub(crate) history: Option<Spanned<HistoryConfig>>,
    /// The changes that the story makes. A memory that they form keeps the story's sentence.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// The numbers that the model proposes after its sentence.
    #[serde(default)]
    pub(crate) numbers: Named<StoryNumberConfig>,
    /// With verbs, the story is an open action, which a referee maps to one of them.
    #[serde(default)]
    pub(crate) verbs: Named<VerbConfig>,
    /// Examples of what nobody can do, which the referee refuses [magic, nonsense and the like].
    pub(crate) impossible: Option<Spanned<Vec<Text>>>,
    /// Examples of what people can do but no verb covers, which the referee refuses too [none].
    pub(crate) unlisted: Option<Spanned<Vec<Text>>>,
    /// The chance that an agent who has had an idea before tries for another [0.25].
    pub(crate) novelty: Option<Code>,
    /// The most actions that the world keeps. The one that was done longest ago goes first [100].
    pub(crate) repertoire: Option<Count>,
    /// Two actions of one verb are the same if the cosine of their vectors is at least this [0.85].
    pub(crate) merges_at: Option<Number>,
    /// An agent with no new idea is asked this about actions that it knows, until it takes one. An
    /// option with `ends = true` turns the action down.
    pub(crate) again: Option<ActionQuestionConfig>,
    /// The most actions that `again` offers an agent in a tick [3].
    pub(crate) offers: Option<Count>,
    /// An action's target is asked this. An option with `ends = true` refuses.
    pub(crate) accept: Option<ActionQuestionConfig>,
    /// The people who may see an action and so learn it, such as "at(here)" or "ties" [nobody].
    pub(crate) seen_by: Option<Text>,
    /// The number of draws from those people [2].
    pub(crate) witnesses: Option<Count>,
}

/// One kind of open action.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct VerbConfig {
    /// The word that the referee scores [the verb's name].
    pub(crate) text: Option<Text>,
    /// What the verb covers, such as "help or care for someone".
    pub(crate) means: Text,
    /// Three or more actions of this kind, each of which continues the story's `lead`.
    pub(crate) examples: Spanned<Vec<Text>>,
    /// The people that the target, `other`, is one of, such as "ties" [no target].
    pub(crate) target: Option<Text>,
    /// Whether the target is asked the story's `accept` [true].
    pub(crate) consent: Option<Spanned<bool>>,
    /// The anchor that is the action's `place`, unless the action names one ["here"].
    pub(crate) at: Option<Text>,
    /// The action can be done only if this holds [always].
    pub(crate) when: Option<Code>,
    /// This value is logged with the verb's event, and its effects can use it.
    pub(crate) amount: Option<Code>,
    /// In place of `amount`, the referee picks a value within these bounds.
    pub(crate) size: Option<SizeConfig>,
    /// The changes that the action makes. A memory that they form keeps its words.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// The action starts this claim, which then carries its words.
    pub(crate) starts: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SizeConfig {
    /// The amount of the smallest action.
    pub(crate) min: Number,
    /// The amount of the largest action.
    pub(crate) max: Number,
}

question_config! {
    /// A question that shows an open action's words.
    struct ActionQuestionConfig of ActionOptionConfig with [name] {}
}

option_config! {
    struct ActionOptionConfig with [base, when, ends] {}
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoryNumberConfig {
    /// A lower number from the model is raised to this.
    pub(crate) min: Number,
    /// A higher number from the model is lowered to this.
    pub(crate) max: Number,
    /// The changes that the number makes. They read it as `amount`.
    pub(crate) effects: Vec<Text>,
}
