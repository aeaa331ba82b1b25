//! The `populace` command. Results go to stdout, and progress and errors to stderr.

mod args;
mod asking;
mod console;
mod eta;
mod layout;
mod life;
mod results;
mod summary;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use sim_cli::{Error, Focus, Job, Summary};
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
    let console = Console::install(cli.verbose, cli.json_log);
    let outcome = execute(&cli, &console);
    console.rest();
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
    console.fail(&problem);
    code.into()
}

/// What to print, and the exit status.
fn execute(cli: &Cli, console: &Arc<Console>) -> Result<(String, u8), Error> {
    fn show<T: serde::Serialize>(cli: &Cli, result: &T, text: fn(&T) -> String) -> String {
        if cli.json {
            layout::escaped(&format!("{:#}", serde_json::json!(result)))
        } else {
            layout::printable(&text(result))
        }
    }
    let ended = |summary: Summary| {
        let code = if summary.status == Status::Interrupted { INTERRUPTED } else { DONE };
        Ok((show(cli, &summary, summary::summary), code))
    };
    match &cli.command {
        Command::New { name, from } => {
            Ok((show(cli, &sim_cli::create(name, from.as_deref())?, results::created), DONE))
        }
        Command::Schema => Ok((sim_worlds::schema(), DONE)),
        Command::Export { run, out, at, .. } => {
            let is_file = out.extension().is_some_and(|end| end == "graphml");
            let out = if is_file { out.clone() } else { out.join("ties.graphml") };
            let exported =
                sim_data::export_graphml(&sim_data::StoredRun::glimpse(run)?, *at, &out)?;
            Ok((show(cli, &exported, results::exported), DONE))
        }
        Command::Show { run, agent: None } => {
            Ok((show(cli, &sim_cli::show(run)?, summary::summary), DONE))
        }
        Command::Show { run, agent: Some(agent) } => {
            Ok((show(cli, &sim_cli::show_life(run, agent)?, life::life), DONE))
        }
        Command::Report { run, out, agent, decisions_from } => {
            let focus = Focus { agents: agent.clone(), decisions_from: *decisions_from };
            let out = out.clone().unwrap_or_else(|| run.join("report.html"));
            let reported = sim_cli::report(run, &out, &focus, console.as_ref())?;
            Ok((show(cli, &reported, results::reported), DONE))
        }
        Command::Interview(args) => {
            Ok((show(cli, &args.run(console, !cli.json)?, |_| String::new()), DONE))
        }
        Command::Survey(args) => Ok((show(cli, &args.run(console)?, results::surveyed), DONE)),
        Command::Run(args) => {
            let job = remarked(args, console)?;
            let out = args.out.clone().unwrap_or_else(|| unused_folder(&job.world().name));
            ended(job.run(&out, console.clone())?)
        }
        Command::Resume(args) => ended(args.resume()?.run(console.clone())?),
        Command::Replay { run, threads } => {
            let replay = sim_cli::replay(run, *threads, console.as_ref())?;
            Ok((show(cli, &replay, results::replay), if replay.verified { DONE } else { FAILED }))
        }
        Command::Plan(args) => Ok((
            show(cli, &remarked(args, console)?.plan(console.clone())?, results::forecast),
            DONE,
        )),
        Command::Check { world, prompt } => {
            Ok((show(cli, &world.job()?.check(prompt.as_deref())?, results::checked), DONE))
        }
        Command::Probe { world, sample } => Ok((
            show(cli, &remarked(world, console)?.probe(*sample, console.clone())?, results::probe),
            DONE,
        )),
    }
}

/// The job, once the user has been told how its world was read.
fn remarked(args: &WorldArgs, console: &Console) -> Result<Job, Error> {
    let job = args.job()?;
    let Remarks { notes, warnings } = &job.world().remarks;
    for line in results::remarks(notes, warnings) {
        console.say(&line);
    }
    Ok(job)
}

fn unused_folder(world: &str) -> PathBuf {
    let world = world.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    let mut folders = (1u32..).map(|number| PathBuf::from(format!("runs/{world}-{number}")));
    folders.find(|folder| !folder.exists()).unwrap_or_default()
}
