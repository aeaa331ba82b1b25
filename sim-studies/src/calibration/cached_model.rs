//! A model that many runs share, and that scores no prompt twice.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sim_llm::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, Prompt, ScoreRequest, Scored,
};
use xxhash_rust::xxh3::Xxh3Default;

/// Past this many prompts, it starts afresh.
const KEPT: usize = 1 << 20;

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

    /// It charges in full, so that a budget buys what it would in a run.
    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        let ModelAndScores { model, scores } = &mut *self.shared();
        if scores.len() > KEPT {
            scores.clear();
        }
        let key = |request: &ScoreRequest| {
            let mut hasher = Xxh3Default::new();
            request.hash(&mut hasher);
            hasher.digest128()
        };
        let new: Vec<_> =
            requests.iter().filter(|it| !scores.contains_key(&key(it))).cloned().collect();
        scores
            .extend(new.iter().map(key).zip(model.score(&new)?.into_iter().map(|it| it.logprobs)));
        let (cost, count) = (model.score_cost(requests)?, requests.len());
        let scored = |(at, request)| Scored {
            logprobs: scores[&key(request)].clone(),
            tokens: (cost + at) / count,
        };
        Ok(requests.iter().enumerate().map(scored).collect())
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
