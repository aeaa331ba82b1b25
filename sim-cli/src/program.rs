//! The program, with a user's own parts in it.

use std::process::ExitCode;

use crate::{Event, Failure, Mind, Tick, commands};

/// The whole `populace` command line, with mechanisms and a mind of your own. A process runs one.
#[derive(Default)]
#[must_use]
#[non_exhaustive]
pub struct Program {}

impl Program {
    /// populace as it ships.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `rule` what a world's `[mechanisms.NAME]` does.
    ///
    /// Its events must follow from its [`Tick`] alone, since resuming and replaying call it again.
    /// Their effects read the state from before any of them, and are applied in the order given.
    pub fn mechanism(
        self,
        name: &str,
        rule: impl Fn(&Tick<'_>) -> Result<Vec<Event>, Failure> + Send + Sync + 'static,
    ) -> Self {
        sim_worlds::register(name, rule);
        self
    }

    /// Has each run's `mind.external` agents answered by a new mind from `make`.
    pub fn mind<M: Mind + 'static>(self, make: impl Fn() -> M + Send + Sync + 'static) -> Self {
        sim_runner::register_external_mind(Box::new(move || Box::new(make())));
        self
    }

    /// Does what the process's arguments say, and returns its exit status.
    pub fn run(self) -> ExitCode {
        commands::main()
    }
}
