//! Spreads requests over the servers of one model. When a server fails, its requests go to another
//! server or wait for a retry.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::address::ServerAddress;
use super::http::{FailureKind, HttpClient, RequestError};
use super::settings::ServerSettings;
use crate::{Error, Progress};

/// The wait after a server's first failure. It doubles with each further failure.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(20);
/// A request fails for good once it has met status 500 this many times.
const MAX_INTERNAL_ERRORS: u32 = 4;
/// The shortest time between two warnings about one server.
const WARNING_INTERVAL: Duration = Duration::from_secs(600);
/// The most neighbouring items that one worker takes at a time.
const MAX_CHUNK: usize = 16;

pub(super) struct ServerPool {
    servers: Vec<HttpClient>,
    /// The name that the servers know the model by.
    pub(super) model: String,
    /// The most requests that each server is sent at once.
    pub(super) concurrency: usize,
    /// The time to keep retrying while no server answers.
    patience: Duration,
    state: Mutex<PoolState>,
    pub(super) progress: Arc<dyn Progress>,
}

struct PoolState {
    health: Vec<ServerHealth>,
    last_answer: Instant,
}

#[derive(Clone, Default)]
struct ServerHealth {
    /// The number of requests that the server has yet to answer.
    in_flight: usize,
    /// Whether the server has listed the model since it was last unreachable.
    is_verified: bool,
    /// The server's backoff, if it has failed since its last answer.
    backoff: Option<Backoff>,
    last_warning: Option<Instant>,
}

/// A pause in the requests to a server that has failed.
#[derive(Clone)]
struct Backoff {
    /// The number of pauses since the server's last answer.
    count: u32,
    until: Instant,
    /// The message of the latest failure.
    reason: String,
}

/// One worker's access to the pool. It stays with one server while that server is healthy, to make
/// use of the server's prefix cache.
pub(super) struct PoolConnection<'a> {
    pool: &'a ServerPool,
    /// The index of the server that was used last.
    server: usize,
    /// Whether another worker has failed, so that this one should stop.
    is_aborted: &'a AtomicBool,
}

impl ServerPool {
    /// Connects to the servers, of which at least one must be reachable. If no `model` is named,
    /// they must list exactly one.
    pub(super) fn connect(
        addresses: Vec<ServerAddress>,
        model: Option<String>,
        settings: &ServerSettings,
        progress: Arc<dyn Progress>,
    ) -> Result<Self, Error> {
        let health = vec![ServerHealth::default(); addresses.len()];
        let mut pool = Self {
            servers: addresses
                .into_iter()
                .map(|address| HttpClient::new(address, settings))
                .collect(),
            model: model.unwrap_or_default(),
            concurrency: settings.concurrency.unwrap_or(1),
            patience: settings.patience,
            state: Mutex::new(PoolState { health, last_answer: Instant::now() }),
            progress,
        };
        let listings: Vec<_> = std::thread::scope(|scope| {
            let list = |server| scope.spawn(move || HttpClient::send(server, "models", None));
            let threads: Vec<_> = pool.servers.iter().map(list).collect();
            threads.into_iter().map(join).collect()
        });
        let is_unreachable = |listing: &Result<_, RequestError>| {
            listing.as_ref().is_err_and(|error| error.kind == FailureKind::Unreachable)
        };
        if listings.iter().all(is_unreachable) {
            let messages = listings.into_iter().filter_map(Result::err).map(|error| error.message);
            return Err(pool.all_failed_error(messages, ""));
        }
        for (server, listing) in listings.iter().enumerate() {
            if let Err(error) = listing
                && matches!(error.kind, FailureKind::Unreachable | FailureKind::Transient(_))
            {
                pool.back_off(server, error);
            }
        }
        if pool.model.is_empty() {
            let listing = pool.with_connection(|connection| connection.get("models"))?;
            pool.model = match &model_names(&listing)[..] {
                [only] => (*only).into(),
                names => return Err(pool.model_name_error(0, "add #MODEL to the URL", names)),
            };
        }
        for (server, listing) in listings.into_iter().enumerate() {
            match listing {
                Ok(listing) => pool.verify_model(server, &listing)?,
                Err(error) if error.kind == FailureKind::Fatal => {
                    return Err(pool.server_error(server, error));
                }
                Err(_) => {}
            }
        }
        Ok(pool)
    }

