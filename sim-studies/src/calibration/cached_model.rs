//! Wraps a model in a cache of its scores, so that many runs can share it and no prompt is scored
//! twice.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sim_llm::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, Prompt, ScoreRequest, Scored,
    SentenceEncoder,
};
use xxhash_rust::xxh3::Xxh3Default;

/// The cache is cleared when it holds more prompts than this.
const MAX_CACHED_PROMPTS: usize = 1 << 20;

/// A handle to a model and its cache. All clones share both.
#[derive(Clone)]
pub(super) struct CachedModel {
    info: ModelInfo,
    shared: Arc<Mutex<ModelAndScores>>,
}

struct ModelAndScores {
    model: Box<dyn LanguageModel>,
    scores: HashMap<u128, Vec<f32>>,
}

impl CachedModel {
    pub(super) fn new(model: Box<dyn LanguageModel>) -> Self {
        Self {
            info: model.info().clone(),
            shared: Arc::new(Mutex::new(ModelAndScores { model, scores: HashMap::new() })),
        }
    }

    fn shared(&self) -> MutexGuard<'_, ModelAndScores> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LanguageModel for CachedModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn render(&self, prompt: &Prompt) -> String {
        self.shared().model.render(prompt)
    }

    /// Charges for cached prompts too, so that a budget buys what it would buy in a real run.
    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        let ModelAndScores { model, scores } = &mut *self.shared();
        if scores.len() > MAX_CACHED_PROMPTS {
            scores.clear();
        }
        let key = |request: &ScoreRequest| {
            let mut hasher = Xxh3Default::new();
            request.hash(&mut hasher);
            hasher.digest128()
        };
        let uncached: Vec<_> = requests
            .iter()
            .filter(|request| !scores.contains_key(&key(request)))
            .cloned()
            .collect();
        scores.extend(
            uncached
                .iter()
                .map(key)
                .zip(model.score(&uncached)?.into_iter().map(|scored| scored.logprobs)),
        );
        let cost = model.score_cost(requests)?;
        let count = requests.len();
        let scored = |(index, request)| Scored {
            logprobs: scores[&key(request)].clone(),
            tokens: (cost + index) / count,
        };
        Ok(requests.iter().enumerate().map(scored).collect())
    }

    fn score_with_base(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        self.shared().model.score_with_base(requests)
    }

    fn encoder(&self) -> Option<Arc<dyn SentenceEncoder>> {
        self.shared().model.encoder()
    }

    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error> {
        self.shared().model.score_cost(requests)
    }

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error> {
        self.shared().model.generate(requests)
    }

    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error> {
        self.shared().model.generate_cost(requests)
    }
}
