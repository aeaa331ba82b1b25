//! `populace replay` recomputes a run from its recorded answers, and checks its tables.

use std::path::PathBuf;

use clap::Args;
use sim_runner::{Error, ReplayReport};

use crate::flags::parsers::between;
use crate::terminal::exit_status;
use crate::terminal::layout::counted;
use crate::terminal::output::{CommandOutput, Terminal};

/// At most this many damaged files are named.
const MAX_NAMED_FILES: usize = 10;

#[derive(Args)]
pub(super) struct ReplayArgs {
    /// The run's folder
    run: PathBuf,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    threads: Option<usize>,
}

pub(super) fn execute(args: &ReplayArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let replay = sim_runner::replay(&args.run, args.threads, terminal.console.as_ref())?;
    let status = if replay.verified { exit_status::SUCCESS } else { exit_status::FAILURE };
    Ok(terminal.output(&replay, describe).with_status(status))
}

fn describe(replay: &ReplayReport) -> String {
    let ReplayReport { out, tick, digest, damage, warnings, .. } = replay;
    let mut lines = vec![match &replay.difference {
        Some(first) => format!("{out} first differs at tick {}: {}", first.tick, first.problem),
        None if damage.is_empty() => {
            let ticks = counted(*tick as usize, "tick");
            format!("{out} is verified: every row of its {ticks}, and the digest {digest}")
        }
        None => format!("{out} has the right rows in the parts that it lists, but"),
    }];
    lines.extend(damage.iter().take(MAX_NAMED_FILES).map(|problem| format!("  {problem}")));
    if damage.len() > MAX_NAMED_FILES {
        lines.push(format!("  and {} more, which --json lists", damage.len() - MAX_NAMED_FILES));
    }
    lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.join("\n")
}
