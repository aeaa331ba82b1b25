//! Credit assignment: gives each decision a return and an advantage, from a run's tables alone.
//!
//! A forward pass weights the rewards, and notes each period's starting state and choices. One
//! backward pass fits the value model to the returns, and a second computes the advantages and fits
//! the option model to them. Each pass holds in memory one tick, and one period of each agent.
//!
//! - A *trajectory* is the decisions that one reward covers: an agent's turns in an episode of a
//!   game or, outside games, its decisions in one period.
//! - A *period* ends when the rarest term of the reward is next paid.
//! - A *candidate* is a decision whose source and question the export asks for.

mod agent_states;
mod backward_pass;
pub(crate) mod config;
mod disk_stack;
mod forward_pass;
pub(crate) mod labels;
mod least_squares;
pub(crate) mod methods;
mod notes;
pub(crate) mod option_model;
mod reward_reader;
pub(crate) mod steps;
mod value_model;

use sim_data::{Error, StoredRun};

use self::config::CreditConfig;
use self::steps::{CreditedStep, RunCredit};

/// Computes the credit of a run's candidates.
///
/// `keep` is called once for each candidate, and says whether to keep it. `on_tick` is called after
/// each tick is read, and can stop the work by returning an error.
pub(crate) fn assign_credit<E: From<Error>>(
    run: &StoredRun,
    config: &CreditConfig,
    keep: impl FnMut(&CreditedStep) -> bool,
    on_tick: impl FnMut(u32) -> Result<(), E>,
) -> Result<RunCredit, E> {
    let forward = forward_pass::read_tables(run, config, on_tick)?;
    Ok(backward_pass::credit_steps(forward, config, keep)?)
}
