//! Pairs a language model with a sentence encoder, so that the two are passed on together.

use std::sync::Arc;

use crate::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, Prompt, ScoreRequest, Scored,
    SentenceEncoder,
};

/// Returns `model` with an [`encoder`](LanguageModel::encoder). The result has no activations.
pub fn with_encoder(
    model: Box<dyn LanguageModel>,
    encoder: Arc<dyn SentenceEncoder>,
) -> Box<dyn LanguageModel> {
    Box::new(ModelWithEncoder { model, encoder })
}

struct ModelWithEncoder {
    model: Box<dyn LanguageModel>,
    encoder: Arc<dyn SentenceEncoder>,
}

impl LanguageModel for ModelWithEncoder {
    fn info(&self) -> &ModelInfo {
        self.model.info()
    }

    fn render(&self, prompt: &Prompt) -> String {
        self.model.render(prompt)
    }

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        self.model.score(requests)
    }

    fn score_with_base(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        self.model.score_with_base(requests)
    }

    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error> {
        self.model.score_cost(requests)
    }

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error> {
        self.model.generate(requests)
    }

    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error> {
        self.model.generate_cost(requests)
    }

    fn encoder(&self) -> Option<Arc<dyn SentenceEncoder>> {
        Some(self.encoder.clone())
    }

    fn spare_cache_bytes(&self) -> usize {
        self.model.spare_cache_bytes()
    }
}
