//! Turns sentences into vectors, with a BERT embedding model and mean pooling.

use std::num::NonZeroU32;
use std::sync::Arc;

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::{LlamaContextParams, LlamaPoolingType};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::token::LlamaToken;

use super::compute_pool::ComputePool;
use super::loaded_model::LoadedModel;
use super::{backend, loader};
use crate::{Error, Progress, SentenceEncoder};

/// The most tokens in one pass, and so in one sentence. Attention's cost grows with its square.
const PASS_TOKENS: u32 = 256;
/// The most sentences in one pass.
const PASS_SENTENCES: usize = 64;

/// A [`SentenceEncoder`] that runs in this process.
pub(crate) struct BertEncoder {
    loaded: LoadedModel,
    pool: ComputePool,
    progress: Arc<dyn Progress>,
}

impl BertEncoder {
    pub(crate) fn load(
        reference: &str,
        threads: usize,
        progress: Arc<dyn Progress>,
    ) -> Result<Self, Error> {
        let pool = ComputePool::new(threads)?;
        let loaded = pool.run(|| loader::load(reference, &[], progress.as_ref()))?;
        if loaded.tokenizer_name() != "bert" {
            return Err(Error::damaged(&loaded.origin, "it is not a BERT embedding model"));
        }
        Ok(Self { loaded, pool, progress })
    }

    fn encode_in_passes(&self, sentences: &[String]) -> Result<Vec<Vec<f32>>, Error> {
        let model = &self.loaded.model;
        let limit = PASS_TOKENS.min(model.n_ctx_train());
        let params = LlamaContextParams::default()
            .with_n_ctx(NonZeroU32::new(limit))
            .with_n_batch(limit)
            .with_n_ubatch(limit)
            .with_n_seq_max(PASS_SENTENCES as u32)
            .with_kv_unified(true)
            .with_embeddings(true)
            .with_pooling_type(LlamaPoolingType::Mean);
        let library = &backend::start()?.library;
        let mut context = backend::with_logged_cause(|| model.new_context(library, params))
            .map_err(Error::Backend)?;
        let limit = limit as usize;
        let mut vectors = Vec::with_capacity(sentences.len());
        let mut pass: Vec<Vec<LlamaToken>> = Vec::new();
        for sentence in sentences {
            let mut tokens = model.vocab().tokenize(sentence.as_bytes(), true, false);
            if tokens.len() > limit {
                // The last token marks the end of the sentence, and stays.
                tokens.drain(limit - 1..tokens.len() - 1);
            }
            let held: usize = pass.iter().map(Vec::len).sum();
            if held + tokens.len() > limit || pass.len() == PASS_SENTENCES {
                vectors.extend(self.encode_pass(&mut context, &std::mem::take(&mut pass))?);
            }
            pass.push(tokens);
        }
        if !pass.is_empty() {
            vectors.extend(self.encode_pass(&mut context, &pass)?);
        }
        Ok(vectors)
    }

    fn encode_pass(
        &self,
        context: &mut LlamaContext<'_>,
        sentences: &[Vec<LlamaToken>],
    ) -> Result<Vec<Vec<f32>>, Error> {
        if self.progress.cancelled() {
            return Err(Error::Cancelled);
        }
        let mut batch = LlamaBatch::new(sentences.iter().map(Vec::len).sum(), 1);
        for (tokens, sequence) in sentences.iter().zip(0..) {
            backend::with_logged_cause(|| batch.add_sequence(tokens, sequence, true))
                .map_err(Error::Backend)?;
        }
        backend::with_logged_cause(|| context.encode(&mut batch)).map_err(Error::Backend)?;
        let unit_vector = |sequence| {
            let vector = backend::with_logged_cause(|| context.embeddings_seq_ith(sequence))
                .map_err(Error::Backend)?;
            match vector.iter().map(|value| value * value).sum::<f32>().sqrt() {
                length if length.is_normal() => {
                    Ok(vector.iter().map(|value| value / length).collect())
                }
                _ => Err(Error::damaged(&self.loaded.origin, "its output is not a number")),
            }
        };
        (0..sentences.len() as i32).map(unit_vector).collect()
    }
}

impl SentenceEncoder for BertEncoder {
    fn encode(&self, sentences: &[String]) -> Result<Vec<Vec<f32>>, Error> {
        self.pool.run(|| self.encode_in_passes(sentences))
    }
}
