//! The keys of questions and of their options.

use schemars::JsonSchema;
use serde::Deserialize;

use super::events::CompanionKind;
use super::values::{Code, Count, Named, Number, Spanned, Text};

// Loading refuses the keys that a question's role has no use for.
/// A solo choice, a conversation, or a step of an encounter, a game, a claim or a feed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct QuestionConfig {
    /// In an encounter, a claim or a feed, what the tables call this step.
    pub(crate) name: Option<Text>,
    /// Who is asked [everyone].
    pub(crate) when: Option<Code>,
    /// It is asked once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// In a choice, who `other` is drawn from.
    pub(crate) with: Option<Spanned<CompanionKind>>,
    /// In place of the population's.
    pub(crate) persona: Option<Text>,
    /// The question, such as "What will you do today?"
    pub(crate) ask: Text,
    /// The start of the answer, which each option continues, such as "So today I will".
    pub(crate) lead: Text,
    /// The cues that it may show, in the prompt's order.
    #[serde(default)]
    pub(crate) cues: Vec<Text>,
    /// How many memories it shows [0].
    pub(crate) recall: Option<Count>,
    /// The weight of memories about people linked to the other person [0].
    pub(crate) linked: Option<Number>,
    /// Above 1 softens the model's differences between agents [1].
    pub(crate) temperature: Option<Number>,
    /// Two or more.
    pub(crate) options: Spanned<Named<OptionConfig>>,
    /// In `seek`, how many of the agent's ties are shortlisted [2].
    pub(crate) known: Option<Count>,
    /// In `seek`, how many strangers are shortlisted [1].
    pub(crate) strangers: Option<Count>,
    /// In a game, the players to pick one of.
    pub(crate) among: Option<Code>,
    /// In `seek`, how likely someone is to come to mind; 0 rules them out.
    pub(crate) salience: Option<Code>,
    /// With `salience`, how many are weighed for each stranger's place [4].
    pub(crate) pool: Option<Count>,
    /// In a conversation, the most turns [4]. In a game, how often the step is repeated [1].
    pub(crate) turns: Option<Count>,
    /// In a game, whether players answer one after another, and hear each other [false].
    pub(crate) in_turn: Option<Spanned<bool>>,
    /// In a game, the other players that it is asked about, one at a time.
    pub(crate) each: Option<Code>,
    /// With `among` in a game, a name for whoever is picked most. Equals draw lots.
    pub(crate) elects: Option<Text>,
    /// In a game, effects for every player once the step is over, asked or not.
    #[serde(default)]
    pub(crate) then: Vec<Text>,
    /// The request for a script, with which the model may voice the picks.
    pub(crate) scene: Option<Text>,
}

impl QuestionConfig {
    pub(crate) fn is_in_turn(&self) -> bool {
        self.in_turn.as_ref().is_some_and(|it| *it.get_ref())
    }

    pub(crate) fn option_names(&self) -> Vec<String> {
        self.options.get_ref().keys().map(|name| name.get_ref().clone()).collect()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OptionConfig {
    /// What the model scores. One common word works best.
    pub(crate) text: Text,
    /// Its base rate, relative to the other options' [1].
    pub(crate) base: Option<Number>,
    /// Multiplies `base` when the rules answer [1].
    pub(crate) weight: Option<Code>,
    /// Whether it is legal [always].
    pub(crate) when: Option<Code>,
    /// Logged with its event, and usable in its effects.
    pub(crate) amount: Option<Code>,
    /// What it changes, such as "energy -= 10".
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// In a conversation or a game, effects with each bystander as `other`.
    #[serde(default)]
    pub(crate) audience: Vec<Text>,
    /// In a feed, what it does to the platform.
    pub(crate) does: Option<Spanned<FeedAction>>,
    /// Whether it ends the encounter, the conversation, the game, the telling or the reading [false].
    pub(crate) ends: Option<Spanned<bool>>,
    /// How the script introduces its words, such as "joking".
    pub(crate) direction: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FeedAction {
    Post,
    Like,
    Dislike,
    Comment,
    Repost,
}
