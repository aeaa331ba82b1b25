//! Sentence embeddings. A world has a few hundred sentences, so they go one at a time, on one thread.

use std::num::NonZeroU32;

use llama_cpp_2::context::params::{LlamaContextParams, LlamaPoolingType};
use llama_cpp_2::llama_batch::LlamaBatch;

use super::backend;
use super::compute_pool::Workers;
use super::loaded_model::Weights;
use crate::{Error, Progress};

/// The most tokens of a sentence.
const CONTEXT: u32 = 512;

pub(crate) fn similarities(
    reference: &str,
    rows: &[String],
    columns: &[String],
    progress: &dyn Progress,
) -> Result<Vec<Vec<f32>>, Error> {
    Workers::new(1)?.run(|| compare(&Weights::open(reference, &[], progress)?, rows, columns))
}

fn compare(weights: &Weights, rows: &[String], columns: &[String]) -> Result<Vec<Vec<f32>>, Error> {
    let Weights { model, origin, .. } = weights;
    if weights.tokenizer_name() != "bert" {
        return Err(Error::damaged(origin, "it is not a BERT embedding model"));
    }
    let limit = CONTEXT.min(model.n_ctx_train());
    let params = LlamaContextParams::default()
        .with_n_ctx(NonZeroU32::new(limit))
        .with_n_batch(limit)
        .with_n_ubatch(limit)
        .with_embeddings(true)
        .with_pooling_type(LlamaPoolingType::Mean);
    let backend = &backend::start()?.library;
    let mut context =
        backend::explained(|| model.new_context(backend, params)).map_err(Error::Backend)?;
    let mut embed = |text: &String| -> Result<Vec<f32>, Error> {
        let (tokens, limit) =
            (model.vocab().tokenize(text.as_bytes(), true, false), limit as usize);
        if tokens.len() > limit {
            return Err(Error::PromptTooLong { tokens: tokens.len(), limit });
        }
        let mut batch = LlamaBatch::new(tokens.len(), 1);
        backend::explained(|| batch.add_sequence(&tokens, 0, true)).map_err(Error::Backend)?;
        backend::explained(|| context.encode(&mut batch)).map_err(Error::Backend)?;
        let vector =
            backend::explained(|| context.embeddings_seq_ith(0)).map_err(Error::Backend)?;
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
