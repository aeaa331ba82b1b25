//! Builds a `populace` program that includes a user's own mechanisms and mind.

use std::process::ExitCode;

use crate::{Event, Failure, Mind, Tick, commands};

/// The whole `populace` command line, with mechanisms and a mind of your own. A process can run
/// only one `Program`.
#[derive(Default)]
#[must_use]
#[non_exhaustive]
pub struct Program {}

impl Program {
    /// Creates the standard program, with nothing added.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers `rule` as the behaviour of a world's `[mechanisms.NAME]` table.
    ///
    /// The rule's events must depend on its [`Tick`] alone, because resuming and replaying call it
    /// again. Their effects read the state from before any of them, and are applied in the order
    /// given.
    pub fn mechanism(
        self,
        name: &str,
        rule: impl Fn(&Tick<'_>) -> Result<Vec<Event>, Failure> + Send + Sync + 'static,
    ) -> Self {
        sim_worlds::register(name, rule);
        self
    }

    /// Registers `make`, which creates a new mind for each run. That mind answers for the agents in
    /// `mind.external`.
    pub fn mind<M: Mind + 'static>(self, make: impl Fn() -> M + Send + Sync + 'static) -> Self {
        sim_runner::register_external_mind(Box::new(move || Box::new(make())));
        self
    }

    /// Runs the command that the process's arguments name, and returns its exit status.
    pub fn run(self) -> ExitCode {
        commands::main()
    }
}
