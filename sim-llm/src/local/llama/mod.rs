//! Runs a GGUF model with llama.cpp.

mod activations;
pub(crate) mod backend;
mod compute_pool;
mod context;
mod cpu;
mod embeddings;
mod evaluator;
mod generate;
mod loaded_model;
mod loader;
mod score;
pub(crate) mod steering;
mod tokenizer;
mod type_choice;

use std::sync::Arc;

use self::compute_pool::ComputePool;
pub(crate) use self::embeddings::BertEncoder;
use self::evaluator::TreeEvaluator;
use self::generate::GeneratePlan;
use self::loaded_model::LoadedModel;
use self::score::ScorePlan;
use self::tokenizer::LocalTokenizer;
use super::prefix_cache::PrefixCache;
use crate::{
    EarlierModel, Error, GenerateRequest, Generated, LanguageModel, ModelInfo, Progress, Prompt,
    ScoreRequest, Scored,
};

/// The prefix cache's size for each thread, so that several runs side by side take no more memory
/// than one run on all their threads.
const CACHE_BYTES_PER_THREAD: usize = 256 << 20;
/// The cache never takes more than the machine's memory divided by this.
const CACHE_MEMORY_DIVISOR: usize = 8;

/// A [`LanguageModel`] that runs in this process.
pub struct Llama {
    tokenizer: LocalTokenizer,
    evaluator: TreeEvaluator,
    pool: ComputePool,
    info: ModelInfo,
    threads: usize,
}

impl Llama {
    /// Loads a local model, as [`crate::load`] does.
    pub fn load(
        reference: &str,
        earlier: &[EarlierModel],
        threads: usize,
        progress: Arc<dyn Progress>,
    ) -> Result<Self, Error> {
        if let Some(warning) = backend::start()?.missing_gpu_warning() {
            progress.note(&warning);
        }
        let pool = ComputePool::new(threads)?;
        let cache_bytes =
            (threads * CACHE_BYTES_PER_THREAD).min(backend::total_memory() / CACHE_MEMORY_DIVISOR);
        let (tokenizer, evaluator, info) = pool.run(|| {
            let loaded = loader::load(reference, earlier, progress.as_ref())?;
            let tokenizer = loaded.tokenizer()?;
            let LoadedModel { model, sha256, type_name, base, .. } = loaded;
            let info = ModelInfo {
                reference: reference.into(),
                sha256,
                parameters: Some(model.n_params()),
                weights: Some(type_name),
                served: None,
                base,
                has_sft_tag: crate::base_model::has_sft_tag(reference),
                has_relative_scores: false,
                token_cap: None,
                start_token: tokenizer.start_token.clone(),
                shape: Some(context::model_shape(&model)),
            };
            Ok::<_, Error>((
                tokenizer,
                TreeEvaluator::new(model, cache_bytes, None, progress)?,
                info,
            ))
        })?;
        Ok(Self { tokenizer, evaluator, pool, info, threads })
    }

    /// Returns the tokens that the model is given for a prompt.
    pub fn tokens(&self, prompt: &Prompt) -> Vec<i32> {
        self.tokenizer.encode(prompt, &[""]).concat()
    }

    /// Counts the tokens that the model has really evaluated. Because of the prefix cache, this is
    /// less than the calls are charged.
    pub fn tokens_evaluated(&self) -> usize {
        self.evaluator.evaluated
    }
}

impl LanguageModel for Llama {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn render(&self, prompt: &Prompt) -> String {
        self.tokenizer.format.render(prompt)
    }

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        self.pool.run(|| ScorePlan::new(&self.tokenizer, requests)?.run(&mut self.evaluator))
    }

    fn score_with_base(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        let Some(base) = &self.info.base else { return self.score(requests) };
        // The base model is needed for a few batches alone, so it is not kept in memory.
        Self::load(base, &[], self.threads, self.evaluator.progress.clone())?.score(requests)
    }

    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error> {
        let tokenizer = &self.tokenizer;
        self.pool.run(|| Ok(ScorePlan::new(tokenizer, requests)?.cost()))
    }

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error> {
        self.pool.run(|| GeneratePlan::new(&self.tokenizer, requests)?.run(&mut self.evaluator))
    }

    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error> {
        let tokenizer = &self.tokenizer;
        self.pool.run(|| Ok(GeneratePlan::new(tokenizer, requests)?.cost()))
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
        self.pool.run(|| activations::means(&self.tokenizer, passages, layer, progress))
    }
}
