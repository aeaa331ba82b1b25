//! `populace run` runs a world and writes its tables to a new folder. Its flags are in
//! `flags/world.rs`, because `plan`, `check`, `play` and `probe` take them too.

use sim_data::RunFolder;
use sim_runner::Error;

use crate::flags::out_folder;
use crate::flags::world::WorldArgs;
use crate::terminal::output::{CommandOutput, Terminal};
use crate::terminal::run_summary;

pub(super) fn execute(args: &WorldArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let console = &terminal.console;
    let spec = args.spec()?;
    terminal.print_remarks(&spec);
    spec.check_external_mind()?;
    spec.check_memory()?;
    // The folder is checked now, but made only after the models have loaded, which may fail.
    match &args.out {
        Some(out) => RunFolder::check(out)?,
        None => out_folder::check_default()?,
    }
    let models = spec.needed_models(console.clone())?;
    let summary = out_folder::run_in(args.out.as_deref(), &spec, |out| {
        spec.run_with(out, models, console.as_ref())
    })?;
    Ok(run_summary::output(&summary, terminal))
}
