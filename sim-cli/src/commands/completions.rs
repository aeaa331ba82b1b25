//! `populace completions` prints a script with which a shell completes commands and flags.

use clap::Args;
use clap_complete::Shell;

use crate::terminal::output::CommandOutput;

#[derive(Args)]
pub(super) struct CompletionsArgs {
    /// The shell that it is for
    shell: Shell,
}

pub(super) fn execute(args: &CompletionsArgs, mut command_line: clap::Command) -> CommandOutput {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command_line, "populace", &mut script);
    CommandOutput::success(String::from_utf8_lossy(&script).trim_end().into())
}
