//! Credit assignment: gives each decision a return and an advantage, from a run's tables alone.
//!
//! A forward pass weights the rewards and learns the baselines. A backward pass then computes the
//! returns. Each pass holds in memory one tick, and a few numbers for each agent.
//!
//! - A *trajectory* is the decisions that one reward covers: an agent's turns in an episode of a
//!   game or, outside games, its decisions in one period.
//! - A *period* ends when the rarest term of the reward is next paid.
//! - A *candidate* is a decision whose source and question the export asks for.

mod backward_pass;
pub(crate) mod config;
mod disk_stack;
mod forward_pass;
pub(crate) mod labels;
pub(crate) mod methods;
pub(crate) mod steps;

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
