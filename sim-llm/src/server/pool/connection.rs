//! Sends one worker's requests to the pool's servers, and counts their tokens.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::ServerPool;
use crate::Error;
use crate::error::ServerFailure;
use crate::server::http::{FailureKind, RequestError};
use crate::usage::ServerUsage;

/// A request fails for good once it has met status 500 this many times.
const MAX_INTERNAL_ERRORS: u32 = 6;
/// After this many of those, the request's seed is changed.
const ERRORS_BEFORE_NEW_SEED: u32 = 3;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// One worker's access to the pool. It stays with one server while that server is healthy, to make
/// use of the server's prefix cache.
pub(crate) struct PoolConnection<'a> {
    pub(super) pool: &'a ServerPool,
    /// The index of the server that was used last.
    pub(super) server: usize,
    /// Whether another worker has failed, so that this one should stop.
    pub(super) is_aborted: &'a AtomicBool,
}

impl PoolConnection<'_> {
    pub(crate) fn model(&self) -> &str {
        &self.pool.model
    }

    pub(crate) fn get(&mut self, path: &str) -> Result<Value, Error> {
        self.send(path, None)
    }

    /// Gets an endpoint that only some servers have. The others give null.
    pub(crate) fn get_if_present(&mut self, path: &str) -> Result<Value, Error> {
        self.get(path)
            .or_else(|error| if error.is_refusal() { Ok(Value::Null) } else { Err(error) })
    }

    /// Posts `body`, which must be an object, after adding the model's name to it.
    pub(crate) fn post(&mut self, path: &str, mut body: Value) -> Result<Value, Error> {
        body["model"] = self.model().into();
        self.send(path, Some(body))
    }

    /// Posts a request that runs the model, unless the cap is reached, and counts its tokens.
    pub(crate) fn complete(&mut self, path: &str, body: Value) -> Result<Value, Error> {
        self.pool.meter.check_cap()?;
        let reply = self.post(path, body.clone())?;
        self.count(ServerUsage::of_reply(&body, &reply));
        Ok(reply)
    }

    /// Posts a request for exact scores. It gets the user's fields too, but they change none of
    /// its own.
    pub(crate) fn score(&mut self, path: &str, mut body: Value) -> Result<Value, Error> {
        for (name, value) in &self.pool.own_fields {
            if body[name].is_null() && !value.is_null() {
                body[name] = value.clone();
            }
        }
        self.complete(path, body)
    }

    pub(crate) fn count(&self, usage: ServerUsage) {
        self.pool.meter.add(usage);
    }

    /// Warns, unless the pool has done so before.
    pub(crate) fn warn_once(&self, warning: &str) {
        if !self.pool.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!("{warning}; any more are only counted");
        }
    }

    /// Waits for `duration`, or for an eighth of the pool's patience if that is less.
    pub(crate) fn pause(&self, duration: Duration) -> Result<(), Error> {
        let end = Instant::now() + duration.min(self.pool.patience / 8);
        while Instant::now() < end {
            self.check_cancelled()?;
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Builds the error for a request that the server last used cannot answer. `problem` follows
    /// the server's name in the message.
    pub(crate) fn rejected(&self, problem: &str) -> Error {
        self.failure(ServerFailure::Rejected, problem, "")
    }

    /// Builds the error for an unreadable `reply`, which is quoted after the `problem`.
    pub(crate) fn garbled(&self, problem: &str, reply: &str) -> Error {
        self.failure(ServerFailure::Garbled, problem, reply)
    }

    /// Builds the error for a `reply` that holds no answer.
    pub(crate) fn unanswered(&self, problem: &str, reply: &str) -> Error {
        self.failure(ServerFailure::Unanswered, problem, reply)
    }

    fn failure(&self, kind: ServerFailure, problem: &str, reply: &str) -> Error {
        let message = match reply {
            "" => problem.into(),
            reply => format!("{problem}: {}", self.pool.servers[self.server].quote(reply)),
        };
        self.pool
            .server_error(self.server, RequestError { kind: FailureKind::Final(kind), message })
    }

    fn check_cancelled(&self) -> Result<(), Error> {
        match self.is_aborted.load(Ordering::Relaxed) || self.pool.progress.cancelled() {
            true => Err(Error::Cancelled),
            false => Ok(()),
        }
    }

    /// Sends a request, and retries it on any server until it succeeds or cannot succeed. A server
    /// that is not yet verified is first asked for its list of models.
    fn send(&mut self, path: &str, mut body: Option<Value>) -> Result<Value, Error> {
        let pool = self.pool;
        let mut first_failure = None;
        let mut internal_errors = 0;
        loop {
            let is_verified = self.acquire_server(&mut first_failure)? || pool.model.is_empty();
            let client = &pool.servers[self.server];
            let reply = if is_verified {
                client.send(path, body.as_ref())
            } else {
                client.send("models", None)
            };
            let mut state = pool.state();
            let health = &mut state.health[self.server];
            health.in_flight -= 1;
            match reply {
                Ok(reply) if is_verified => {
                    health.backoff.take_if(|backoff| backoff.until <= Instant::now());
                    state.last_answer = Instant::now();
                    return Ok(reply);
                }
                Ok(listing) => {
                    drop(state);
                    pool.verify_model(self.server, &listing)?;
                }
                // Some hosted services list no models, and refuse a wrong name themselves.
                Err(RequestError { kind: FailureKind::Final(kind), .. })
                    if !is_verified && kind != ServerFailure::Unavailable =>
                {
                    health.is_verified = true;
                }
                Err(error) => {
                    drop(state);
                    internal_errors += u32::from(error.kind == FailureKind::Internal);
                    if matches!(error.kind, FailureKind::Final(_))
                        || internal_errors == MAX_INTERNAL_ERRORS
                    {
                        return Err(pool.server_error(self.server, error));
                    }
                    // llama-server fails when it samples a text that it cannot encode. With the
                    // same seed it would sample that text again.
                    let seed = body.as_mut().and_then(|body| body.get_mut("seed"));
                    if let Some(seed) = seed.filter(|_| internal_errors >= ERRORS_BEFORE_NEW_SEED) {
                        *seed = (seed.as_u64().unwrap_or(0) ^ u64::from(internal_errors)).into();
                    }
                    pool.back_off(self.server, &error);
                    first_failure.get_or_insert_with(Instant::now);
                }
            }
        }
    }

    /// Waits for a server that can take another request, and returns whether it is verified.
    fn acquire_server(&mut self, first_failure: &mut Option<Instant>) -> Result<bool, Error> {
        let pool = self.pool;
        let count = pool.servers.len();
        loop {
            self.check_cancelled()?;
            let mut state = pool.state();
            let now = Instant::now();
            let backoffs = || state.health.iter().map(|health| health.backoff.as_ref());
            // `None` sorts first, so there is a soonest retry only if every server has failed.
            if let Some(soonest) = backoffs().map(|backoff| Some(backoff?.until)).min().flatten() {
                let since = (*first_failure.get_or_insert(now)).max(state.last_answer);
                if soonest.max(now) > since + pool.patience {
                    let reasons = backoffs().flatten().map(|backoff| backoff.reason.clone());
                    let seconds = pool.patience.as_secs();
                    let ending =
                        format!("; no more than {seconds} s is waited (POPULACE_PATIENCE)");
                    return Err(pool.all_failed_error(reasons, &ending));
                }
            }
            // A server that has failed gets one request at a time, until it answers.
            let has_room = |&server: &usize| {
                let health = &state.health[server];
                match &health.backoff {
                    Some(backoff) => backoff.until <= now && health.in_flight == 0,
                    None => health.in_flight < pool.concurrency,
                }
            };
            if let Some(server) = (0..count).map(|step| (self.server + step) % count).find(has_room)
            {
                self.server = server;
                state.health[server].in_flight += 1;
                return Ok(state.health[server].is_verified);
            }
            drop(state);
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
