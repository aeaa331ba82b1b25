//! The `populace` command. Results go to stdout, and progress and errors to stderr.

mod args;
mod calibrate;
mod experiment;
mod export;
mod help;
mod interview;
mod life;
mod new;
mod results;
mod screen;
mod steer;
mod summary;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::FromArgMatches;
use sim_data::{ExperimentFolder, RunFolder, RunStatus};
use sim_report::ReportFocus;
use sim_runner::{Error, RunSpec, RunSummary, Stage, Watcher};
use sim_studies::{Experiment, ExperimentFindings};
use sim_worlds::Remarks;

use self::args::{Cli, Command, WorldArgs};
use self::experiment::Done;
use crate::terminal::console::Console;
use crate::terminal::layout;

/// Where runs go unless `--out` is given.
const RUNS: &str = "runs";

const DONE: u8 = 0;
const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
pub(crate) const INTERRUPTED: u8 = 130;

pub(crate) fn main() -> ExitCode {
    let matches = help::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let console =
        Console::install(cli.verbose, cli.json_log, matches!(cli.command, Command::Play(_)));
    console.started(Stage::new(cli.command.first_task(), 0, 0));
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
    let status = |summary: &RunSummary| {
        if summary.status == RunStatus::Interrupted { INTERRUPTED } else { DONE }
    };
    let ended = |summary: RunSummary| Ok((show(cli, &summary, summary::summary), status(&summary)));
    match &cli.command {
        Command::New { name, from } => {
            Ok((show(cli, &self::new::create(name, from.as_deref())?, results::created), DONE))
        }
        Command::Schema => Ok((sim_worlds::schema(), DONE)),
        Command::Completions { shell } => Ok((help::completions(*shell), DONE)),
        Command::Export(args) => match args.training()? {
            Some(export) => {
                let made = export.run(&args.runs, &args.out, console.clone())?;
                Ok((show(cli, &made, results::dataset), DONE))
            }
            None => Ok((show(cli, &args.graph()?, results::exported), DONE)),
        },
        Command::Play(args) => {
            let (spec, pipes) =
                (remarked(args.spec()?, console), (io::BufReader::new(io::stdin()), io::stdout()));
            let summary = in_folder(args, &spec, |out| spec.play(out, pipes, console.clone()))?;
            Ok((
                layout::escaped(&serde_json::json!({ "summary": summary }).to_string()),
                status(&summary),
            ))
        }
        Command::Experiment(args) => match args.run(console.clone())? {
            Done::Prepared(left) => Ok((show(cli, &left, experiment::prepared), DONE)),
            Done::One(summary) => ended(*summary),
            Done::All(findings) => {
                let code = match findings.status {
                    RunStatus::Complete => DONE,
                    _ if console.stopping() => INTERRUPTED,
                    _ => FAILED,
                };
                Ok((show(cli, &*findings, experiment::findings), code))
            }
        },
        Command::Show { run, agent: None } if ExperimentFolder::is_experiment(run) => {
            Ok((show(cli, &ExperimentFindings::read(run)?, experiment::findings), DONE))
        }
        Command::Report { run, out, agent, decisions_from: None }
            if ExperimentFolder::is_experiment(run) && agent.is_empty() =>
        {
            let out = out.clone().unwrap_or_else(|| run.join("report.html"));
            Experiment::report(run, &out)?;
            let out = serde_json::json!({ "out": out.display().to_string() });
            Ok((
                show(cli, &out, |it| format!("Wrote {}", it["out"].as_str().unwrap_or_default())),
                DONE,
            ))
        }
        Command::Show { run, agent: None } => {
            Ok((show(cli, &sim_report::summarise_run(run)?, summary::summary), DONE))
        }
        Command::Show { run, agent: Some(agent) } => {
            Ok((show(cli, &sim_report::read_life(run, agent)?, life::life), DONE))
        }
        Command::Report { run, out, agent, decisions_from } => {
            let focus = ReportFocus { agents: agent.clone(), decisions_from: *decisions_from };
            let out = out.clone().unwrap_or_else(|| run.join("report.html"));
            let reported = sim_report::write_report(run, &out, &focus, console.as_ref())?;
            Ok((show(cli, &reported, results::reported), DONE))
        }
        Command::Interview(args) => {
            Ok((show(cli, &args.run(console, !cli.json)?, |_| String::new()), DONE))
        }
        Command::Survey(args) => Ok((show(cli, &args.run(console)?, results::surveyed), DONE)),
        Command::Run(args) => {
            let spec = remarked(args.spec()?, console);
            // The usual folder is taken only once the models are there, which may be never.
            spec.check_external_mind()?;
            args.out
                .as_deref()
                .map_or_else(check_usual_folder, |out| Ok(RunFolder::check(out)?))?;
            let models = spec.needed_models(console.clone())?;
            ended(in_folder(args, &spec, |out| spec.run_with(out, models, console.as_ref()))?)
        }
        Command::Resume(args) => ended(args.resume()?.run(console.clone())?),
        Command::Fork(args) => ended(args.fork()?.run(&args.out, console.clone())?),
        Command::Replay { run, threads } => {
            let replay = sim_runner::replay(run, *threads, console.as_ref())?;
            Ok((show(cli, &replay, results::replay), if replay.verified { DONE } else { FAILED }))
        }
        Command::Plan(args) => Ok((
            show(cli, &remarked(args.spec()?, console).plan(console.clone())?, results::forecast),
            DONE,
        )),
        Command::Check { world, prompt } => {
            Ok((show(cli, &world.spec()?.check(prompt.as_deref())?, results::checked), DONE))
        }
        Command::Screen(args) => {
            let screened = sim_studies::screen(
                &remarked(args.spec()?, console),
                &args.screen(),
                console.clone(),
            )?;
            Ok((show(cli, &screened, screen::screened), DONE))
        }
        Command::Steer(args) => {
            Ok((show(cli, &args.sweep().run(console.clone())?, steer::swept), DONE))
        }
        Command::Calibrate(args) => {
            let calibrated = sim_studies::calibrate(
                &remarked(args.source.spec()?, console),
                &args.calibration(),
                console.clone(),
            )?;
            Ok((show(cli, &calibrated, calibrate::calibrated), DONE))
        }
        Command::Probe { world, sample } => Ok((
            show(
                cli,
                &sim_studies::probe(
                    &remarked(world.spec_for_model()?, console),
                    *sample,
                    console.clone(),
                )?,
                results::probe,
            ),
            DONE,
        )),
    }
}

