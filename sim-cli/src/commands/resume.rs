//! `populace resume` continues a run that stopped, or extends one that finished.

use std::path::PathBuf;

use clap::Args;
use sim_runner::{Error, Resume};
use sim_worlds::{MAX_TICKS, World};

use crate::flags::parsers::between;
use crate::flags::settings::SettingArgs;
use crate::terminal::output::{CommandOutput, Terminal};
use crate::terminal::run_summary;

#[derive(Args)]
pub(super) struct ResumeArgs {
    /// The run's folder
    run: PathBuf,

    /// The tick to stop at [default: the one that the run was asked for]
    #[arg(long, value_name = "N", value_parser = between(0, MAX_TICKS.into()))]
    ticks: Option<usize>,

    /// Go on although the world or the model has changed, and record that
    #[arg(long)]
    allow_changes: bool,

    #[command(flatten)]
    settings: SettingArgs,
}

pub(super) fn execute(args: &ResumeArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let summary = args.resume()?.run(terminal.console.clone())?;
    Ok(run_summary::output(&summary, terminal))
}

impl ResumeArgs {
    fn resume(&self) -> Result<Resume, Error> {
        let mut resume = Resume::open(&self.run)?;
        self.settings.apply(&mut resume.world, None)?;
        if self.settings.model.is_some() || self.settings.budget.is_some() {
            self.settings.check_flags(&World::load(&resume.world)?)?;
        }
        resume.ticks = self.ticks.map(|tick| tick as u32);
        resume.checkpoint_every = self.settings.checkpoint_every().or(resume.checkpoint_every);
        resume.has_own_budget = self.settings.budget.is_some();
        resume.threads = self.settings.threads;
        resume.allow_changes = self.allow_changes;
        Ok(resume)
    }
}
