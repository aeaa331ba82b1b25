//! Lists the commands and runs the one that the user chose. Each command has a file here with its
//! flags, what it calls and how its result is printed.
//!
//! clap shows the doc comments on commands and flags as their `--help` text.

mod calibrate;
mod check;
mod completions;
mod experiment;
mod export;
mod fork;
mod interview;
mod new;
mod plan;
mod play;
mod probe;
mod replay;
mod report;
mod resume;
mod run;
mod schema;
mod screen;
mod show;
mod steer;
mod survey;
mod voice;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use sim_runner::{Error, Stage, Watcher};

use crate::flags::world::WorldArgs;
use crate::help;
use crate::terminal::console::Console;
use crate::terminal::output::{CommandOutput, Terminal};
use crate::terminal::profile::Profile;

/// Simulate a society of language-model agents, and log it to Parquet.
#[derive(Parser)]
#[command(name = "populace", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,

    /// Log in detail, llama.cpp's messages included
    #[arg(long, global = true, display_order = 100)]
    verbose: bool,

    /// Write progress, warnings and errors to stderr as lines of JSON
    #[arg(long, global = true, display_order = 100)]
    json_log: bool,

    /// Print where the time went, by block and question, to stderr
    #[arg(long, global = true, display_order = 100)]
    profile: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write a short world file to start from
    New(new::NewArgs),
    /// Run a world, and write its tables to a new folder
    Run(WorldArgs),
    /// Go on with a run that stopped, or extend one that finished
    Resume(resume::ResumeArgs),
    /// Branch a run at a tick into a new one, with or without changes
    Fork(fork::ForkArgs),
    /// Run the arms of an experiment over seeds, and give each one's effect with an interval
    Experiment(experiment::ExperimentArgs),
    /// Recompute a run from its recorded answers, with no model, and check its tables
    Replay(replay::ReplayArgs),
    /// Forecast a run's or an experiment's tokens, time, memory and disk on this machine
    Plan(plan::PlanArgs),
    /// Report a world's or an experiment's mistakes, and try its first ticks under the rules
    Check(check::CheckArgs),
    /// Print the JSON Schema of world files, for an editor
    Schema,
    /// Print a run's status and summary, one life, or an experiment's findings
    Show(show::ShowArgs),
    /// Write a run's or an experiment's report: one HTML file that works offline
    Report(report::ReportArgs),
    /// Talk to one of a run's agents, with its memories
    Interview(interview::InterviewArgs),
    /// Put a questionnaire to a sample of a run's agents, and write a table
    Survey(survey::SurveyArgs),
    /// Put a run's conversations into words, after the fact
    Voice(voice::VoiceArgs),
    /// Turn runs into training data, or write a run's people and ties as a graph
    Export(Box<export::ExportArgs>),
    /// Run a world in which another program answers for some agents, over stdin and stdout
    Play(play::PlayArgs),
    /// Test whether a model's choices move as the world's author expects
    Probe(probe::ProbeArgs),
    /// Test whether a model can be a world's personas, and pass or flag each
    Screen(screen::ScreenArgs),
    /// Find roles' directions in a model's hidden states, and the strength to steer each with
    Steer(steer::SteerArgs),
    /// Fit a world or a survey to real people's choices, and score it on those held out
    Calibrate(Box<calibrate::CalibrateArgs>),
    /// Print a script with which a shell completes commands and flags
    Completions(completions::CompletionsArgs),
}

impl Command {
    fn execute(&self, terminal: &Terminal) -> Result<CommandOutput, Error> {
        match self {
            Self::New(args) => new::execute(args, terminal),
            Self::Run(args) => run::execute(args, terminal),
            Self::Resume(args) => resume::execute(args, terminal),
            Self::Fork(args) => fork::execute(args, terminal),
            Self::Experiment(args) => experiment::execute(args, terminal),
            Self::Replay(args) => replay::execute(args, terminal),
            Self::Plan(args) => plan::execute(args, terminal),
            Self::Check(args) => check::execute(args, terminal),
            Self::Schema => Ok(schema::execute()),
            Self::Show(args) => show::execute(args, terminal),
            Self::Report(args) => report::execute(args, terminal),
            Self::Interview(args) => interview::execute(args, terminal),
            Self::Survey(args) => survey::execute(args, terminal),
            Self::Voice(args) => voice::execute(args, terminal),
            Self::Export(args) => export::execute(args, terminal),
            Self::Play(args) => play::execute(args, terminal),
            Self::Probe(args) => probe::execute(args, terminal),
            Self::Screen(args) => screen::execute(args, terminal),
            Self::Steer(args) => steer::execute(args, terminal),
            Self::Calibrate(args) => calibrate::execute(args, terminal),
            Self::Completions(args) => Ok(completions::execute(args, command_line())),
        }
    }

    /// Returns the words that the progress bar shows until the command names its own first stage.
    fn first_task(&self) -> &'static str {
        match self {
            Self::Check(_) => "checking",
            Self::Show(_) | Self::Report(_) | Self::Export(_) | Self::Replay(_) => {
                "reading the run"
            }
            _ => "preparing",
        }
    }
}

/// Builds the definition of the whole command line, with its examples.
pub(crate) fn command_line() -> clap::Command {
    help::with_version_and_examples(Cli::command())
}

/// Runs the command that the process's arguments name, and returns the exit status.
pub(crate) fn main() -> ExitCode {
    // A write past the limit on file sizes then fails with an error. Later threads inherit this.
    #[cfg(unix)]
    let _ = nix::sys::signal::SigSet::from(nix::sys::signal::SIGXFSZ).thread_block();
    let matches = command_line().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let is_dialogue = matches!(cli.command, Command::Play(_));
    let profile = cli.profile.then(Profile::default);
    let console = Console::install(cli.verbose, cli.json_log, is_dialogue, profile.clone());
    console.started(Stage::new(cli.command.first_task(), 0, 0));
    let terminal = Terminal { console, is_json: cli.json };
    let status = terminal.finish(cli.command.execute(&terminal));
    if let Some(profile) = profile {
        terminal.console.say(&profile.describe());
    }
    status
}
