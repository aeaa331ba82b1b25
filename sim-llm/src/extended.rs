//! Gives a language model a sentence encoder or another base model, so that they are passed on with
//! it.

use std::sync::Arc;

use crate::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, Progress, Prompt, ScoreRequest,
    Scored, SentenceEncoder, UsageReport,
};

/// Returns `model` with an [`encoder`](LanguageModel::encoder).
pub fn with_encoder(
    model: Box<dyn LanguageModel>,
    encoder: Arc<dyn SentenceEncoder>,
) -> Box<dyn LanguageModel> {
    let info = model.info().clone();
    Box::new(ExtendedModel { model, info, encoder: Some(encoder), base_loader: None })
}

/// Returns `model` with this `base`, or with none, in place of its own.
pub fn with_base(
    model: Box<dyn LanguageModel>,
    base: Option<String>,
    threads: usize,
    progress: Arc<dyn Progress>,
) -> Box<dyn LanguageModel> {
    let info = ModelInfo { base, ..model.info().clone() };
    let encoder = model.encoder();
    Box::new(ExtendedModel { model, info, encoder, base_loader: Some((threads, progress)) })
}

struct ExtendedModel {
    model: Box<dyn LanguageModel>,
    info: ModelInfo,
    encoder: Option<Arc<dyn SentenceEncoder>>,
    /// The threads and the progress to load the base with, if it is not the model's own.
    base_loader: Option<(usize, Arc<dyn Progress>)>,
}

impl LanguageModel for ExtendedModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn render(&self, prompt: &Prompt) -> String {
        self.model.render(prompt)
    }

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        self.model.score(requests)
    }

    fn score_with_base(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        match (&self.base_loader, &self.info.base) {
            (None, _) => self.model.score_with_base(requests),
            (Some(_), None) => self.model.score(requests),
            (Some((threads, progress)), Some(base)) => {
                crate::load(base, &[], *threads, progress.clone())?.score(requests)
            }
        }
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

    fn take_usage(&mut self) -> Option<UsageReport> {
        self.model.take_usage()
    }

    fn encoder(&self) -> Option<Arc<dyn SentenceEncoder>> {
        self.encoder.clone()
    }

    fn spare_cache_bytes(&self) -> usize {
        self.model.spare_cache_bytes()
    }

    fn activations(
        &mut self,
        passages: &[(Prompt, String)],
        layer: usize,
    ) -> Result<Vec<Vec<f32>>, Error> {
        self.model.activations(passages, layer)
    }
}
