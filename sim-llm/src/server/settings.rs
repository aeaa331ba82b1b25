//! Reads the settings for using servers from environment variables.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::Error;
use crate::files::env_var;

pub(super) const API_KEY_VARIABLE: &str = "POPULACE_API_KEY";

pub(super) struct ServerSettings {
    pub(super) api_key: Option<String>,
    /// The most requests that each server is sent at once.
    pub(super) concurrency: Option<usize>,
    /// The time that one request may take.
    pub(super) timeout: Duration,
    /// The time to keep retrying while no server answers.
    pub(super) patience: Duration,
    /// The name of the only scoring method to try.
    pub(super) method: Option<String>,
    /// The number of choices to sample for each request, from a server that gives no probabilities.
    pub(super) picks: usize,
}

impl ServerSettings {
    pub(super) fn from_environment() -> Result<Self, Error> {
        let api_key = env_var(API_KEY_VARIABLE).map(|key| key.trim().to_owned());
        let api_key = api_key.filter(|key| !key.is_empty());
        if api_key.as_ref().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::Setting(format!(
                "{API_KEY_VARIABLE} has a space or a character that no key has"
            )));
        }
        let seconds = |name, default| {
            let given = env_number(name, 1..=86_400)?;
            Ok::<_, Error>(Duration::from_secs(given.unwrap_or(default) as u64))
        };
        Ok(Self {
            api_key,
            concurrency: env_number("POPULACE_REQUESTS", 1..=1024)?,
            timeout: seconds("POPULACE_TIMEOUT", 120)?,
            patience: seconds("POPULACE_PATIENCE", 180)?,
            method: env_var("POPULACE_METHOD"),
            picks: env_number("POPULACE_PICKS", 1..=256)?.unwrap_or(8),
        })
    }
}

fn env_number(name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Error> {
    let parse = |text: String| {
        text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            let (low, high) = range.clone().into_inner();
            Error::Setting(format!("{name} must be a whole number from {low} to {high}"))
        })
    };
    env_var(name).map(parse).transpose()
}
