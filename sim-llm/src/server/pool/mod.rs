//! Spreads requests over the servers of one model. When a server fails, its requests go to another
//! server or wait for a retry.

mod connection;
mod listing;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

pub(super) use self::connection::PoolConnection;
use super::address::ServerAddress;
use super::http::{FailureKind, HttpClient, RequestError};
use super::settings::ServerSettings;
use crate::error::ServerFailure;
use crate::usage::UsageMeter;
use crate::{Error, Progress};

/// The wait after a server's first failure. It doubles with each further failure.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(20);
/// The shortest time between two warnings about one server.
const WARNING_INTERVAL: Duration = Duration::from_secs(600);
/// The most neighbouring items that one worker takes at a time.
const MAX_CHUNK: usize = 16;

pub(super) struct ServerPool {
    servers: Vec<HttpClient>,
    /// The name that the servers know the model by.
    pub(super) model: String,
    /// The first list of models that a server gave, if any did.
    listing: Value,
    /// The user's own fields.
    own_fields: Map<String, Value>,
    pub(super) meter: UsageMeter,
    has_warned: AtomicBool,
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
    /// Whether the server's model has been checked since it was last unreachable.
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
            listing: Value::Null,
            own_fields: settings.fields.clone(),
            meter: UsageMeter::with_cap(settings.token_cap.flatten()),
            has_warned: AtomicBool::new(false),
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
        pool.find_model(listings)?;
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

    fn server_error(&self, server: usize, RequestError { kind, message }: RequestError) -> Error {
        let problem = format!("the server {} {message}", self.servers[server].address.base);
        let kind = match kind {
            FailureKind::Final(kind) => kind,
            FailureKind::Internal => ServerFailure::Rejected,
            FailureKind::Unreachable | FailureKind::Transient(_) => ServerFailure::Unavailable,
        };
        Error::Server { problem, kind }
    }

    /// Builds the error for when no server can be used. `messages` has one for each server.
    fn all_failed_error(&self, messages: impl Iterator<Item = String>, ending: &str) -> Error {
        let describe = |(client, message): (&HttpClient, _)| {
            format!("the server {} {message}", client.address.base)
        };
        let failures: Vec<_> = self.servers.iter().zip(messages).map(describe).collect();
        Error::Server { problem: failures.join("; ") + ending, kind: ServerFailure::Unavailable }
    }
}

/// Waits for a thread, and passes on its panic.
fn join<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
