//! Shows progress and log lines while a command works, and handles Ctrl-C. If stderr is not a
//! terminal, progress is a plain line now and then. With `--json-log`, each line is a JSON object.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use sim_llm::Progress;
use sim_runner::{Stage, Watcher};
use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::prelude::*;

use super::eta::Eta;
use super::exit_status::INTERRUPTED;
use super::layout::{duration, escape_json, printable};
use super::profile::Profile;

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(15);
const JSON_LINE_EVERY: Duration = Duration::from_millis(200);
/// If the work reports nothing for this long, the time since its last report is shown.
const PULSE: Duration = Duration::from_secs(1);
/// The crates under Hugging Face's client, which log every frame of a download.
const HTTP_CRATES: [&str; 2] = ["h2", "hyper_util"];
/// The progress bar has this many steps.
const BAR_STEPS: u64 = 1000;

/// Reports a command's progress on stderr, and counts the user's interruptions.
pub(crate) struct Console {
    bar: ProgressBar,
    is_json: bool,
    state: Mutex<ConsoleState>,
    interrupts: AtomicU32,
}

struct ConsoleState {
    /// The current stage and its estimate, which are `None` between stages.
    eta: Option<(Stage, Eta)>,
    began: Instant,
    task: String,
    /// The latest detail that the work gave about its progress between two ticks.
    detail: String,
    /// The latest report of progress: its fraction, its message and its time.
    latest: Option<(f64, String, Instant)>,
    printed: Instant,
    /// The notes that have been shown. A model may be loaded many times, with the same notes each
    /// time.
    notes: HashSet<String>,
}

impl Console {
    /// Creates the console, and installs it as the logger and the Ctrl-C handler. A dialogue over
    /// stdin and stdout has no progress bar, which would be drawn over what is typed.
    pub(crate) fn install(
        verbose: bool,
        is_json: bool,
        is_dialogue: bool,
        profile: Option<Profile>,
    ) -> Arc<Self> {
        let style = ProgressStyle::with_template("{bar:20} {wide_msg}");
        let bar = if is_json || is_dialogue {
            ProgressBar::hidden()
        } else {
            ProgressBar::new(BAR_STEPS)
        };
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let state = ConsoleState {
            eta: None,
            began: Instant::now(),
            task: String::new(),
            detail: String::new(),
            latest: None,
            printed: Instant::now(),
            notes: HashSet::new(),
        };
        let console = Arc::new(Self {
            bar,
            is_json,
            state: Mutex::new(state),
            interrupts: AtomicU32::new(0),
        });
        let logger = console.clone();
        let level = if verbose { LevelFilter::DEBUG } else { LevelFilter::WARN };
        // A user's own program may have a logger already.
        let log = tracing_subscriber::fmt::layer()
            .without_time()
            .with_ansi(false)
            .with_target(verbose)
            .with_writer(move || LogLine(logger.clone()))
            .with_filter(
                Targets::new()
                    .with_default(level)
                    .with_targets(HTTP_CRATES.map(|name| (name, LevelFilter::WARN))),
            );
        let profile = profile.map(|profile| profile.with_filter(filter_fn(Profile::wants)));
        let subscriber = tracing_subscriber::registry().with(log).with(profile);
        let _ = tracing::subscriber::set_global_default(subscriber);
        if !is_dialogue {
            let clock = console.clone();
            std::thread::spawn(move || {
                loop {
                    std::thread::sleep(PULSE);
                    clock.pulse();
                }
            });
        }
        let handler = console.clone();
        if let Err(error) = ctrlc::set_handler(move || handler.interrupt()) {
            tracing::debug!("an interruption will not stop the run cleanly: {error}");
        }
        console
    }

    /// Clears the progress bar. Until another stage starts, an interruption quits at once, because
    /// there is nothing to save.
    pub(crate) fn end_stage(&self) {
        let mut state = self.state();
        state.eta = None;
        state.latest = None;
        self.bar.finish_and_clear();
    }

    /// Prints a line on stderr. In a JSON log, the line's first word decides its level.
    pub(crate) fn say(&self, line: &str) {
        let level =
            ["warning", "DEBUG", "INFO"].into_iter().find(|prefix| line.starts_with(prefix));
        let level =
            level.map_or("note", |prefix| if prefix == "warning" { prefix } else { "debug" });
        self.write(line, json!({ "log": printable(line), "level": level }));
    }

    pub(crate) fn fail(&self, problem: &str) {
        self.write(&format!("error: {problem}"), json!({ "error": printable(problem) }));
    }

