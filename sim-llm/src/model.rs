//! Defines the [`LanguageModel`] trait that every model implements, with its requests and results.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{Error, UsageReport};

/// A prompt, which is rendered in the model's own chat format. Its three texts are plain: nothing
/// in them is read as a control token.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Prompt {
    pub system: String,
    pub user: String,
    /// The start of the model's reply, which it continues.
    pub begun: String,
    /// The steering vectors, which are all applied at every token.
    pub steering: Vec<Steer>,
}

/// A steering vector, which is scaled by its coefficient and added to the model's hidden states.
#[derive(Clone, Debug, PartialEq)]
pub struct Steer {
    /// The name that error messages use for the vector.
    pub name: String,
    /// The bytes of a llama.cpp control vector file.
    pub vector: Arc<[u8]>,
    pub coefficient: f32,
}

impl Hash for Steer {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        // Adding zero turns -0.0 into 0.0, so that equal values have equal hashes.
        (&self.vector, (self.coefficient + 0.0).to_bits()).hash(hasher);
    }
}

/// A request for the probability of each of several continuations of a prompt.
#[derive(Clone, Debug, Hash)]
pub struct ScoreRequest {
    pub prompt: Prompt,
    /// The continuations, each of which starts with any space that it needs.
    pub options: Vec<String>,
    /// The options' indices, in the order in which a server that must list them does so. If this is
    /// empty, they are listed as they are.
    pub order: Vec<usize>,
}

impl ScoreRequest {
    pub fn new(prompt: Prompt, options: Vec<String>) -> Self {
        Self { prompt, options, order: Vec::new() }
    }

    pub(crate) fn listed_order(&self) -> Vec<usize> {
        if self.order.is_empty() { (0..self.options.len()).collect() } else { self.order.clone() }
    }
}

/// The result of a [`ScoreRequest`].
#[derive(Clone, Debug, PartialEq)]
pub struct Scored {
    /// Each option's log-probability, summed over its tokens.
    pub logprobs: Vec<f32>,
    /// This request's share of the call's tokens. Shared text counts once, whether cached or not.
    pub tokens: usize,
}

/// A request to continue a prompt with sampled text.
#[derive(Clone, Debug)]
pub struct GenerateRequest {
    pub prompt: Prompt,
    pub max_tokens: usize,
    /// Once the text has this many tokens, generation stops at the end of the sentence.
    pub enough_tokens: usize,
    /// Generation stops before the first of these characters.
    pub stop: &'static [char],
    pub format: OutputFormat,
    pub temperature: f32,
    pub seed: u64,
}

/// The form that generated text is constrained to have.
#[derive(Clone, Debug, PartialEq)]
pub enum OutputFormat {
    /// The model may write anything.
    FreeText,
    /// The model writes one sentence, and then a line such as `score: -3` for each named field.
    /// Every line ends with a newline. A name may hold only letters, digits and `_`.
    SentenceWithIntegers(Vec<String>),
}

/// The result of a [`GenerateRequest`].
#[derive(Clone, Debug, PartialEq)]
pub struct Generated {
    pub text: String,
    /// This is false if `max_tokens` cut the text short.
    pub finished: bool,
    /// This request's share of the call's tokens. Shared text counts once, whether cached or not.
    pub tokens: usize,
}

/// The facts that identify and describe a loaded model.
#[derive(Clone, Debug, Default)]
pub struct ModelInfo {
    /// The file, folder, repository or URL that the user named.
    pub reference: String,
    /// The hash of the GGUF file, or of a served model's name and scoring method.
    pub sha256: String,
    pub parameters: Option<u64>,
    /// The type of a local model's weights, such as `Q8_0`.
    pub weights: Option<String>,
    /// A served model's name, and how its options are scored.
    pub served: Option<String>,
    /// A reference to the model that this one was tuned from, if that is known.
    pub base: Option<String>,
    /// Whether the model's card says that SFT made it.
    pub has_sft_tag: bool,
    /// Whether the scores only share out the options among themselves, so that their total means
    /// nothing. Such a model is shown the options in a list.
    pub has_relative_scores: bool,
    /// The tokens that servers may count before a served model's work stops.
    pub token_cap: Option<u64>,
    /// The text of the token that the model's tokenizer puts before any text, if it has one.
    pub start_token: Option<String>,
    /// A local model's number of layers and their width. Only such a model can be steered.
    pub shape: Option<[usize; 2]>,
}

/// The identity of a model that some stored work was made with.
#[derive(Clone, Debug)]
pub struct EarlierModel {
    pub sha256: String,
    /// The type of the model's weights, if the stored work records it.
    pub weights: Option<String>,
}

/// A model that scores and generates text in batches.
///
/// A local model's results depend only on the list of requests in the call. A server's may vary.
pub trait LanguageModel: Send {
    fn info(&self) -> &ModelInfo;

    /// Renders a prompt as the text that a caller records. Replay needs that text to contain
    /// `system` and `user`, and to end with `begun`.
    fn render(&self, prompt: &Prompt) -> String;

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error>;

    /// Scores with the model's [`base`](ModelInfo::base). A model that has none scores by itself.
    fn score_with_base(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        self.score(requests)
    }

    /// Counts exactly the tokens that [`score`](Self::score) would report.
    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error>;

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error>;

    /// Counts the most tokens that [`generate`](Self::generate) could report.
    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error>;

    /// Returns what a served model's servers have counted since the last call.
    fn take_usage(&mut self) -> Option<UsageReport> {
        None
    }

    /// Returns the sentence encoder that was [given](crate::with_encoder) to the model, if any.
    fn encoder(&self) -> Option<Arc<dyn SentenceEncoder>> {
        None
    }

    /// Returns the number of bytes that the model's caches may still grow by.
    fn spare_cache_bytes(&self) -> usize {
        0
    }

    /// Computes, for each prompt and the text that follows it, the mean output of `layer` over that
    /// text's tokens. Layers count from 0, and the last layer's output is not available.
    fn activations(
        &mut self,
        _passages: &[(Prompt, String)],
        _layer: usize,
    ) -> Result<Vec<Vec<f32>>, Error> {
        Err(Error::Unsteerable)
    }
}

/// A model that turns sentences into vectors, so that similar sentences have similar vectors.
pub trait SentenceEncoder: Send + Sync {
    /// Returns a vector of length 1 for each sentence. Only the start of a very long one is read.
    fn encode(&self, sentences: &[String]) -> Result<Vec<Vec<f32>>, Error>;
}

/// Receives reports of slow work, and may cancel it.
pub trait Progress: Send + Sync {
    /// Reports that a download or conversion has finished `done` of its `total` bytes.
    fn bytes(&self, _task: &str, _done: u64, _total: u64) {}

    /// Reports something that the user should know, and that is not an error.
    fn note(&self, _line: &str) {}

    /// Reports that the model has evaluated this many more tokens.
    fn evaluated(&self, _tokens: usize) {}

    /// Tells whether the work should stop with [`Error::Cancelled`].
    fn cancelled(&self) -> bool {
        false
    }
}

/// A [`Progress`] that ignores everything.
pub struct Quiet;

impl Progress for Quiet {}
