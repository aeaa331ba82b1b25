//! The servers of one model, as one: work is spread over them, and goes to another or waits when
//! one is in trouble.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::address::{Address, Settings};
use super::http::{Host, Sort, Trouble};
use crate::{Error, Progress};

/// The first and the longest rest of a server in trouble.
const BACK_OFF: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(20));
/// How often one request may meet status 500.
const STUMBLES: u32 = 4;
const WARN_EVERY: Duration = Duration::from_secs(600);
/// The most neighbours that one worker takes at a time.
const RUN: usize = 16;

pub(super) struct Fleet {
    hosts: Vec<Host>,
    /// As the servers know it.
    pub(super) model: String,
    /// At once, to each server.
    pub(super) requests: usize,
    patience: Duration,
    state: Mutex<State>,
    pub(super) progress: Arc<dyn Progress>,
}

struct State {
    health: Vec<Health>,
    last_answer: Instant,
}

#[derive(Clone, Default)]
struct Health {
    busy: usize,
    /// Whether it has listed the model since it was last out of reach.
    is_vetted: bool,
    /// Since its last answer: the rests that it has had, the end of the last, and why.
    rests: Option<(u32, Instant, String)>,
    warned: Option<Instant>,
}

/// One worker's way to the servers. It keeps to one while that is well, for its prefix cache.
pub(super) struct Line<'a> {
    pub(super) fleet: &'a Fleet,
    host: usize,
    /// Whether another worker has failed.
    is_over: &'a AtomicBool,
}

impl Fleet {
    /// At least one server must be there. With no `model`, it is the only one that they list.
    pub(super) fn connect(
        addresses: Vec<Address>,
        model: Option<String>,
        settings: &Settings,
        progress: Arc<dyn Progress>,
    ) -> Result<Self, Error> {
        let hosts: Vec<_> = addresses.into_iter().map(|it| Host::new(it, settings)).collect();
        let health = vec![Health::default(); hosts.len()];
        let state = Mutex::new(State { health, last_answer: Instant::now() });
        let (model, patience) = (model.unwrap_or_default(), settings.patience);
        let requests = settings.requests.unwrap_or(1);
        let mut fleet = Self { hosts, model, requests, patience, state, progress };
        let listings: Vec<_> = std::thread::scope(|scope| {
            let list = |host| scope.spawn(move || Host::send(host, "models", None));
            let threads: Vec<_> = fleet.hosts.iter().map(list).collect();
            threads.into_iter().map(joined).collect()
        });
        let is_away =
            |it: &Result<_, Trouble>| it.as_ref().is_err_and(|it| it.sort == Sort::Unreachable);
        if listings.iter().all(is_away) {
            let troubles = listings.into_iter().filter_map(Result::err).enumerate();
            return Err(fleet.dead(troubles.map(|(at, it)| (at, it.words)), ""));
        }
        for (at, listing) in listings.iter().enumerate() {
            if let Err(trouble @ Trouble { sort: Sort::Unreachable | Sort::Passing(_), .. }) =
                listing
            {
                fleet.rest(at, trouble);
            }
        }
        if fleet.model.is_empty() {
            let listing = fleet.alone(|line| line.get("models"))?;
            fleet.model = match &listed(&listing)[..] {
                [only] => (*only).into(),
                all => return Err(fleet.misnamed(0, "add #MODEL to the URL", all)),
            };
        }
        for (at, listing) in listings.into_iter().enumerate() {
            match listing {
                Ok(listing) => fleet.vet(at, &listing)?,
                Err(trouble @ Trouble { sort: Sort::Final, .. }) => {
                    return Err(fleet.error(at, trouble));
                }
                Err(_) => {}
            }
        }
        Ok(fleet)
    }

    pub(super) fn servers(&self) -> usize {
        self.hosts.len()
    }

