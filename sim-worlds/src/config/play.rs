//! The keys of the blocks in which things happen and agents are asked.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Act;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Event {
    /// Whom it befalls, such as "chance(0.01)".
    pub(crate) when: Option<Code>,
    /// It is tested once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// Who `other` is drawn from.
    pub(crate) with: Option<Spanned<Company>>,
    /// A kind of event that this one follows, in the same tick.
    pub(crate) after: Option<Text>,
    /// Whom it befalls, of those in the event that it follows.
    pub(crate) befalls: Option<Spanned<Side>>,
    /// Logged with it, and usable in its effects.
    pub(crate) amount: Option<Code>,
    /// What it changes, such as "energy -= 10".
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Side {
    Actor,
    Target,
    Both,
}

/// Who else is in an event or a choice: one of these, each as likely.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Company {
    Tie,
    Partner,
    Parent,
    Child,
    Housemate,
    Lender,
}

// Loading refuses the keys that a question's role has no use for.
/// A solo choice, a conversation, or a step of an encounter, a game, a claim or a feed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Question {
    /// In an encounter, a claim or a feed, what the tables call this step.
    pub(crate) name: Option<Text>,
    /// Who is asked [everyone].
    pub(crate) when: Option<Code>,
    /// It is asked once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// In a choice, who `other` is drawn from.
    pub(crate) with: Option<Spanned<Company>>,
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
    pub(crate) options: Spanned<Named<Choice>>,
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Choice {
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
    pub(crate) does: Option<Spanned<Act>>,
    /// Whether it ends the encounter, the conversation, the game, the telling or the reading [false].
    pub(crate) ends: Option<Spanned<bool>>,
    /// How the script introduces its words, such as "joking".
    pub(crate) direction: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Encounter {
    /// Whom to seek out. Its two options are for a person, and against.
    pub(crate) seek: Question,
    /// The answer of the one sought.
    pub(crate) accept: Option<Question>,
    /// The ticks until they meet.
    pub(crate) delay: Option<Code>,
    /// On the day, each may cancel.
    pub(crate) keep: Option<Question>,
    /// The seeker picks what they do.
    pub(crate) together: Option<Question>,
    /// A conversation's name.
    pub(crate) talk: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Gathering {
    /// Who comes [everyone].
    pub(crate) when: Option<Code>,
    /// It is held once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// Only those who share this value meet.
    pub(crate) place: Option<Code>,
    /// Of a group [2].
    pub(crate) size: Option<Count>,
    /// How many seats people stray from their usual one. Without it, groups are drawn afresh.
    pub(crate) mixing: Option<Number>,
    /// Logged with it, and usable in its effects.
    pub(crate) amount: Option<Code>,
    /// For each member, with the next member as `other`.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// A conversation's name.
    pub(crate) talk: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Story {
    /// Whether one story is told by nobody, and befalls all for whom `when` holds [false].
    #[serde(default)]
    pub(crate) narrator: bool,
    /// Who tells one [everyone].
    pub(crate) when: Option<Code>,
    /// It is told once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// In place of the population's.
    pub(crate) persona: Option<Text>,
    /// The request for the story.
    pub(crate) ask: Text,
    /// Its first words.
    pub(crate) lead: Text,
    /// The cues that it may show, in the prompt's order.
    #[serde(default)]
    pub(crate) cues: Vec<Text>,
    /// How many memories it shows [0].
    pub(crate) recall: Option<Count>,
    /// A memory that they form keeps the sentence.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// What the model proposes after its sentence.
    #[serde(default)]
    pub(crate) numbers: Named<StoryNumber>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoryNumber {
    /// The model's number is clamped to this.
    pub(crate) min: Number,
    /// The model's number is clamped to this.
    pub(crate) max: Number,
    /// In these, `amount` is the number.
    pub(crate) effects: Vec<Text>,
}

impl Question {
    pub(crate) fn is_in_turn(&self) -> bool {
        self.in_turn.as_ref().is_some_and(|it| *it.get_ref())
    }

    pub(crate) fn option_names(&self) -> Vec<String> {
        self.options.get_ref().keys().map(|name| name.get_ref().clone()).collect()
    }
}