    pub(super) fn server_count(&self) -> usize {
        self.servers.len()
    }

    /// Runs `work` with a single connection, on the calling thread.
    pub(super) fn with_connection<T>(&self, work: impl FnOnce(&mut PoolConnection<'_>) -> T) -> T {
        work(&mut PoolConnection { pool: self, server: 0, is_aborted: &AtomicBool::new(false) })
    }

    /// Runs `work` on each item in parallel, and returns the results in the items' order.
    ///
    /// Items are sent in the order of their sort keys, and one worker takes several neighbours. A
    /// server therefore meets a shared prefix while that prefix is still in its cache.
    pub(super) fn map<I: Sync, K: Ord, T: Send>(
        &self,
        items: &[I],
        sort_key: impl Fn(usize) -> K,
        work: impl Fn(&mut PoolConnection<'_>, &I) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        let mut order: Vec<usize> = (0..items.len()).collect();
        order.sort_by_key(|&index| sort_key(index));
        let workers = (self.concurrency * self.servers.len()).min(items.len());
        let chunks: Vec<_> =
            order.chunks((items.len() / (4 * workers).max(1)).clamp(1, MAX_CHUNK)).collect();
        let next_chunk = AtomicUsize::new(0);
        let is_aborted = AtomicBool::new(false);
        let first_error = Mutex::new(None);
        let fail = |error| {
            first_error.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            is_aborted.store(true, Ordering::Relaxed);
        };
        let worker = |number: usize| {
            let server = number % self.servers.len();
            let mut connection = PoolConnection { pool: self, server, is_aborted: &is_aborted };
            let taken =
                std::iter::from_fn(|| chunks.get(next_chunk.fetch_add(1, Ordering::Relaxed)));
            let run = |&index: &usize| Ok((index, work(&mut connection, &items[index])?));
            let results = taken.copied().flatten().map(run);
            results.collect::<Result<Vec<_>, Error>>().map_err(fail).unwrap_or_default()
        };
        let mut results: Vec<_> = std::thread::scope(|scope| {
            let spawn = |number| {
                let thread =
                    std::thread::Builder::new().spawn_scoped(scope, move || worker(number));
                let problem =
                    |error| format!("cannot start a thread ({error}); lower POPULACE_REQUESTS");
                thread.map_err(|error| fail(Error::Backend(problem(error)))).ok()
            };
            let threads: Vec<_> = (0..workers).map_while(spawn).collect();
            threads.into_iter().flat_map(join).collect()
        });
        if let Some(error) = first_error.into_inner().unwrap_or_else(PoisonError::into_inner) {
            return Err(error);
        }
        results.sort_by_key(|&(index, _)| index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    fn state(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Checks that a server lists the model. llama-server answers to any name, so the servers
    /// cannot be relied on to refuse a wrong one.
    fn verify_model(&self, server: usize, listing: &Value) -> Result<(), Error> {
        let names = model_names(listing);
        let model = &self.model;
        let is_this_model = |name: &&str| {
            [Some(*name), name.strip_suffix(":latest"), name.strip_prefix("models/")]
                .contains(&Some(model))
        };
        if !names.iter().any(is_this_model) {
            return Err(self.model_name_error(
                server,
                &format!("it has no model `{model}`"),
                &names,
            ));
        }
        self.state().health[server].is_verified = true;
        Ok(())
    }

    /// Pauses the requests to a server after a failure. The failures of requests that were already
    /// under way do not double the pause.
    fn back_off(&self, server: usize, error: &RequestError) {
        let mut state = self.state();
        let now = Instant::now();
        let health = &mut state.health[server];
        let (count, until) =
            health.backoff.as_ref().map_or((0, now), |backoff| (backoff.count, backoff.until));
        let doubled = FIRST_BACKOFF.saturating_mul(1 << count.min(16)).min(LONGEST_BACKOFF);
        let requested = match error.kind {
            FailureKind::Transient(Some(wait)) => wait,
            _ => Duration::ZERO,
        };
        let wait =
            requested.min(2 * self.patience).max(if until > now { until - now } else { doubled });
        let reason = match requested.as_secs() {
            0 => error.message.clone(),
            seconds => format!("{}, and asked for a wait of {seconds} s", error.message),
        };
        let should_warn = health.last_warning.is_none_or(|time| now > time + WARNING_INTERVAL);
        if should_warn {
            health.last_warning = Some(now);
        }
        health.is_verified &= error.kind != FailureKind::Unreachable;
        health.backoff = Some(Backoff {
            count: count + u32::from(until <= now),
            until: now + wait,
            reason: reason.clone(),
        });
        drop(state);
        if should_warn {
            let url = &self.servers[server].address.base;
            tracing::warn!("the server {url} {reason}; it will be tried again");
        }
    }

    fn model_name_error(&self, server: usize, problem: &str, names: &[&str]) -> Error {
        let client = &self.servers[server];
        let names = names.join(", ");
        let names = if names.is_empty() { "none".into() } else { client.quote(&names) };
        let problem = format!("{problem}; the server lists {names}");
        Error::Reference { reference: client.address.base.clone(), problem }
    }

    fn server_error(&self, server: usize, RequestError { kind, message }: RequestError) -> Error {
        let problem = format!("the server {} {message}", self.servers[server].address.base);
        let is_refusal = matches!(kind, FailureKind::Refusal | FailureKind::Internal);
        Error::Server { problem, is_refusal }
    }

    /// Builds the error for when no server can be used. `messages` has one for each server.
    fn all_failed_error(&self, messages: impl Iterator<Item = String>, ending: &str) -> Error {
        let describe = |(client, message): (&HttpClient, _)| {
            format!("the server {} {message}", client.address.base)
        };
        let failures: Vec<_> = self.servers.iter().zip(messages).map(describe).collect();
        Error::Server { problem: failures.join("; ") + ending, is_refusal: false }
    }
}

impl PoolConnection<'_> {
    pub(super) fn get(&mut self, path: &str) -> Result<Value, Error> {
        self.send(path, None)
    }

    /// Posts `body`, which must be an object, after adding the model's name to it.
    pub(super) fn post(&mut self, path: &str, mut body: Value) -> Result<Value, Error> {
        body["model"] = self.pool.model.as_str().into();
        self.send(path, Some(body))
    }

    /// Builds the error for a useless reply from the server that was used last. `problem` follows
    /// the server's name in the message, and `reply` is quoted after it.
    pub(super) fn unusable(&self, problem: &str, reply: &str) -> Error {
        let message = format!("{problem}: {}", self.pool.servers[self.server].quote(reply));
        self.pool.server_error(self.server, RequestError { kind: FailureKind::Refusal, message })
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
                Err(RequestError { kind: FailureKind::Refusal, .. }) if !is_verified => {
                    health.is_verified = true;
                }
                Err(error) => {
                    drop(state);
                    internal_errors += u32::from(error.kind == FailureKind::Internal);
                    if matches!(error.kind, FailureKind::Refusal | FailureKind::Fatal)
                        || internal_errors == MAX_INTERNAL_ERRORS
                    {
                        return Err(pool.server_error(self.server, error));
                    }
                    // llama-server fails when it samples a text that it cannot encode. With the
                    // same seed it would sample that text again.
                    let seed = body.as_mut().and_then(|body| body.get_mut("seed"));
                    if let Some(seed) = seed.filter(|_| error.kind == FailureKind::Internal) {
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
            if self.is_aborted.load(Ordering::Relaxed) || pool.progress.cancelled() {
                return Err(Error::Cancelled);
            }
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
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// Reads the names from a reply of the `models` endpoint.
fn model_names(listing: &Value) -> Vec<&str> {
    let models = listing["data"].as_array().or(listing.as_array());
    models.into_iter().flatten().filter_map(|model| model["id"].as_str()).collect()
}

/// Waits for a thread, and passes on its panic.
fn join<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
