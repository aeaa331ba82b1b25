//! Stands in for a model in `plan`'s trial runs. It charges what the model would, evaluates nothing,
//! and keeps a few batches for the model to be timed on.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sim_llm::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, Prompt, ScoreRequest, Scored,
};

/// The most requests that are kept of one batch: of choices, and of lines.
const KEPT: (usize, usize) = (16, 8);
/// What a line runs to, past the tokens that are enough for it.
const LINE_OVERRUN: usize = 4;

#[derive(Clone)]
pub(crate) struct DryRunModel {
    info: ModelInfo,
    notes: Arc<Mutex<Notes>>,
}

struct Notes {
    model: Box<dyn LanguageModel>,
    /// Spent counting tokens, which is part of the model's time.
    busy: Duration,
    choices: Work<ScoreRequest>,
    lines: Work<GenerateRequest>,
}

/// What has been asked of one kind.
struct Work<R> {
    tokens: usize,
    batches: usize,
    kept: Vec<Vec<R>>,
}

impl<R: Clone> Work<R> {
    const NONE: Self = Self { tokens: 0, batches: 0, kept: Vec::new() };

    /// Keeps the first batch, the second, the fourth and so on, so both the opening and the rest
    /// of a run are timed. Returns each request's share of the tokens.
    fn note(&mut self, requests: &[R], tokens: usize, most: usize) -> impl Iterator<Item = usize> {
        if !requests.is_empty() {
            (self.tokens, self.batches) = (self.tokens + tokens, self.batches + 1);
            if self.batches.is_power_of_two() {
                self.kept.push(requests[..requests.len().min(most)].to_vec());
            }
        }
        let count = requests.len();
        (0..count).map(move |at| (tokens + at) / count)
    }

    /// The seconds that all the tokens would take, from running the kept batches for `patience`.
    fn seconds(
        &self,
        patience: Duration,
        mut run: impl FnMut(&[R]) -> Result<usize, Error>,
    ) -> Result<f64, Error> {
        let (began, mut tokens) = (Instant::now(), 0);
        // From both ends in turn, since there may not be time for all.
        let (count, at) =
            (self.kept.len(), |turn: usize, count| [turn / 2, count - 1 - turn / 2][turn % 2]);
        for turn in (0..count).take_while(|_| began.elapsed() < patience) {
            tokens += run(&self.kept[at(turn, count)])?;
        }
        Ok(began.elapsed().as_secs_f64() * self.tokens as f64 / tokens.max(1) as f64)
    }
}

impl DryRunModel {
    pub(crate) fn new(model: Box<dyn LanguageModel>) -> Self {
        let info = model.info().clone();
        let notes = Notes { model, busy: Duration::ZERO, choices: Work::NONE, lines: Work::NONE };
        Self { info, notes: Arc::new(Mutex::new(notes)) }
    }

    /// Forgets what it has been asked.
    pub(crate) fn reset(&self) {
        let mut notes = self.notes();
        (notes.choices, notes.lines, notes.busy) = (Work::NONE, Work::NONE, Duration::ZERO);
    }

    pub(crate) fn busy(&self) -> Duration {
        self.notes().busy
    }

    /// Runs the real model for about `patience`, to find how long all that was asked for would take.
    pub(crate) fn tokens_and_seconds(&self, patience: Duration) -> Result<(f64, f64), Error> {
        let Notes { model, choices, lines, .. } = &mut *self.notes();
        // The first use reads the weights from disk.
        if let Some(batch) = choices.kept.first() {
            model.score(&batch[..1])?;
        }
        let choosing = choices.seconds(patience * 2 / 3, |batch| {
            Ok(model.score(batch)?.iter().map(|scored| scored.tokens).sum())
        })?;
        let speaking = lines.seconds(patience / 3, |batch| {
            Ok(model.generate(batch)?.iter().map(|line| line.tokens).sum())
        })?;
        Ok(((choices.tokens + lines.tokens) as f64, choosing + speaking))
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ask<T>(&self, ask: impl FnOnce(&dyn LanguageModel) -> T) -> T {
        let (mut notes, began) = (self.notes(), Instant::now());
        let answer = ask(notes.model.as_ref());
        notes.busy += began.elapsed();
        answer
    }
}

/// A number from 0 to 1. Scores that differ cost the tables as many bytes as real ones.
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
        self.ask(|model| model.render(prompt))
    }

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        let cost = self.score_cost(requests)?;
        let scored = |(ScoreRequest { prompt, options }, tokens): (&ScoreRequest, _)| {
            let score = |option| -2.0 * noise((&prompt.user, &prompt.begun, option));
            Scored { logprobs: options.iter().map(score).collect(), tokens }
        };
        Ok(requests
            .iter()
            .zip(self.notes().choices.note(requests, cost, KEPT.0))
            .map(scored)
            .collect())
    }

    fn spare_cache_bytes(&self) -> usize {
        self.notes().model.spare_cache_bytes()
    }

    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error> {
        self.ask(|model| model.score_cost(requests))
    }

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error> {
        let usual = |request: &GenerateRequest| GenerateRequest {
            max_tokens: request.max_tokens.min(request.enough_tokens + LINE_OVERRUN),
            ..request.clone()
        };
        let usual: Vec<GenerateRequest> = requests.iter().map(usual).collect();
        let cost = self.generate_cost(&usual)?;
        // Words of the prompt are one token each, more or less, as a real line's are.
        let line = |(request, tokens): (&GenerateRequest, _)| {
            let mut words: Vec<&str> = request.prompt.user.split([' ', '.']).collect();
            words.sort_by_cached_key(|word| noise((request.seed, word)).to_bits());
            words.truncate(request.max_tokens);
            Generated { text: words.join(" "), finished: true, tokens }
        };
        Ok(usual.iter().zip(self.notes().lines.note(requests, cost, KEPT.1)).map(line).collect())
    }

    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error> {
        self.ask(|model| model.generate_cost(requests))
    }
}
