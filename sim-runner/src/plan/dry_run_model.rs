//! Stands in for a model in `plan`'s trial runs. It charges the tokens that the model would,
//! evaluates nothing, and keeps a few batches to time the real model on.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sim_llm::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, Prompt, ScoreRequest, Scored,
    SentenceEncoder, ServerUsage,
};

/// The most requests that are kept from one batch of choices.
const KEPT_CHOICES: usize = 16;
/// The most requests that are kept from one batch of lines.
const KEPT_LINES: usize = 8;
/// The number of tokens by which a typical line exceeds its request's `enough_tokens`.
const LINE_OVERRUN: usize = 4;
/// The servers' tokens after which no more batches of one kind are run, since they may be paid for.
const ENOUGH_SERVER_TOKENS: u64 = 30_000;
/// The typical size of what a template and an instruction add to a prompt.
const MARKUP_BYTES: usize = 150;

/// A stand-in for a model. Its clones share one state.
#[derive(Clone)]
pub(crate) struct DryRunModel {
    info: ModelInfo,
    state: Arc<Mutex<DryRunState>>,
}

/// The real model, and a log of what the stand-in was asked.
struct DryRunState {
    model: Box<dyn LanguageModel>,
    /// The time spent in the real model's tokenizer, which counts as part of the model's time.
    busy: Duration,
    choices: RequestLog<ScoreRequest>,
    lines: RequestLog<GenerateRequest>,
}

/// A log of the requests of one kind.
struct RequestLog<R> {
    tokens: usize,
    /// The size of all the requests' texts, which a server's count of tokens follows.
    bytes: usize,
    batches: usize,
    kept: Vec<Vec<R>>,
}

/// What a model's requests in a trial would cost.
#[derive(Clone, Copy, Default)]
pub(crate) struct TrialCost {
    pub(crate) tokens: f64,
    pub(crate) seconds: f64,
    /// The tokens that servers would count as read, and as written.
    pub(crate) server_input: f64,
    pub(crate) server_output: f64,
}

impl std::ops::Add for TrialCost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tokens: self.tokens + other.tokens,
            seconds: self.seconds + other.seconds,
            server_input: self.server_input + other.server_input,
            server_output: self.server_output + other.server_output,
        }
    }
}

/// A request that a real model can be timed on.
trait ModelRequest: Clone {
    fn prompt(&self) -> &Prompt;

    /// Runs a batch, and returns its tokens.
    fn run(batch: &[Self], model: &mut dyn LanguageModel) -> Result<usize, Error>;

    fn bytes(&self) -> usize {
        let Prompt { system, user, begun, .. } = self.prompt();
        system.len() + user.len() + begun.len() + MARKUP_BYTES
    }
}

impl ModelRequest for ScoreRequest {
    fn prompt(&self) -> &Prompt {
        &self.prompt
    }

    fn run(batch: &[Self], model: &mut dyn LanguageModel) -> Result<usize, Error> {
        Ok(model.score(batch)?.iter().map(|scored| scored.tokens).sum())
    }
}

impl ModelRequest for GenerateRequest {
    fn prompt(&self) -> &Prompt {
        &self.prompt
    }

    fn run(batch: &[Self], model: &mut dyn LanguageModel) -> Result<usize, Error> {
        Ok(model.generate(batch)?.iter().map(|line| line.tokens).sum())
    }
}

impl<R: ModelRequest> RequestLog<R> {
    const NONE: Self = Self { tokens: 0, bytes: 0, batches: 0, kept: Vec::new() };

    /// Logs a batch, and returns each request's share of the tokens. It keeps the first batch, the
    /// second, the fourth and so on, so that both the start and the rest of a run are timed.
    fn log_batch(
        &mut self,
        requests: &[R],
        tokens: usize,
        most: usize,
    ) -> impl Iterator<Item = usize> {
        if !requests.is_empty() {
            self.tokens += tokens;
            self.bytes += requests.iter().map(R::bytes).sum::<usize>();
            self.batches += 1;
            if self.batches.is_power_of_two() {
                self.kept.push(requests[..requests.len().min(most)].to_vec());
            }
        }
        let count = requests.len();
        (0..count).map(move |index| (tokens + index) / count)
    }

