//! `populace play` runs a world in which another program answers for some agents, over stdin and
//! stdout. It takes the same flags as `run`, which are in `flags/world.rs`.

use std::io;

use serde_json::json;
use sim_runner::Error;

use crate::flags::out_folder;
use crate::flags::world::WorldArgs;
use crate::terminal::layout::escape_json;
use crate::terminal::output::{CommandOutput, Terminal};
use crate::terminal::run_summary;

pub(super) fn execute(args: &WorldArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let spec = args.spec()?;
    terminal.print_remarks(&spec);
    let pipes = (io::BufReader::new(io::stdin()), io::stdout());
    let summary = out_folder::run_in(args.out.as_deref(), &spec, |out| {
        spec.play(out, pipes, terminal.console.clone())
    })?;
    // The summary is the protocol's last message, so it is one line of JSON even without `--json`.
    let line = escape_json(&json!({ "summary": summary }).to_string());
    Ok(CommandOutput::success(line).with_status(run_summary::exit_status_of(&summary)))
}
