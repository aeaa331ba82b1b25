//! The errors of a run, and of the commands that work with runs.

use sim_core::{SectionError, TickError};

/// A failure of a run, or of a command that works with runs.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user asked for something that cannot be done. The message says what to change.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    World(#[from] sim_worlds::LoadError),
    /// One of the world's rules failed during a tick.
    #[error("{0}")]
    Rule(String),
    #[error(transparent)]
    Model(#[from] sim_llm::Error),
    #[error(transparent)]
    Mind(sim_agents::Error),
    #[error(transparent)]
    Tick(TickError),
    #[error(transparent)]
    Data(#[from] sim_data::Error),
    /// The stored world and answers do not reproduce the stored tables.
    #[error("{0}")]
    Diverged(String),
    /// The run does not fit in memory.
    #[error("{0}")]
    Memory(String),
    #[error("interrupted")]
    Interrupted,
    #[error(
        "cannot start threads: {0}; check `ulimit -u` and `ulimit -v`, or use fewer with --threads"
    )]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

impl Error {
    pub fn is_interruption(&self) -> bool {
        matches!(self, Self::Interrupted | Self::Model(sim_llm::Error::Cancelled))
    }

    /// Returns whether the cause is in what the user gave, rather than in the machine or the
    /// network.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Usage(_) | Self::World(_) | Self::Rule(_) => true,
            Self::Mind(error) => !matches!(error, sim_agents::Error::NotRecorded),
            Self::Model(error) => error.is_bad_input(),
            Self::Data(error) => error.is_bad_input(),
            Self::Tick(_)
            | Self::Diverged(_)
            | Self::Memory(_)
            | Self::Interrupted
            | Self::Threads(_) => false,
        }
    }
}

impl From<sim_agents::Error> for Error {
    fn from(error: sim_agents::Error) -> Self {
        match error {
            sim_agents::Error::Model(error) => Self::Model(error),
            other => Self::Mind(other),
        }
    }
}

impl From<TickError> for Error {
    fn from(error: TickError) -> Self {
        match error {
            TickError::Rule(message) => Self::Rule(message),
            TickError::Mind(inner) => match inner.downcast::<sim_agents::Error>() {
                Ok(error) => (*error).into(),
                Err(inner) => match inner.downcast::<Self>() {
                    Ok(error) => *error,
                    Err(inner) => Self::Tick(TickError::Mind(inner)),
                },
            },
            other => Self::Tick(other),
        }
    }
}

impl From<SectionError> for Error {
    fn from(error: SectionError) -> Self {
        Self::Data(error.into())
    }
}
