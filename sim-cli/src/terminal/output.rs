//! Prints a command's result, in words or as JSON. Results go to stdout, and progress and errors go
//! to stderr.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;
use sim_llm::ServerUsage;
use sim_runner::{Error, RunSpec};
use sim_worlds::Remarks;

use super::console::Console;
use super::exit_status::{BAD_INPUT, FAILURE, INTERRUPTED, SUCCESS};
use super::layout::{escape_json, printable, remark_lines};
use super::server_usage::server_usage;

/// The text that a command prints at its end, and the status that it exits with.
pub(crate) struct CommandOutput {
    text: String,
    status: u8,
}

impl CommandOutput {
    pub(crate) fn success(text: String) -> Self {
        Self { text, status: SUCCESS }
    }

    pub(crate) fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }
}

/// Everything that a command needs to talk to its user.
pub(crate) struct Terminal {
    pub(crate) console: Arc<Console>,
    /// Whether `--json` was given.
    pub(crate) is_json: bool,
}

impl Terminal {
    /// Formats a `result` as JSON if `--json` was given, and otherwise with `describe`.
    pub(crate) fn output<T: Serialize>(
        &self,
        result: &T,
        describe: impl FnOnce(&T) -> String,
    ) -> CommandOutput {
        CommandOutput::success(if self.is_json {
            escape_json(&format!("{:#}", serde_json::json!(result)))
        } else {
            printable(&describe(result))
        })
    }

    /// Prints the notes and warnings about how a spec's world was read.
    pub(crate) fn print_remarks(&self, spec: &RunSpec) {
        let Remarks { notes, warnings } = &spec.world().remarks;
        for line in remark_lines(notes, warnings) {
            self.console.say(&line);
        }
    }

    /// Prints a command's output or its error, and returns the exit status.
    pub(crate) fn finish(&self, outcome: Result<CommandOutput, Error>) -> ExitCode {
        self.console.end_stage();
        let usage = sim_runner::server_record(ServerUsage::of_process());
        if usage.requests > 0 {
            self.console.say(&format!("For this command, the servers {}", server_usage(&usage)));
        }
        let (problem, status) = match outcome {
            Ok(CommandOutput { text, status }) => match writeln!(io::stdout(), "{text}") {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    (format!("cannot print the result: {error}"), FAILURE)
                }
                _ => return status.into(),
            },
            Err(error) if error.is_interruption() => return INTERRUPTED.into(),
            Err(error) => {
                (error.to_string(), if error.is_bad_input() { BAD_INPUT } else { FAILURE })
            }
        };
        self.console.fail(&problem);
        status.into()
    }
}