    pub(super) fn alone<T>(&self, work: impl FnOnce(&mut Line<'_>) -> T) -> T {
        work(&mut Line { fleet: self, host: 0, is_over: &AtomicBool::new(false) })
    }

    /// The `work` on each item, in their order. They are sent in the order of their keys, and
    /// neighbours by one worker, so that a server meets a shared opening while it still has it.
    pub(super) fn each<I: Sync, K: Ord, T: Send>(
        &self,
        items: &[I],
        key: impl Fn(usize) -> K,
        work: impl Fn(&mut Line<'_>, &I) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        let mut order: Vec<usize> = (0..items.len()).collect();
        order.sort_by_key(|&at| key(at));
        let workers = (self.requests * self.hosts.len()).min(items.len());
        let runs: Vec<_> =
            order.chunks((items.len() / (4 * workers).max(1)).clamp(1, RUN)).collect();
        let (next, is_over, failure) =
            (AtomicUsize::new(0), AtomicBool::new(false), Mutex::new(None));
        let fail = |error| {
            failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            is_over.store(true, Ordering::Relaxed);
        };
        let worker = |number: usize| {
            let mut line = Line { fleet: self, host: number % self.hosts.len(), is_over: &is_over };
            let taken = std::iter::from_fn(|| runs.get(next.fetch_add(1, Ordering::Relaxed)));
            let done = taken.copied().flatten().map(|&at| Ok((at, work(&mut line, &items[at])?)));
            done.collect::<Result<Vec<_>, Error>>().map_err(fail).unwrap_or_default()
        };
        let mut done: Vec<_> = std::thread::scope(|scope| {
            let spawn = |number| {
                let thread =
                    std::thread::Builder::new().spawn_scoped(scope, move || worker(number));
                let problem =
                    |error| format!("cannot start a thread ({error}); lower POPULACE_REQUESTS");
                thread.map_err(|error| fail(Error::Backend(problem(error)))).ok()
            };
            let threads: Vec<_> = (0..workers).map_while(spawn).collect();
            threads.into_iter().flat_map(joined).collect()
        });
        if let Some(error) = failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
            return Err(error);
        }
        done.sort_by_key(|it| it.0);
        Ok(done.into_iter().map(|it| it.1).collect())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// llama-server answers to any name, so it is not left to the servers to refuse a wrong one.
    fn vet(&self, host: usize, listing: &Value) -> Result<(), Error> {
        let (names, model) = (listed(listing), &self.model);
        let is_it = |name: &&str| {
            [Some(*name), name.strip_suffix(":latest"), name.strip_prefix("models/")]
                .contains(&Some(model))
        };
        if !names.iter().any(is_it) {
            return Err(self.misnamed(host, &format!("it has no model `{model}`"), &names));
        }
        self.state().health[host].is_vetted = true;
        Ok(())
    }

    fn misnamed(&self, host: usize, problem: &str, names: &[&str]) -> Error {
        let (host, names) = (&self.hosts[host], names.join(", "));
        let names = if names.is_empty() { "none".into() } else { host.quoted(&names) };
        let problem = format!("{problem}; the server lists {names}");
        Error::Reference { reference: host.address.base.clone(), problem }
    }

    /// Leaves a server alone for a while. Requests that were already under way add nothing to that.
    fn rest(&self, host: usize, trouble: &Trouble) {
        let (mut state, now) = (self.state(), Instant::now());
        let health = &mut state.health[host];
        let (count, until) = health.rests.as_ref().map_or((0, now), |it| (it.0, it.1));
        let usual = BACK_OFF.0.saturating_mul(1 << count.min(16)).min(BACK_OFF.1);
        let asked =
            if let Sort::Passing(Some(asked)) = trouble.sort { asked } else { Duration::ZERO };
        let end =
            now + asked.min(2 * self.patience).max(if until > now { until - now } else { usual });
        let words = match asked.as_secs() {
            0 => trouble.words.clone(),
            seconds => format!("{}, and asked for a wait of {seconds} s", trouble.words),
        };
        let is_news = health.warned.is_none_or(|at| now > at + WARN_EVERY);
        health.warned = health.warned.filter(|_| !is_news).or(Some(now));
        health.is_vetted &= trouble.sort != Sort::Unreachable;
        health.rests = Some((count + u32::from(until <= now), end, words.clone()));
        drop(state);
        if is_news {
            tracing::warn!(
                "the server {} {words}; it will be tried again",
                self.hosts[host].address.base
            );
        }
    }

    fn error(&self, host: usize, Trouble { sort, words }: Trouble) -> Error {
        let problem = format!("the server {} {words}", self.hosts[host].address.base);
        Error::Server { problem, is_refusal: matches!(sort, Sort::Refusal | Sort::Stumble) }
    }

    fn dead(&self, troubles: impl Iterator<Item = (usize, String)>, ending: &str) -> Error {
        let line =
            |(at, words): (usize, _)| format!("the server {} {words}", self.hosts[at].address.base);
        let problem = troubles.map(line).collect::<Vec<_>>().join("; ") + ending;
        Error::Server { problem, is_refusal: false }
    }
}

impl Line<'_> {
    pub(super) fn get(&mut self, path: &str) -> Result<Value, Error> {
        self.send(path, None)
    }

    /// `body` is an object, and gets the model's name.
    pub(super) fn post(&mut self, path: &str, mut body: Value) -> Result<Value, Error> {
        body["model"] = self.fleet.model.as_str().into();
        self.send(path, Some(body))
    }

    /// The last server's reply is of no use. It `did` something, and these were its words.
    pub(super) fn unusable(&self, did: &str, said: &str) -> Error {
        let words = format!("{did}: {}", self.fleet.hosts[self.host].quoted(said));
        self.fleet.error(self.host, Trouble { sort: Sort::Refusal, words })
    }

    fn send(&mut self, path: &str, mut body: Option<Value>) -> Result<Value, Error> {
        let (fleet, mut failed_at, mut stumbles) = (self.fleet, None, 0);
        loop {
            let is_vetted = self.take_host(&mut failed_at)? || fleet.model.is_empty();
            let host = &fleet.hosts[self.host];
            let reply =
                if is_vetted { host.send(path, body.as_ref()) } else { host.send("models", None) };
            let mut state = fleet.state();
            state.health[self.host].busy -= 1;
            match reply {
                Ok(reply) if is_vetted => {
                    state.health[self.host].rests.take_if(|it| it.1 <= Instant::now());
                    state.last_answer = Instant::now();
                    return Ok(reply);
                }
                Ok(listing) => {
                    drop(state);
                    fleet.vet(self.host, &listing)?;
                }
                // Some hosted services list nothing, and refuse a wrong name themselves.
                Err(Trouble { sort: Sort::Refusal, .. }) if !is_vetted => {
                    state.health[self.host].is_vetted = true;
                }
                Err(trouble) => {
                    drop(state);
                    stumbles += u32::from(trouble.sort == Sort::Stumble);
                    if matches!(trouble.sort, Sort::Refusal | Sort::Final) || stumbles == STUMBLES {
                        return Err(fleet.error(self.host, trouble));
                    }
                    // llama-server fails on a text that it draws and cannot encode, and would draw it again.
                    let seed = body.as_mut().and_then(|body| body.get_mut("seed"));
                    if let Some(seed) = seed.filter(|_| trouble.sort == Sort::Stumble) {
                        *seed = (seed.as_u64().unwrap_or(0) ^ u64::from(stumbles)).into();
                    }
                    fleet.rest(self.host, &trouble);
                    failed_at.get_or_insert_with(Instant::now);
                }
            }
        }
    }

    /// Waits for a server that is not resting and has room, and returns whether it is vetted.
    fn take_host(&mut self, failed_at: &mut Option<Instant>) -> Result<bool, Error> {
        let (fleet, count) = (self.fleet, self.fleet.hosts.len());
        loop {
            if self.is_over.load(Ordering::Relaxed) || fleet.progress.cancelled() {
                return Err(Error::Cancelled);
            }
            let (mut state, now) = (fleet.state(), Instant::now());
            let ends = state.health.iter().map(|it| it.rests.as_ref().map(|it| it.1));
            if let Some(soonest) = ends.min().flatten() {
                let since = (*failed_at.get_or_insert(now)).max(state.last_answer);
                if soonest.max(now) > since + fleet.patience {
                    let troubles = state.health.iter().filter_map(|it| Some(it.rests.clone()?.2));
                    let seconds = fleet.patience.as_secs();
                    let ending =
                        format!("; no more than {seconds} s is waited (POPULACE_PATIENCE)");
                    return Err(fleet.dead(troubles.enumerate(), &ending));
                }
            }
            // One that has been in trouble gets one request at a time, until it answers.
            let has_room = |&at: &usize| match &state.health[at] {
                Health { rests: Some((_, until, _)), busy, .. } => *until <= now && *busy == 0,
                Health { busy, .. } => *busy < fleet.requests,
            };
            if let Some(at) = (0..count).map(|step| (self.host + step) % count).find(has_room) {
                (self.host, state.health[at].busy) = (at, state.health[at].busy + 1);
                return Ok(state.health[at].is_vetted);
            }
            drop(state);
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn listed(listing: &Value) -> Vec<&str> {
    let models = listing["data"].as_array().or(listing.as_array());
    models.into_iter().flatten().filter_map(|model| model["id"].as_str()).collect()
}

fn joined<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
