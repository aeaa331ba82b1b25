//! Lists the ways in which finding, converting or running a model can fail.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the model `{reference}`: {problem}")]
    Reference { reference: String, problem: String },
    #[error("the model file {} is unusable: {problem}", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error("cannot convert {}: {problem}; convert it with llama.cpp's tools and pass the GGUF file", path.display())]
    Unsupported { path: PathBuf, problem: String },
    #[error("cannot download {what}: {problem}")]
    Download { what: String, problem: String },
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("no folder for the model cache: set HOME or POPULACE_CACHE")]
    NoCache,
    #[error(
        "a prompt of {tokens} tokens is over the limit of {limit}; shorten the persona, the cues or `recall`"
    )]
    PromptTooLong { tokens: usize, limit: usize },
    #[error("the model failed: {0}")]
    Backend(String),
    #[error("{problem}")]
    Server { problem: String, kind: ServerFailure },
    #[error(
        "the servers have counted the {cap} tokens that POPULACE_TOKEN_CAP allows; set it higher, or \
         to `none`, and then `resume` the run or repeat the command"
    )]
    TokenCap { cap: u64 },
    #[error("{0}")]
    Setting(String),
    #[error(
        "a server's model cannot be steered; name a GGUF file, or a Hugging Face repository or folder"
    )]
    Unsteerable,
    #[error("interrupted")]
    Cancelled,
    #[error(
        "this build cannot load a model: name a server, or rebuild it with the `llama` feature"
    )]
    NotBuilt,
}

/// The ways in which a request to a server can end without an answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerFailure {
    /// The server does not take such a request.
    Rejected,
    /// The server reported success, and sent an error or something unreadable.
    Garbled,
    /// The model refused, was filtered, or wrote something other than an answer.
    Unanswered,
    /// No request can succeed for now.
    Unavailable,
}

impl Error {
    /// Tells whether the user named something that can never work, rather than something that
    /// failed.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::Reference { .. }
                | Self::Damaged { .. }
                | Self::Unsupported { .. }
                | Self::PromptTooLong { .. }
                | Self::Setting(_)
                | Self::Unsteerable
        )
    }

    /// Tells whether a server failed at this one request, and might answer another.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Server { kind, .. } if *kind != ServerFailure::Unavailable)
    }

    /// Returns a function for `map_err` that adds the action and the path to an I/O error.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    pub(crate) fn damaged(path: &Path, problem: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn unsupported(path: &Path, problem: impl ToString) -> Self {
        Self::Unsupported { path: path.to_owned(), problem: problem.to_string() }
    }
}
