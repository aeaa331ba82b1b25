//! `populace play` runs a world in which another program answers for some agents, over stdin and
//! stdout. It also takes the flags of `run`, which are in `flags/world.rs`.

use std::io;

use clap::Args;
use serde_json::json;
use sim_runner::{Error, PlayStreams};

use crate::flags::out_folder;
use crate::flags::world::WorldArgs;
use crate::terminal::layout::escape_json;
use crate::terminal::output::{CommandOutput, Terminal};
use crate::terminal::run_summary;

#[derive(Args)]
pub(super) struct PlayArgs {
    #[command(flatten)]
    world: WorldArgs,

    /// Keep no run, which is faster; the last line's summary is then null
    #[arg(long, conflicts_with = "out")]
    no_tables: bool,

    /// Leave the texts of the prompts empty, which is faster
    #[arg(long)]
    no_prompts: bool,
}

pub(super) fn execute(args: &PlayArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let spec = args.world.spec()?;
    terminal.print_remarks(&spec);
    let input = io::BufReader::new(io::stdin());
    let streams = PlayStreams { input, output: io::stdout(), has_prompts: !args.no_prompts };
    if args.no_tables {
        spec.play_without_tables(streams, terminal.console.clone())?;
        return Ok(CommandOutput::success(json!({ "summary": null }).to_string()));
    }
    let summary = out_folder::run_in(args.world.out.as_deref(), &spec, |out| {
        spec.play(out, streams, terminal.console.clone())
    })?;
    // The summary is the protocol's last message, so it is one line of JSON even without `--json`.
    let line = escape_json(&json!({ "summary": summary }).to_string());
    Ok(CommandOutput::success(line).with_status(run_summary::exit_status_of(&summary)))
}
