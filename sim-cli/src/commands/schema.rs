//! `populace schema` prints the JSON Schema of world files, for an editor.

use crate::terminal::output::CommandOutput;

pub(super) fn execute() -> CommandOutput {
    CommandOutput::success(sim_worlds::schema())
}
