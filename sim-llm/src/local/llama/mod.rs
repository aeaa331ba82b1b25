//! A GGUF model run in this process by llama.cpp.

mod activations;
pub(crate) mod backend;
mod compute_pool;
mod context;
mod cpu;
mod embeddings;
mod evaluator;
mod generate;
mod loaded_model;
mod score;
pub(crate) mod steering;
mod tokenizer;
mod type_choice;

use std::sync::Arc;

use llama_cpp_2::model::LlamaModel;

use self::compute_pool::Workers;
use self::evaluator::Evaluator;
use self::loaded_model::Weights;
use self::tokenizer::Tokenizer;
use super::prefix_cache::PrefixCache;
use crate::{
    EarlierModel, Error, GenerateRequest, Generated, LanguageModel, ModelInfo, Progress, Prompt,
    ScoreRequest, Scored,
};

pub(crate) use self::embeddings::similarities;

/// The prefix cache's bytes for each thread, so that runs side by side take no more than one wide run.
const CACHE_BYTES_PER_THREAD: usize = 256 << 20;
/// The cache never takes more than the machine's memory divided by this.
const CACHE_MEMORY_DIVISOR: usize = 8;

pub struct Llama {
    tokenizer: Tokenizer,
    evaluator: Evaluator,
    workers: Workers,
    info: ModelInfo,
}

impl Llama {
    /// See [`crate::load`].
    pub fn load(
        reference: &str,
        earlier: &[EarlierModel],
        threads: usize,
        progress: Arc<dyn Progress>,
    ) -> Result<Self, Error> {
        if let Some(warning) = backend::start()?.missing_gpu() {
            progress.note(&warning);
        }
        let workers = Workers::new(threads)?;
        let cache_bytes =
            (threads * CACHE_BYTES_PER_THREAD).min(type_choice::memory() / CACHE_MEMORY_DIVISOR);
        let (tokenizer, evaluator, info) = workers.run(|| {
            let weights = Weights::open(reference, earlier, progress.as_ref())?;
            let tokenizer = weights.tokenizer()?;
            let Weights { model, sha256, type_name, .. } = weights;
            let info = ModelInfo {
                reference: reference.into(),
                sha256,
                parameters: Some(model.n_params()),
                weights: Some(type_name),
                served: None,
                shape: Some(shape(&model)),
            };
            Ok::<_, Error>((tokenizer, Evaluator::new(model, cache_bytes, None, progress)?, info))
        })?;
        Ok(Self { tokenizer, evaluator, workers, info })
    }

    /// The tokens that the model is given for a prompt.
    pub fn tokens(&self, prompt: &Prompt) -> Vec<i32> {
        self.tokenizer.encode(prompt, &[""]).concat()
    }

    /// Counts the tokens that have really been through the model. The prefix cache makes them fewer
    /// than the calls are charged.
    pub fn tokens_evaluated(&self) -> usize {
        self.evaluator.evaluated
    }
}

/// Gives a model's number of layers, and their width.
fn shape(model: &LlamaModel) -> [usize; 2] {
    [model.n_layer() as usize, model.n_embd() as usize]
}

/// A number for each prompt, which is the same for those that are steered alike.
fn groups<'a>(prompts: impl Iterator<Item = &'a Prompt>) -> Vec<usize> {
    let mut seen: Vec<&Vec<crate::Steer>> = Vec::new();
    let group = |prompt: &'a Prompt| {
        seen.iter().position(|it| **it == prompt.steering).unwrap_or_else(|| {
            seen.push(&prompt.steering);
            seen.len() - 1
        })
    };
    prompts.map(group).collect()
}

impl LanguageModel for Llama {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn render(&self, prompt: &Prompt) -> String {
        self.tokenizer.format.render(prompt)
    }

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        self.workers.run(|| score::Plan::new(&self.tokenizer, requests)?.run(&mut self.evaluator))
    }

    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error> {
        let tokenizer = &self.tokenizer;
        self.workers.run(|| Ok(score::Plan::new(tokenizer, requests)?.cost()))
    }

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error> {
        self.workers
            .run(|| generate::Plan::new(&self.tokenizer, requests)?.run(&mut self.evaluator))
    }

    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error> {
        let tokenizer = &self.tokenizer;
        self.workers.run(|| Ok(generate::Plan::new(tokenizer, requests)?.cost()))
    }

    fn spare_cache_bytes(&self) -> usize {
        self.evaluator.cache.as_ref().map_or(0, PrefixCache::spare_bytes)
    }

    fn activations(
        &mut self,
        passages: &[(Prompt, String)],
        layer: usize,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let progress = self.evaluator.progress.clone();
        self.workers.run(|| activations::means(&self.tokenizer, passages, layer, progress))
    }
}
