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
use sim_cli::{Error, Job, Summary};
use sim_data::Status;
use sim_worlds::Remarks;

use crate::args::{Cli, Command, WorldArgs};
use crate::console::Console;

/// A tick makes and drops many small lists, across threads, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    let ended = |summary: Summary| {
        let code = if summary.status == Status::Interrupted { INTERRUPTED } else { DONE };
        Ok((show(cli, &summary, report::summary), code))
    };
    match &cli.command {
        Command::New { name, from } => {
            Ok((show(cli, &sim_cli::create(name, from.as_deref())?, report::created), DONE))
        }
        Command::Schema => Ok((sim_worlds::schema(), DONE)),
        Command::Export { run, out, at, .. } => {
            let is_file = out.extension().is_some_and(|end| end == "graphml");
            let out = if is_file { out.clone() } else { out.join("ties.graphml") };
            let exported = sim_data::export_graphml(&sim_data::StoredRun::open(run)?, *at, &out)?;
            Ok((show(cli, &exported, report::exported), DONE))
        }
        Command::Run(args) => {
            let job = remarked(args)?;
            let out = args.out.clone().unwrap_or_else(|| unused_folder(&job.world().name));
            ended(job.run(&out, console.clone())?)
        }
        Command::Resume(args) => ended(args.resume()?.run(console.clone())?),
        Command::Replay { run, threads } => {
            let replay = sim_cli::replay(run, *threads, console.as_ref())?;
            Ok((show(cli, &replay, report::replay), if replay.verified { DONE } else { FAILED }))
        }
        Command::Plan(args) => {
            Ok((show(cli, &remarked(args)?.plan(console.clone())?, report::forecast), DONE))
        }
        Command::Check { world, prompt } => {
            Ok((show(cli, &world.job()?.check(prompt.as_deref())?, report::checked), DONE))
        }
        Command::Probe { world, sample } => {
            Ok((show(cli, &remarked(world)?.probe(*sample, console.clone())?, report::probe), DONE))
        }
    }
}

/// The job, once the user has been told how its world was read.
fn remarked(args: &WorldArgs) -> Result<Job, Error> {
    let job = args.job()?;
    let Remarks { notes, warnings } = &job.world().remarks;
    for line in report::remarks(notes, warnings) {
        let _ = writeln!(io::stderr(), "{}", report::printable(&line));
    }
    Ok(job)
}

fn unused_folder(world: &str) -> PathBuf {
    let world = world.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    let mut folders = (1u32..).map(|number| PathBuf::from(format!("runs/{world}-{number}")));
    folders.find(|folder| !folder.exists()).unwrap_or_default()
}