    /// Writes either the `plain` or the `json` line to stderr, without breaking up the progress
    /// bar.
    fn write(&self, plain: &str, json: Value) {
        let line = if self.is_json { escape_json(&json.to_string()) } else { printable(plain) };
        let written = self.bar.suspend(|| io::stderr().write_all((line + "\n").as_bytes()));
        // A broken pipe means that the program that was following the run has gone, as when a
        // notebook's kernel restarts.
        if self.is_json && written.is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            self.interrupts.fetch_max(1, Ordering::Relaxed);
        }
    }

    fn interrupt(&self) {
        if self.state().eta.as_ref().is_none_or(|(stage, _)| !stage.stops) {
            self.quit();
        }
        match self.interrupts.fetch_add(1, Ordering::Relaxed) {
            0 => {
                self.say("Stopping after this tick. Interrupt again to break off the model's work.")
            }
            1 => self.say("Interrupt again to quit at once, and keep only the last checkpoint."),
            _ => self.quit(),
        }
    }

    fn quit(&self) -> ! {
        self.bar.finish_and_clear();
        sim_data::exit_without_unfinished_files(INTERRUPTED.into())
    }

    fn state(&self) -> MutexGuard<'_, ConsoleState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Redraws the latest progress with its age, to show that silent work is still going on.
    fn pulse(&self) {
        let mut state = self.state();
        if let Some((fraction, message, reported_at)) =
            state.latest.clone().filter(|(_, _, reported_at)| reported_at.elapsed() >= PULSE)
        {
            let message = format!("{message} ({})", duration(reported_at.elapsed().as_secs_f64()));
            self.draw(&mut state, fraction, message, false);
        }
    }

    fn show(&self, state: &mut ConsoleState, fraction: f64, message: String, is_new: bool) {
        state.latest = Some((fraction, message.clone(), Instant::now()));
        self.draw(state, fraction, message, is_new);
    }

    fn draw(&self, state: &mut ConsoleState, fraction: f64, message: String, is_new: bool) {
        if self.bar.is_finished() {
            self.bar.reset();
        }
        self.bar.set_position((fraction * BAR_STEPS as f64) as u64);
        let gap = if self.is_json { JSON_LINE_EVERY } else { PLAIN_LINE_EVERY };
        if self.bar.is_hidden() && (is_new || state.printed.elapsed() >= gap) {
            self.write(&message, json!({ "progress": fraction, "message": message }));
            state.printed = Instant::now();
        }
        self.bar.set_message(printable(&message));
    }

    /// Updates the current stage's estimate, and shows the new progress.
    fn advance(&self, update: impl FnOnce(Stage, &mut Eta, f64)) {
        let mut state = self.state();
        let now = state.began.elapsed().as_secs_f64();
        let detail = state.detail.clone();
        let Some((stage, eta)) = &mut state.eta else { return };
        update(*stage, eta, now);
        let mut parts = vec![stage.task.to_owned()];
        if eta.ticks > 0 {
            parts.push(format!("{} {} of {}", stage.unit, stage.from + eta.tick, stage.to));
        }
        parts.extend(Some(detail).filter(|detail| !detail.is_empty()));
        if eta.tokens > 0 {
            let limit =
                eta.budget.map(|budget| format!(" of {}", HumanCount(budget))).unwrap_or_default();
            parts.push(format!("{}{limit} tokens", HumanCount(eta.tokens)));
        }
        let left = eta.seconds_left();
        parts.extend(left.map(|left| format!("ETA {}", duration(left))));
        self.show(&mut state, left.map_or(0.0, |left| now / (now + left)), parts.join(", "), false);
    }
}

impl Progress for Console {
    fn bytes(&self, task: &str, done: u64, total: u64) {
        let mut state = self.state();
        let is_new = state.task != task;
        task.clone_into(&mut state.task);
        let message = format!("{task}: {} of {}", HumanBytes(done), HumanBytes(total));
        self.show(&mut state, done as f64 / total as f64, message, is_new);
    }

    fn note(&self, line: &str) {
        let is_new = self.state().notes.insert(line.into());
        if is_new {
            self.say(line);
        }
    }

    fn evaluated(&self, tokens: usize) {
        self.advance(|_, eta, now| eta.evaluated(tokens as u64, now));
    }

    fn cancelled(&self) -> bool {
        self.interrupts.load(Ordering::Relaxed) > 1
    }
}

impl Watcher for Console {
    fn started(&self, stage: Stage) {
        let eta = Eta::new(stage.to - stage.from, stage.tokens);
        let mut state = self.state();
        state.eta = Some((stage, eta));
        state.began = Instant::now();
        state.detail.clear();
        self.show(&mut state, 0.0, stage.task.into(), false);
    }

    fn detail(&self, text: &str) {
        if self.state().detail != text {
            self.state().detail = text.into();
            self.advance(|_, _, _| ());
        }
    }

    fn ticked(&self, tick: u32) {
        self.advance(|stage, eta, now| eta.ticked(tick - stage.from, now));
    }

    fn stopping(&self) -> bool {
        self.interrupts.load(Ordering::Relaxed) > 0
    }
}

/// Passes the logger's messages to the console. The logger writes each message in one call.
struct LogLine(Arc<Console>);

impl Write for LogLine {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        let line = line.trim();
        self.0.say(
            &line
                .strip_prefix("WARN ")
                .map_or(line.into(), |warning| format!("warning: {warning}")),
        );
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
