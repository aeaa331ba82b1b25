//! Credit for decisions, from a run's tables alone. A forward pass weighs the rewards and learns the
//! baselines, and a backward pass takes the returns. Each holds one tick, and a few numbers an agent.
//!
//! A *trajectory* is what one reward covers: an agent's turns in an episode, or else its decisions
//! in a *period*, which ends when the rarest term of the reward is next paid.

pub(crate) mod backward_pass;
pub(crate) mod disk_stack;
pub(crate) mod forward_pass;
pub(crate) mod labels;
pub(crate) mod methods;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sim_core::Source;
use sim_data::{Error, StoredRun};

use self::disk_stack::Spool;

pub(crate) use self::labels::{Label, LabelRule};

/// What is taken off a return, to leave the advantage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Baseline {
    /// In a life, the last period's return. In a game, what each turn's situation was worth.
    Start,
    /// In a game, the role's running mean. In a life, as `Start`.
    Role,
    None,
}

/// One term of the reward.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub name: String,
    /// Whether it is the value before it was standardised.
    pub is_raw: bool,
    pub weight: f64,
}

impl Term {
    /// Its unweighted value in a row of `rewards`, if the row is one of its own.
    pub(crate) fn of(&self, name: &str, value: f64, raw: Option<f64>) -> Option<f64> {
        if self.name != name {
            return None;
        }
        if self.is_raw { raw } else { Some(value) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    pub terms: Vec<Term>,
    /// For dying or leaving, which then ends a period.
    pub exit_reward: Option<f64>,
    /// For each period.
    pub discount: f64,
    pub baseline: Baseline,
    /// The lambda of generalised advantage estimation, for each turn of a game.
    pub turn_decay: f64,
    /// A column of `agents`. Each term is standardised within its values.
    pub group: Option<String>,
    /// The first that fits a decision labels it.
    pub labels: Vec<LabelRule>,
    /// The weight of a label in the advantage.
    pub shaping: f64,
    /// The share of each period's trajectories that is selected.
    pub top: Option<f64>,
    /// Whether a game's turn is ranked only against those in its own situation.
    pub by_situation: bool,
    /// Only these sources' answers to these questions are candidates.
    pub sources: Vec<Source>,
    pub questions: Vec<String>,
    pub test_share: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Credit {
    /// The tick of the trajectory's reward.
    pub period: u32,
    pub reward: f64,
    pub discounted: f64,
    /// Before shaping. An agent's first period has no baseline, and so none.
    pub advantage: Option<f64>,
    /// The least advantage that is selected.
    pub bar: Option<f64>,
    /// Of the trajectory's decisions.
    pub model_share: f64,
}

/// A candidate decision.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub decision: u64,
    pub agent: u32,
    /// Only if the game's payoff is part of the reward.
    pub episode: Option<u64>,
    /// None if no reward came after it.
    pub credit: Option<Credit>,
    /// Whether its agent dies or leaves at some time.
    pub has_exit: bool,
    pub label: Option<Label>,
    pub is_test: bool,
}

impl Step {
    /// With any label's shaping.
    pub(crate) fn advantage(&self, recipe: &Recipe) -> Option<f64> {
        Some(self.credit?.advantage? + recipe.shaping * self.label.map_or(0.0, Label::score))
    }

    /// Whether it is in the top share or, where there is none, better than its baseline.
    pub(crate) fn is_selected(&self, recipe: &Recipe) -> bool {
        let bar = self.credit.and_then(|credit| credit.bar);
        self.advantage(recipe).is_some_and(|its| bar.map_or(its > 0.0, |bar| its >= bar))
    }
}

/// One tick's candidates, by decision, and its weighed rewards.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Steps {
    pub tick: u32,
    pub steps: Vec<Step>,
    /// By agent.
    pub rewards: BTreeMap<u32, f64>,
}

/// What the tables say of a run as a whole.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outline {
    /// All its decisions, by source.
    pub sources: Vec<(String, u64)>,
    /// The reward that ends its periods, if any was paid.
    pub rarest: Option<String>,
    /// Whether any decision is outside a game.
    pub has_lives: bool,
    /// The decisions that are no candidates because their reward has a null term.
    pub unjudged: u64,
}

/// A run's candidates with their credit, in a temporary file.
pub(crate) struct Credits {
    spool: Spool<Steps>,
    pub outline: Outline,
    /// The candidates that are left out because their episode is in the other split than they are.
    pub straddling: u64,
}

impl Credits {
    /// `keep` sees each candidate once. `on_tick` hears of each tick that is read, and may fail.
    pub(crate) fn compute<E: From<Error>>(
        run: &StoredRun,
        recipe: &Recipe,
        keep: impl FnMut(&Step) -> bool,
        on_tick: impl FnMut(u32) -> Result<(), E>,
    ) -> Result<Self, E> {
        let read = forward_pass::read(run, recipe, on_tick)?;
        Ok(backward_pass::credit(read, recipe, keep)?)
    }

    /// Those of the next tick that has any candidate or reward.
    pub(crate) fn next_tick(&mut self) -> Result<Option<Steps>, Error> {
        self.spool.pop()
    }
}
