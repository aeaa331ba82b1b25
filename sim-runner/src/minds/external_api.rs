//! The public API for a user's own mind, which answers for the agents in `mind.external`. `sim-cli`
//! exports these types under shorter names.

use serde::Serialize;
use sim_worlds::Failure;

/// A mind that answers for the agents that a world lists in `mind.external`.
///
/// Its answers are logged with the source `external`, so any populace can replay the run. No
/// snapshot keeps its state: a resumed run or a fork gets a new mind.
pub trait ExternalMind: Send {
    /// Returns one entry for each question of a round, in order: a weight for each of the
    /// question's [`options`](ExternalQuestion::options), or `None` to let the rules answer.
    /// Weights need not add up to 1. The engine makes the random draw.
    fn choose(&mut self, questions: &[ExternalQuestion]) -> Result<Vec<Option<Vec<f32>>>, Failure>;

    /// Returns the words for a decision that has just been made, if the mind has any. It is called
    /// when the option that was picked is one that the question [`speaks`](ExternalQuestion::speaks).
    /// The words may have up to 500 characters.
    fn words(&mut self, _decision: u64) -> Option<String> {
        None
    }

    /// Returns false if the mind reads no prompts, which saves writing them. Their texts are then
    /// empty.
    fn reads_prompts(&self) -> bool {
        true
    }

    /// Receives the outcome of each tick, after the tick has ended.
    fn ended(&mut self, _ended: &TickEnded) -> Result<(), Failure> {
        Ok(())
    }
}

/// A choice that is put to one agent, with all that it can see.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExternalQuestion {
    /// The id of the decision in the `decisions` table.
    pub decision: u64,
    /// The tick in which the question is asked.
    pub tick: u32,
    /// The agent that is asked.
    pub agent: u32,
    /// The question's name in the world.
    pub question: String,
    /// The episode of the game, if the question is part of one.
    pub episode: Option<u64>,
    /// The agent's role, if the question is part of a game.
    pub role: Option<String>,
    /// The names of the legal options or, in a choice among people, of the people.
    pub options: Vec<String>,
    /// The index of each of `options` among all the question's options, or among its people.
    pub legal: Vec<usize>,
    /// Those of `legal` that can have words: moves that are spoken, and open options.
    pub speaks: Vec<usize>,
    /// The agent's own stats, its money and debt, and its attributes that are no categories. A gap
    /// is `None`.
    pub stats: Vec<Option<f64>>,
    /// The agent's situation or, in a choice among people, one situation for each person.
    pub situations: Vec<ExternalSituation>,
}

/// What an agent can see, and the prompt that a model would get for it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExternalSituation {
    /// The other agent that the situation concerns.
    pub other: Option<u32>,
    /// The names of the cues that hold.
    pub cues: Vec<String>,
    /// The kinds of the memories that are recalled.
    pub memories: Vec<String>,
    /// The numbers that the prompt shows, each with its index among the world's.
    pub numbers: Vec<(usize, f64)>,
    /// The prompt's system message.
    pub system: String,
    /// The user's turn.
    pub user: String,
    /// The start of the model's own turn.
    pub begun: String,
    /// The text that would continue `begun` for each of the question's options, legal or not.
    pub texts: Vec<String>,
}

/// What happened to the external agents in one tick.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TickEnded {
    /// The tick that has ended.
    pub tick: u32,
    /// The external agents' rows of the `rewards` table.
    pub rewards: Vec<ExternalReward>,
    /// The external agents that died or left in this tick.
    pub gone: Vec<u32>,
    /// Those of them that had completed their stay.
    pub completed: Vec<u32>,
}

/// A row of the `rewards` table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExternalReward {
    /// The agent that got the reward.
    pub agent: u32,
    /// The reward's name in the world.
    pub name: String,
    /// The reward's value, or `None` if a judge failed to give one.
    pub value: Option<f64>,
    /// The value before it was standardised, if the reward is a part of the life reward.
    pub raw: Option<f64>,
}
