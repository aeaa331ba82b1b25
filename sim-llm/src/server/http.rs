//! Makes one HTTP request to one server, and classifies its failure.

use std::time::Duration;

use serde_json::Value;
use ureq::http::{HeaderMap, HeaderValue};
use ureq::tls::{RootCerts, TlsConfig};

use super::address::ServerAddress;
use super::http_agent::http_agent;
use super::settings::ServerSettings;
use crate::error::ServerFailure;

/// The largest reply that is read. It has room for a probability for every token of a large
/// vocabulary.
const MAX_REPLY_BYTES: u64 = 128 << 20;
/// The most bytes of a server's reply that an error message quotes.
const MAX_QUOTED_BYTES: usize = 400;
/// A header's value that is shorter than this is not taken for a secret.
const MIN_SECRET_BYTES: usize = 8;

/// The client for one server.
pub(super) struct HttpClient {
    pub(super) address: ServerAddress,
    agent: ureq::Agent,
    headers: HeaderMap,
    /// The key and the user's headers, which are never quoted.
    secrets: Vec<String>,
    timeout: Duration,
}

#[derive(Clone, Debug)]
pub(super) struct RequestError {
    pub(super) kind: FailureKind,
    /// What went wrong, worded to follow the server's name.
    pub(super) message: String,
}

/// The kinds of failure, which decide whether a request is retried.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FailureKind {
    Unreachable,
    /// The failure should pass. The server may have said how long to wait.
    Transient(Option<Duration>),
    /// The server answered with status 500, which may pass or may be caused by the request.
    Internal,
    /// Sending the same request again would not help.
    Final(ServerFailure),
}

const FATAL: FailureKind = FailureKind::Final(ServerFailure::Unavailable);

/// Tells whether an error is a content filter's, as Azure, OpenAI or OpenRouter words it.
fn is_filtered(reply: &Value) -> bool {
    let error = &reply["error"];
    error["code"] == "content_filter"
        || error["code"] == "invalid_prompt"
        || error["metadata"]["reasons"].is_array()
}

