//! Reads the settings for using servers from environment variables.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Map, Value};
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use crate::Error;
use crate::files::env_var;
use crate::usage::earlier_cap;

pub(super) const API_KEY_VARIABLE: &str = "POPULACE_API_KEY";
pub(super) const HEADERS_VARIABLE: &str = "POPULACE_HEADERS";
const FIELDS_VARIABLE: &str = "POPULACE_FIELDS";
const CAP_VARIABLE: &str = "POPULACE_TOKEN_CAP";
/// The fields that each request needs a value of its own for. Only the seed may be removed.
const RESERVED_FIELDS: [&str; 6] = ["model", "messages", "prompt", "stream", "n", "seed"];

pub(super) struct ServerSettings {
    pub(super) api_key: Option<String>,
    /// The user's own headers, which may be secrets too.
    pub(super) headers: HeaderMap,
    /// The user's own fields, as a JSON merge patch for each request.
    pub(super) fields: Map<String, Value>,
    /// The cap on tokens, if the user or the work that is continued has set it, or turned it off.
    pub(super) token_cap: Option<Option<u64>>,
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
            headers: headers()?,
            fields: fields()?,
            token_cap: env_var(CAP_VARIABLE)
                .map(|text| token_cap(&text))
                .transpose()?
                .or(earlier_cap().map(Some)),
            concurrency: env_number("POPULACE_REQUESTS", 1..=1024)?,
            timeout: seconds("POPULACE_TIMEOUT", 120)?,
            patience: seconds("POPULACE_PATIENCE", 180)?,
            method: env_var("POPULACE_METHOD"),
            picks: env_number("POPULACE_PICKS", 1..=256)?.unwrap_or(8),
        })
    }
}

/// Reads a variable that holds a JSON object. An error quotes none of it, since it may be a secret.
fn env_object(name: &str, example: &str) -> Result<Map<String, Value>, Error> {
    let refuse = || Error::Setting(format!("{name} must be a JSON object, such as '{example}'"));
    env_var(name).map_or(Ok(Map::new()), |text| serde_json::from_str(&text).map_err(|_| refuse()))
}

fn headers() -> Result<HeaderMap, Error> {
    let header = |(name, value): (String, Value)| {
        let value = HeaderValue::from_str(value.as_str()?.trim()).ok()?;
        Some((HeaderName::try_from(name).ok()?, value))
    };
    let given = env_object(HEADERS_VARIABLE, r#"{"X-Title": "my study"}"#)?;
    given.into_iter().map(header).collect::<Option<_>>().ok_or_else(|| {
        Error::Setting(format!(
            "{HEADERS_VARIABLE} needs a header's name for each key, and one line of text for each value"
        ))
    })
}

fn fields() -> Result<Map<String, Value>, Error> {
    let mut fields = env_object(FIELDS_VARIABLE, r#"{"reasoning_effort": "low"}"#)?;
    fields.sort_keys();
    let is_set =
        |name: &&str| fields.get(*name).is_some_and(|value| !(*name == "seed" && value.is_null()));
    match RESERVED_FIELDS.into_iter().find(is_set) {
        Some(name) => Err(Error::Setting(format!(
            "{FIELDS_VARIABLE} cannot set `{name}`, which populace chooses for each request"
        ))),
        None => Ok(fields),
    }
}

fn token_cap(text: &str) -> Result<Option<u64>, Error> {
    match text.trim() {
        "none" => Ok(None),
        number => number.replace('_', "").parse().map(Some).map_err(|_| {
            Error::Setting(format!(
                "{CAP_VARIABLE} must be a whole number, such as 5000000, or `none`"
            ))
        }),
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
