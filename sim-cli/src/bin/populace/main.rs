//! The `populace` command. Results go to stdout, and progress and errors to stderr.

mod args;
mod console;
mod eta;
mod report;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use sim_cli::Error;
use sim_data::Status;
use sim_worlds::MindKind;

use crate::args::{Cli, Command};
use crate::console::Console;

const DONE: u8 = 0;
const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = Console::install(cli.verbose);
    let outcome = execute(&cli, &console);
    console.close();
    let (problem, code) = match outcome {
        Ok((output, code)) => match writeln!(io::stdout(), "{output}") {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                (format!("cannot print the result: {error}"), FAILED)
            }
            _ => return code.into(),
        },
        Err(error) if error.is_interruption() => return INTERRUPTED.into(),
        Err(error) => (error.to_string(), if error.is_bad_input() { BAD_INPUT } else { FAILED }),
    };
    let _ = writeln!(io::stderr(), "error: {}", report::printable(&problem));
    code.into()
}

/// What to print, and the exit status.
fn execute(cli: &Cli, console: &Arc<Console>) -> Result<(String, u8), Error> {
    fn show<T: serde::Serialize>(cli: &Cli, result: &T, text: fn(&T) -> String) -> String {
        if cli.json {
            format!("{:#}", serde_json::json!(result))
        } else {
            report::printable(&text(result))
        }
    }
    match &cli.command {
        Command::Run(args) => {
            let job = args.job()?;
            if job.world().mind.kind == MindKind::Rules && args.names_a_model() {
                tracing::warn!(
                    "the `rules` mind loads no model, so --model and --budget have no effect"
                );
            }
            let out = args.out.clone().unwrap_or_else(|| unused_folder(&job.world().name));
            let summary = job.run(&out, console.clone())?;
            let code = if summary.status == Status::Interrupted { INTERRUPTED } else { DONE };
            Ok((show(cli, &summary, report::summary), code))
        }
        Command::Check(args) => Ok((show(cli, &args.job()?.check()?, report::checked), DONE)),
        Command::Probe { world, sample } => {
            Ok((show(cli, &world.job()?.probe(*sample, console.clone())?, report::probe), DONE))
        }
    }
}

fn unused_folder(world: &str) -> PathBuf {
    let world = world.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    let mut folders = (1u32..).map(|number| PathBuf::from(format!("runs/{world}-{number}")));
    folders.find(|folder| !folder.exists()).unwrap_or_default()
}
