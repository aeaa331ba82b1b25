//! The keys of `[games]` and `[judge]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::options::option_config;
use super::questions::question_config;
use super::values::{Code, Count, Named, Number, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GameConfig {
    /// The role of each seat at a table. A name may repeat.
    pub(crate) roles: Spanned<Vec<Text>>,
    /// Whether roles are dealt to the seats at random, so that the order reveals none [false].
    #[serde(default)]
    pub(crate) shuffle: bool,
    /// The agents for whom this holds play [everyone].
    pub(crate) when: Option<Code>,
    /// The game is played once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// The tick, within each period of `every` ticks, on which it is played [the last].
    pub(crate) on: Option<Count>,
    /// Only agents who share this value sit together.
    pub(crate) place: Option<Code>,
    /// The typical number of seats that people move from their usual one. Without it, tables are
    /// drawn anew each time.
    pub(crate) mixing: Option<Number>,
    /// If this is set, a host fills a table from their ties, in proportion to this weight.
    pub(crate) along_ties: Option<Code>,
    /// The players forget these kinds of memory when the game is dealt.
    #[serde(default)]
    pub(crate) forgets: Vec<Text>,
    /// Each player has these numbers or truth values, which effects can change. Each entry gives
    /// the starting value.
    #[serde(default)]
    pub(crate) notes: Named<Code>,
    /// The number of times that the steps are played [1].
    pub(crate) rounds: Option<Code>,
    /// A table's game ends after any step at which this holds for one of its players.
    pub(crate) until: Option<Code>,
    /// The number of the table's latest spoken lines that a prompt shows [6].
    pub(crate) hears: Option<Count>,
    /// These keys let a player work out who may be on a hidden side.
    pub(crate) deduction: Option<DeductionConfig>,
    /// Whether `[judge]` scores the game's players [false].
    #[serde(default)]
    pub(crate) judged: bool,
    /// Each deck is shuffled at each table, and every player is dealt one of its cards.
    #[serde(default)]
    pub(crate) decks: Named<Vec<Text>>,
    /// Each expression is summed over a table's players, after the deal and after every step.
    #[serde(default)]
    pub(crate) totals: Named<Code>,
    /// The game's questions, in order. All players for whom a step's `when` holds answer it at
    /// once.
    pub(crate) steps: Named<GameStepConfig>,
    /// The reward that each player gets at the end.
    pub(crate) payoff: Code,
    /// These effects apply to each player at the end, with the payoff as `amount`.
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
}

question_config! {
    /// A question that is put to the players of a game.
    struct GameStepConfig of GameOptionConfig with [name, when, linked, scene] {
        /// The agent picks one of the players for whom this holds.
        pub(crate) among: Option<Code>,
        /// With `among`, this names the note that marks the player with the most picks. A draw is
        /// settled at random.
        pub(crate) elects: Option<Text>,
        /// The number of times that the step is played in a round [1].
        pub(crate) turns: Option<Count>,
        /// Whether players answer one after another, and hear each other [false].
        pub(crate) in_turn: Option<Spanned<bool>>,
        /// The question is asked about each other player for whom this holds, one at a time.
        pub(crate) each: Option<Code>,
        /// These effects apply to every player once the step is over, whether or not they were
        /// asked.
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
    /// The players for whom this holds are on the hidden side. Everyone knows how many there are.
    pub(crate) hidden: Code,
    /// Whether a player knows the other's side from the start. Each player knows their own.
    pub(crate) sees: Code,
    /// The players for whom this holds are on the team so far.
    pub(crate) team: Code,
    /// The number of players that the team will have.
    pub(crate) size: Code,
    /// The number of the team's members that everyone knows to be hidden, after a step.
    pub(crate) at_least: Code,
    /// Whether the team has proved itself, after a step.
    pub(crate) proven: Code,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JudgeConfig {
    /// The instruction that the judge reads before the conversation.
    pub(crate) ask: Text,
    /// The start of each answer, which a rating continues.
    pub(crate) lead: Text,
    /// The words for equal steps on the scale, from the lowest score to the highest.
    pub(crate) ratings: Spanned<Vec<Text>>,
    /// The judge is shown these cues of the player who is judged.
    #[serde(default)]
    pub(crate) cues: Vec<Text>,
    /// A score is null if the ratings together have less probability than this [0.001].
    pub(crate) min_probability: Option<Number>,
    /// Each dimension gives each player a reward.
    pub(crate) dimensions: Named<DimensionConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DimensionConfig {
    /// The question that the judge answers, such as "How well did {first_name} reach their goal?"
    pub(crate) ask: Text,
    /// The score of the lowest rating.
    pub(crate) min: Number,
    /// The score of the highest rating.
    pub(crate) max: Number,
}
