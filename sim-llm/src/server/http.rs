//! One request to one server, and what its failure means.

use std::time::Duration;

use serde_json::Value;
use ureq::tls::{RootCerts, TlsConfig};

use super::address::{Address, Settings};

/// Room for a probability for every token of a large vocabulary.
const MAX_REPLY: u64 = 128 << 20;
/// The most of a server's words that a message repeats.
const MAX_WORDS: usize = 400;

pub(super) struct Host {
    pub(super) address: Address,
    agent: ureq::Agent,
    key: Option<String>,
    timeout: Duration,
}

#[derive(Clone, Debug)]
pub(super) struct Trouble {
    pub(super) sort: Sort,
    /// It follows the server's name.
    pub(super) words: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sort {
    Unreachable,
    /// With how long the server asked to be left alone.
    Passing(Option<Duration>),
    /// Status 500, which may pass or may be the request's own doing.
    Stumble,
    /// It cannot do what was asked, or its reply is of no use.
    Refusal,
    /// No request would fare better.
    Final,
}

impl Host {
    pub(super) fn new(address: Address, settings: &Settings) -> Self {
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .user_agent(concat!("populace/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // The prompts and the key go only where the user said.
            .max_redirects(0)
            .max_idle_connections(1024)
            .max_idle_connections_per_host(1024)
            .timeout_connect(Some(settings.timeout.min(Duration::from_secs(10))))
            .timeout_global(Some(settings.timeout));
        let config = if address.is_loopback { config.proxy(None) } else { config };
        let (agent, key) = (config.build().into(), settings.key.clone());
        Self { address, agent, key, timeout: settings.timeout }
    }

    /// With no `body` it is a GET.
    pub(super) fn send(&self, path: &str, body: Option<&Value>) -> Result<Value, Trouble> {
        let mut request = ureq::http::Request::builder().uri(self.address.url(path));
        if let Some(key) = &self.key {
            request = request.header("Authorization", format!("Bearer {key}"));
        }
        let response = match body {
            Some(body) => (request.method("POST").header("Content-Type", "application/json"))
                .body(body.to_string())
                .map(|request| self.agent.run(request)),
            None => request.body(()).map(|request| self.agent.run(request)),
        };
        let response = response.map_err(ureq::Error::from).and_then(|it| it);
        let mut response = response.map_err(|error| self.broken(error))?;
        let wait = response.headers().get("Retry-After").and_then(|it| it.to_str().ok());
        let wait = wait.and_then(|it| Duration::try_from_secs_f64(it.trim().parse().ok()?).ok());
        let status = response.status();
        let bytes = response.body_mut().with_config().limit(MAX_REPLY).read_to_vec();
        let bytes = bytes.map_err(|error| self.broken(error))?;
        let (json, text) =
            (serde_json::from_slice::<Value>(&bytes), String::from_utf8_lossy(&bytes));
        let sort = match status.as_u16() {
            200..300 => Sort::Refusal,
            408 | 429 | 502..=504 | 520..=529 => Sort::Passing(wait),
            500 => Sort::Stumble,
            401..=403 => Sort::Final,
            _ => Sort::Refusal,
        };
        let words = match json {
            Ok(json) if status.is_success() && json["error"].is_null() => return Ok(json),
            Ok(json) => {
                let places = [&json["error"]["message"], &json["error"], &json["message"]];
                let message = places.into_iter().find_map(Value::as_str).unwrap_or(&text);
                format!("answered {status}: {}", self.quoted(message))
            }
            Err(_) if !status.is_success() => format!("answered {status}: {}", self.quoted(&text)),
            Err(_) if text.trim().is_empty() => "sent an empty reply".into(),
            Err(error) if error.is_eof() => {
                format!("sent a reply that is cut short: {}", self.quoted(&text))
            }
            Err(_) => format!("sent a reply that is not JSON: {}", self.quoted(&text)),
        };
        let hint = match (status.as_u16(), &self.key) {
            (401 | 403, None) => "; put its key in POPULACE_API_KEY",
            (401 | 403, Some(_)) => "; check POPULACE_API_KEY",
            (300..=399, _) => "; give the URL that it redirects to",
            _ => "",
        };
        Err(Trouble { sort, words: words + hint })
    }

    /// A server's words, on one line and without the key, which some repeat.
    pub(super) fn quoted(&self, text: &str) -> String {
        let text = self.key.as_ref().map_or(text.into(), |key| text.replace(key, "[the key]"));
        let start = &text[..text.floor_char_boundary(MAX_WORDS)];
        let more = if start.len() < text.len() { "…" } else { "" };
        format!("\"{}{more}\"", start.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    fn broken(&self, error: ureq::Error) -> Trouble {
        use std::io::ErrorKind as Kind;
        use ureq::Error as E;
        let (sort, words) = match &error {
            E::Timeout(ureq::Timeout::Connect | ureq::Timeout::Resolve) => {
                (Sort::Unreachable, "cannot be reached: the connection timed out".into())
            }
            E::Timeout(_) => (
                Sort::Passing(None),
                format!("did not answer within {} s (POPULACE_TIMEOUT)", self.timeout.as_secs()),
            ),
            E::Io(io) => match io.kind() {
                Kind::UnexpectedEof
                | Kind::ConnectionReset
                | Kind::ConnectionAborted
                | Kind::BrokenPipe => (
                    Sort::Passing(None),
                    format!("broke off the connection, so its reply is cut short ({io})"),
                ),
                // A certificate that is not trusted, or TLS on a plain port.
                Kind::InvalidData => (Sort::Final, format!("cannot be used: {io}")),
                _ => (Sort::Unreachable, format!("cannot be reached: {io}")),
            },
            E::HostNotFound | E::ConnectionFailed | E::ConnectProxyFailed(_) => {
                (Sort::Unreachable, format!("cannot be reached: {error}"))
            }
            _ => (Sort::Final, format!("cannot be used: {error}")),
        };
        Trouble { sort, words }
    }
}
