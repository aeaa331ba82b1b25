//! Checks which version of populace wrote a JSON file, and whether this version can read it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::Error;

/// The version of this program.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAX_BYTES: u64 = 1 << 30;

/// Reads a JSON file, unless its `format` is above `latest` or a later populace wrote it.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path, latest: u32) -> Result<T, Error> {
    /// These keys are read first, since a newer file's other keys would give confusing errors.
    #[derive(Deserialize)]
    struct Head {
        format: u32,
        populace: Option<String>,
    }
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(Error::read(path))?;
    file.take(MAX_BYTES).read_to_end(&mut bytes).map_err(Error::read(path))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let damaged = |error| Error::unusable(path, format!("is damaged: {error}"));
    let Head { format, populace } = serde_json::from_str(&text).map_err(damaged)?;
    let theirs = populace.and_then(|text| semver::Version::parse(&text).ok());
    let ours = semver::Version::parse(VERSION).ok();
    let later = |problem| Err(Error::Later { path: path.into(), problem });
    match theirs {
        Some(theirs) if Some(&theirs) > ours.as_ref() => {
            later(format!("was written by populace {theirs}, and this is {VERSION}"))
        }
        _ if format > latest => {
            later(format!("has format {format}, and this populace reads format {latest}"))
        }
        Some(_) if format > 0 => serde_json::from_str(&text).map_err(damaged),
        _ => Err(Error::unusable(path, "is damaged: its `format` or its `populace` is no version")),
    }
}