impl HttpClient {
    pub(super) fn new(address: ServerAddress, settings: &ServerSettings) -> Self {
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .user_agent(concat!("populace/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // Prompts and the key must go only to the address that the user gave.
            .max_redirects(0)
            .max_idle_connections(1024)
            .max_idle_connections_per_host(1024)
            .timeout_connect(Some(settings.timeout.min(Duration::from_secs(10))))
            .timeout_global(Some(settings.timeout));
        let config = if address.is_loopback { config.proxy(None) } else { config };
        let agent = http_agent(config.build());
        let mut headers = HeaderMap::new();
        if let Some(key) = &settings.api_key {
            let mut add = |name: &'static str, value: String| {
                HeaderValue::try_from(value).map(|value| headers.insert(name, value)).ok();
            };
            add("authorization", format!("Bearer {key}"));
            if address.is_azure {
                add("api-key", key.clone());
            }
        }
        headers.extend(settings.headers.clone());
        let values = settings.headers.values().filter_map(|value| value.to_str().ok());
        let words =
            values.flat_map(str::split_whitespace).filter(|word| word.len() >= MIN_SECRET_BYTES);
        let secrets = settings.api_key.iter().cloned().chain(words.map(String::from)).collect();
        Self { address, agent, headers, secrets, timeout: settings.timeout }
    }

    /// Sends a POST request, or a GET request if there is no `body`.
    pub(super) fn send(&self, path: &str, body: Option<&Value>) -> Result<Value, RequestError> {
        let mut request = ureq::http::Request::builder().uri(self.address.url(path));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let response = match body {
            Some(body) => (request.method("POST").header("Content-Type", "application/json"))
                .body(body.to_string())
                .map(|request| self.agent.run(request)),
            None => request.body(()).map(|request| self.agent.run(request)),
        };
        let response = response.map_err(ureq::Error::from).and_then(|outcome| outcome);
        let mut response = response.map_err(|error| self.transport_error(error))?;
        let wait = response.headers().get("Retry-After").and_then(|header| header.to_str().ok());
        let wait =
            wait.and_then(|seconds| Duration::try_from_secs_f64(seconds.trim().parse().ok()?).ok());
        let status = response.status();
        let bytes = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec();
        let bytes = bytes.map_err(|error| self.transport_error(error))?;
        let json = serde_json::from_slice::<Value>(&bytes);
        let text = String::from_utf8_lossy(&bytes);
        let kind = match status.as_u16() {
            200..300 => FailureKind::Final(ServerFailure::Garbled),
            429 if json
                .as_ref()
                .is_ok_and(|json| json["error"]["code"] == "insufficient_quota") =>
            {
                FATAL
            }
            408 | 429 | 502..=504 | 520..=529 => FailureKind::Transient(wait),
            500 => FailureKind::Internal,
            402 => FATAL,
            _ if json.as_ref().is_ok_and(is_filtered) => {
                FailureKind::Final(ServerFailure::Unanswered)
            }
            _ => FailureKind::Final(ServerFailure::Rejected),
        };
        let message = match json {
            Ok(json) if status.is_success() && json["error"].is_null() => return Ok(json),
            Ok(json) => {
                let candidates = [
                    &json["error"]["message"],
                    &json[0]["error"]["message"],
                    &json["error"],
                    &json["message"],
                ];
                let detail = candidates.into_iter().find_map(Value::as_str).unwrap_or(&text);
                format!("answered {status}: {}", self.quote(detail))
            }
            Err(_) if !status.is_success() => format!("answered {status}: {}", self.quote(&text)),
            Err(_) if text.trim().is_empty() => "sent an empty reply".into(),
            Err(error) if error.is_eof() => {
                format!("sent a reply that is cut short: {}", self.quote(&text))
            }
            Err(_) => format!("sent a reply that is not JSON: {}", self.quote(&text)),
        };
        let hint = match (status.as_u16(), self.secrets.is_empty()) {
            _ if kind == FailureKind::Final(ServerFailure::Unanswered) => "",
            (401 | 403, true) => "; put its key in POPULACE_API_KEY",
            (401 | 403, false) => "; check POPULACE_API_KEY",
            (300..=399, _) => "; give the URL that it redirects to",
            _ => "",
        };
        Err(RequestError { kind, message: message + hint })
    }

    /// Quotes a server's text on one line. It hides the secrets, which some servers repeat.
    pub(super) fn quote(&self, text: &str) -> String {
        let text =
            self.secrets.iter().fold(text.to_owned(), |text, key| text.replace(key, "[the key]"));
        let start = &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)];
        let more = if start.len() < text.len() { "…" } else { "" };
        format!("\"{}{more}\"", start.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    fn transport_error(&self, error: ureq::Error) -> RequestError {
        use std::io::ErrorKind;
        use ureq::Error as E;
        let (kind, message) = match &error {
            E::Timeout(ureq::Timeout::Connect | ureq::Timeout::Resolve) => {
                (FailureKind::Unreachable, "cannot be reached: the connection timed out".into())
            }
            E::Timeout(_) => (
                FailureKind::Transient(None),
                format!("did not answer within {} s (POPULACE_TIMEOUT)", self.timeout.as_secs()),
            ),
            E::Io(io) => match io.kind() {
                ErrorKind::UnexpectedEof
                | ErrorKind::ConnectionReset
                | ErrorKind::ConnectionAborted
                | ErrorKind::BrokenPipe => (
                    FailureKind::Transient(None),
                    format!("broke off the connection, so its reply is cut short ({io})"),
                ),
                // This means an untrusted certificate, or TLS on a plain port.
                ErrorKind::InvalidData => (FATAL, format!("cannot be used: {io}")),
                _ => (FailureKind::Unreachable, format!("cannot be reached: {io}")),
            },
            E::HostNotFound | E::ConnectionFailed | E::ConnectProxyFailed(_) => {
                (FailureKind::Unreachable, format!("cannot be reached: {error}"))
            }
            _ => (FATAL, format!("cannot be used: {error}")),
        };
        RequestError { kind, message }
    }
}
