//! Computes the similarities of sentence embeddings. Callers have only a few hundred sentences, so
//! these are embedded one at a time, on one thread.

use std::num::NonZeroU32;

use llama_cpp_2::context::params::{LlamaContextParams, LlamaPoolingType};
use llama_cpp_2::llama_batch::LlamaBatch;

use super::compute_pool::ComputePool;
use super::loaded_model::LoadedModel;
use super::{backend, loader};
use crate::{Error, Progress};

/// The most tokens that a sentence may have.
const MAX_TOKENS: u32 = 512;

pub(crate) fn similarities(
    reference: &str,
    rows: &[String],
    columns: &[String],
    progress: &dyn Progress,
) -> Result<Vec<Vec<f32>>, Error> {
    ComputePool::new(1)?.run(|| compare(&loader::load(reference, &[], progress)?, rows, columns))
}

fn compare(
    loaded: &LoadedModel,
    rows: &[String],
    columns: &[String],
) -> Result<Vec<Vec<f32>>, Error> {
    let LoadedModel { model, origin, .. } = loaded;
    if loaded.tokenizer_name() != "bert" {
        return Err(Error::damaged(origin, "it is not a BERT embedding model"));
    }
    let limit = MAX_TOKENS.min(model.n_ctx_train());
    let params = LlamaContextParams::default()
        .with_n_ctx(NonZeroU32::new(limit))
        .with_n_batch(limit)
        .with_n_ubatch(limit)
        .with_embeddings(true)
        .with_pooling_type(LlamaPoolingType::Mean);
    let backend = &backend::start()?.library;
    let mut context = backend::with_logged_cause(|| model.new_context(backend, params))
        .map_err(Error::Backend)?;
    let mut embed = |text: &String| -> Result<Vec<f32>, Error> {
        let tokens = model.vocab().tokenize(text.as_bytes(), true, false);
        let limit = limit as usize;
        if tokens.len() > limit {
            return Err(Error::PromptTooLong { tokens: tokens.len(), limit });
        }
        let mut batch = LlamaBatch::new(tokens.len(), 1);
        backend::with_logged_cause(|| batch.add_sequence(&tokens, 0, true))
            .map_err(Error::Backend)?;
        backend::with_logged_cause(|| context.encode(&mut batch)).map_err(Error::Backend)?;
        let vector =
            backend::with_logged_cause(|| context.embeddings_seq_ith(0)).map_err(Error::Backend)?;
        match dot(vector, vector).sqrt() {
            length if length.is_normal() => Ok(vector.iter().map(|value| value / length).collect()),
            _ => Err(Error::damaged(origin, "its output is not a number")),
        }
    };
    let columns: Vec<Vec<f32>> = columns.iter().map(&mut embed).collect::<Result<_, _>>()?;
    let row =
        |text| embed(text).map(|row| columns.iter().map(|column| dot(&row, column)).collect());
    rows.iter().map(row).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