/// The spec, once the user has been told how its world was read.
fn remarked(spec: RunSpec, console: &Console) -> RunSpec {
    let Remarks { notes, warnings } = &spec.world().remarks;
    for line in results::remarks(notes, warnings) {
        console.say(&line);
    }
    spec
}

/// It makes no folder, and touches none that another run could be taking.
fn check_usual_folder() -> Result<(), Error> {
    let tried = tempfile::tempfile_in(if Path::new(RUNS).exists() { RUNS } else { "." });
    Ok(tried.map(drop).map_err(|source| sim_data::Error::Write { path: RUNS.into(), source })?)
}

/// Makes a usual folder before it is used, so that runs which start together get one each.
fn in_folder(
    args: &WorldArgs,
    spec: &RunSpec,
    run: impl FnOnce(&Path) -> Result<RunSummary, Error>,
) -> Result<RunSummary, Error> {
    if let Some(out) = &args.out {
        return run(out);
    }
    let is_ours = |folder: &PathBuf| {
        let made = std::fs::create_dir_all(RUNS).map(|()| std::fs::create_dir(folder));
        // The run itself reports any other failure.
        !matches!(made, Ok(Err(error)) if error.kind() == io::ErrorKind::AlreadyExists)
    };
    let world = layout::folder_name(&spec.world().name);
    let mut folders = (1u32..).map(|number| Path::new(RUNS).join(format!("{world}-{number}")));
    let out = folders.find(is_ours).unwrap_or_default();
    // Only an empty one can be removed.
    run(&out).inspect_err(|_| drop(std::fs::remove_dir(&out)))
}
