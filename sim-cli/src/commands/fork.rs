//! `populace fork` branches a run at a tick into a new run, with or without changes.

use std::path::PathBuf;

use clap::Args;
use sim_runner::{Error, Fork};
use sim_worlds::{MAX_TICKS, World};

use crate::flags::parsers::between;
use crate::flags::settings::SettingArgs;
use crate::terminal::output::{CommandOutput, Terminal};
use crate::terminal::run_summary;

#[derive(Args)]
pub(super) struct ForkArgs {
    /// The parent's folder, which is left as it is
    run: PathBuf,

    /// The last tick that the two share
    #[arg(long, value_name = "TICK", value_parser = between(0, MAX_TICKS.into()))]
    at: usize,

    /// The fork's folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// The tick to stop at [default: the one that the parent was asked for]
    #[arg(long, value_name = "N", value_parser = between(0, MAX_TICKS.into()))]
    ticks: Option<usize>,

    /// A file of changes to the world, such as [interventions.NAME]; may be repeated
    #[arg(long, value_name = "FILE")]
    changes: Vec<PathBuf>,

    #[command(flatten)]
    settings: SettingArgs,
}

pub(super) fn execute(args: &ForkArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let summary = args.fork()?.run(&args.out, terminal.console.clone())?;
    Ok(run_summary::output(&summary, terminal))
}

impl ForkArgs {
    fn fork(&self) -> Result<Fork, Error> {
        let mut fork = Fork::open(&self.run, self.at as u32)?;
        for path in &self.changes {
            fork.world = fork.world.clone().changed_by(path)?;
        }
        self.settings.apply(&mut fork.world, None)?;
        if self.settings.model.is_some() || self.settings.budget.is_some() {
            self.settings.check_flags(&World::load(&fork.world)?)?;
        }
        fork.ticks = self.ticks.map(|tick| tick as u32);
        fork.checkpoint_every = self.settings.checkpoint_every().or(fork.checkpoint_every);
        fork.threads = self.settings.threads;
        fork.has_own_budget = self.settings.budget.is_some();
        Ok(fork)
    }
}