    /// Estimates the cost of all the requests, by running kept batches for about `time_limit`.
    fn cost(
        &self,
        model: &mut dyn LanguageModel,
        time_limit: Duration,
    ) -> Result<TrialCost, Error> {
        model.take_usage();
        let began = Instant::now();
        let mut tokens = 0;
        let mut bytes = 0;
        let mut usage = ServerUsage::default();
        let count = self.kept.len();
        // Batches are taken from both ends in turn, since there may not be time for all.
        let index = |turn: usize| [turn / 2, count - 1 - turn / 2][turn % 2];
        for turn in (0..count).take_while(|_| began.elapsed() < time_limit) {
            let batch = &self.kept[index(turn)];
            tokens += R::run(batch, model)?;
            bytes += batch.iter().map(R::bytes).sum::<usize>();
            usage += model.take_usage().map(|report| report.usage).unwrap_or_default();
            if turn > 0 && usage.tokens() > ENOUGH_SERVER_TOKENS {
                break;
            }
        }
        let scale = self.bytes as f64 / bytes.max(1) as f64;
        Ok(TrialCost {
            tokens: self.tokens as f64,
            seconds: began.elapsed().as_secs_f64() * self.tokens as f64 / tokens.max(1) as f64,
            server_input: usage.input_tokens as f64 * scale,
            server_output: usage.output_tokens as f64 * scale,
        })
    }
}

impl DryRunModel {
    pub(crate) fn new(model: Box<dyn LanguageModel>) -> Self {
        let info = model.info().clone();
        let state = DryRunState {
            model,
            busy: Duration::ZERO,
            choices: RequestLog::NONE,
            lines: RequestLog::NONE,
        };
        Self { info, state: Arc::new(Mutex::new(state)) }
    }

    /// Clears the log of requests, and the time spent.
    pub(crate) fn reset(&self) {
        let mut state = self.state();
        state.choices = RequestLog::NONE;
        state.lines = RequestLog::NONE;
        state.busy = Duration::ZERO;
    }

    pub(crate) fn busy(&self) -> Duration {
        self.state().busy
    }

    /// Returns the cost of what was asked. It runs the real model for about `time_limit` to find out.
    pub(crate) fn cost(&self, time_limit: Duration) -> Result<TrialCost, Error> {
        let DryRunState { model, choices, lines, .. } = &mut *self.state();
        // The first use reads the weights from disk.
        if let Some(batch) = choices.kept.first() {
            model.score(&batch[..1])?;
        }
        Ok(choices.cost(model.as_mut(), time_limit * 2 / 3)?
            + lines.cost(model.as_mut(), time_limit / 3)?)
    }

    fn state(&self) -> MutexGuard<'_, DryRunState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls the real model, and adds the time that it takes to `busy`.
    fn timed<T>(&self, ask: impl FnOnce(&dyn LanguageModel) -> T) -> T {
        let mut state = self.state();
        let began = Instant::now();
        let answer = ask(state.model.as_ref());
        state.busy += began.elapsed();
        answer
    }
}

/// Hashes a value to a number from 0 to 1. Scores that vary take as many bytes in the tables as
/// real ones do.
fn noise(of: impl Hash) -> f32 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish() as f32 / u64::MAX as f32
}

impl LanguageModel for DryRunModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn render(&self, prompt: &Prompt) -> String {
        self.timed(|model| model.render(prompt))
    }

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        let cost = self.score_cost(requests)?;
        let scored = |(ScoreRequest { prompt, options, .. }, tokens): (&ScoreRequest, _)| {
            let score = |option| -2.0 * noise((&prompt.user, &prompt.begun, option));
            Scored { logprobs: options.iter().map(score).collect(), tokens }
        };
        Ok(requests
            .iter()
            .zip(self.state().choices.log_batch(requests, cost, KEPT_CHOICES))
            .map(scored)
            .collect())
    }

    fn spare_cache_bytes(&self) -> usize {
        self.state().model.spare_cache_bytes()
    }

    fn encoder(&self) -> Option<Arc<dyn SentenceEncoder>> {
        self.state().model.encoder()
    }

    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error> {
        self.timed(|model| model.score_cost(requests))
    }

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error> {
        let usual = |request: &GenerateRequest| GenerateRequest {
            max_tokens: request.max_tokens.min(request.enough_tokens + LINE_OVERRUN),
            ..request.clone()
        };
        let usual: Vec<GenerateRequest> = requests.iter().map(usual).collect();
        let cost = self.generate_cost(&usual)?;
        // The prompt's words take about one token each, as the words of a real line do.
        let line = |(request, tokens): (&GenerateRequest, _)| {
            let mut words: Vec<&str> = request.prompt.user.split([' ', '.']).collect();
            words.sort_by_cached_key(|word| noise((request.seed, word)).to_bits());
            words.truncate(request.max_tokens);
            Generated { text: words.join(" ") + ".", finished: true, tokens }
        };
        Ok(usual
            .iter()
            .zip(self.state().lines.log_batch(requests, cost, KEPT_LINES))
            .map(line)
            .collect())
    }

    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error> {
        self.timed(|model| model.generate_cost(requests))
    }
}
