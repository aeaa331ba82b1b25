//! The keys of `[games]` and `[judge]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GameConfig {
    /// One for each seat at a table. A name may repeat.
    pub(crate) roles: Spanned<Vec<Text>>,
    /// Whether roles are dealt to the seats by lot, so that the order gives none away [false].
    #[serde(default)]
    pub(crate) shuffle: bool,
    /// Who plays [everyone].
    pub(crate) when: Option<Code>,
    /// It is played once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// Only those who share this value sit together.
    pub(crate) place: Option<Code>,
    /// How many seats people stray from their usual one. Without it, tables are drawn afresh.
    pub(crate) mixing: Option<Number>,
    /// With it, a host fills a table from their ties, in proportion to this weight.
    pub(crate) along_ties: Option<Code>,
    /// Kinds of memory that the players drop at the deal.
    #[serde(default)]
    pub(crate) forgets: Vec<Text>,
    /// Numbers or truths that each player has, and that effects change. Each with its first value.
    #[serde(default)]
    pub(crate) notes: Named<Code>,
    /// How many times the steps are played [1].
    pub(crate) rounds: Option<Code>,
    /// A table's game ends after any step at which this holds for one of its players.
    pub(crate) until: Option<Code>,
    /// How many of the latest voiced lines at the table a prompt has [6].
    pub(crate) hears: Option<Count>,
    /// What a player can work out about a hidden side.
    pub(crate) deduction: Option<DeductionConfig>,
    /// Whether `[judge]` scores its players [false].
    #[serde(default)]
    pub(crate) judged: bool,
    /// Each is shuffled at each table, and every player is dealt one of its cards.
    #[serde(default)]
    pub(crate) decks: Named<Vec<Text>>,
    /// Each is summed over a table's players, after the deal and after every step.
    #[serde(default)]
    pub(crate) totals: Named<Code>,
    /// Questions, in order. All for whom a step's `when` holds answer it at once.
    pub(crate) steps: Named<GameStepConfig>,
    /// Each player's reward at the end.
    pub(crate) payoff: Code,
    /// For each player at the end, with the payoff as `amount`.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
}

question_config! {
    /// A question that is put to the players of a game.
    struct GameStepConfig of GameOptionConfig with [name, when, linked, scene] {
        /// The players to pick one of.
        pub(crate) among: Option<Code>,
        /// With `among`, a name for whoever is picked most. Equals draw lots.
        pub(crate) elects: Option<Text>,
        /// How often the step is repeated [1].
        pub(crate) turns: Option<Count>,
        /// Whether players answer one after another, and hear each other [false].
        pub(crate) in_turn: Option<Spanned<bool>>,
        /// The other players that it is asked about, one at a time.
        pub(crate) each: Option<Code>,
        /// Effects for every player once the step is over, asked or not.
        #[serde(default)]
        pub(crate) then: Vec<Text>,
    }
}

impl GameStepConfig {
    pub(crate) fn is_in_turn(&self) -> bool {
        self.in_turn.as_ref().is_some_and(|in_turn| *in_turn.get_ref())
    }
}

option_config! {
    struct GameOptionConfig with [base, when, amount, audience, ends, direction] {}
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeductionConfig {
    /// Who is on the hidden side. Everyone knows how many are.
    pub(crate) hidden: Code,
    /// Whether a player knows the other's side from the start. Each knows their own.
    pub(crate) sees: Code,
    /// Who is on the team so far.
    pub(crate) team: Code,
    /// How many the team will have.
    pub(crate) size: Code,
    /// After a step, how many of the team everyone knows to be hidden.
    pub(crate) at_least: Code,
    /// After a step, whether the team has proved itself.
    pub(crate) proven: Code,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JudgeConfig {
    /// What the judge is told before the talk.
    pub(crate) ask: Text,
    /// The start of each answer, which a rating continues.
    pub(crate) lead: Text,
    /// Words for equal steps, from the lowest score to the highest.
    pub(crate) ratings: Spanned<Vec<Text>>,
    /// The cues of the one who is judged that the judge is shown.
    #[serde(default)]
    pub(crate) cues: Vec<Text>,
    /// A score is null if the ratings together have less probability than this [0.001].
    pub(crate) min_probability: Option<Number>,
    /// Each is a reward for each player.
    pub(crate) dimensions: Named<DimensionConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DimensionConfig {
    /// The question, such as "How well did {first_name} reach their goal?"
    pub(crate) ask: Text,
    /// The score of the lowest rating.
    pub(crate) min: Number,
    /// The score of the highest rating.
    pub(crate) max: Number,
}
