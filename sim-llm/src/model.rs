//! What callers need of any model.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::Error;

/// One exchange in the model's own chat format. Its three parts are plain text: nothing in them is
/// read as a control token.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Prompt {
    pub system: String,
    pub user: String,
    /// The start of the model's reply, which it continues.
    pub begun: String,
    /// All of these push the model, at every token.
    pub steering: Vec<Steer>,
}

/// A push on the model's hidden states.
#[derive(Clone, Debug, PartialEq)]
pub struct Steer {
    /// What messages call it.
    pub name: String,
    /// A llama.cpp control vector's file.
    pub vector: Arc<[u8]>,
    pub coefficient: f32,
}

impl Hash for Steer {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.vector, (self.coefficient + 0.0).to_bits()).hash(hasher);
    }
}

#[derive(Clone, Debug, Hash)]
pub struct ScoreRequest {
    pub prompt: Prompt,
    /// Continuations of the prompt, each with any space that it needs in front.
    pub options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scored {
    /// The log-probability of each option's tokens, summed.
    pub logprobs: Vec<f32>,
    /// This request's share of the call's tokens, in which shared text counts once, cached or not.
    pub tokens: usize,
}

#[derive(Clone, Debug)]
pub struct GenerateRequest {
    pub prompt: Prompt,
    pub max_tokens: usize,
    /// Once it has this many tokens, generation ends with the sentence.
    pub enough_tokens: usize,
    /// Generation ends before the first of these.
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

#[derive(Clone, Debug, PartialEq)]
pub struct Generated {
    pub text: String,
    /// False if `max_tokens` cut it short.
    pub finished: bool,
    /// This request's share of the call's tokens, in which shared text counts once, cached or not.
    pub tokens: usize,
}

#[derive(Clone, Debug, Default)]
pub struct ModelInfo {
    /// What the user named.
    pub reference: String,
    /// Of the GGUF file that ran, or of a served model's name and method.
    pub sha256: String,
    pub parameters: Option<u64>,
    /// The type of the weights, such as `Q8_0`, of one that runs in this process.
    pub weights: Option<String>,
    /// A served model's name, and how its options are scored.
    pub served: Option<String>,
    /// The layers and their width, of one that runs in this process and so can be steered.
    pub shape: Option<[usize; 2]>,
}

/// A model that some stored work, such as a run or a student, was made with.
#[derive(Clone, Debug)]
pub struct EarlierModel {
    pub sha256: String,
    /// The type of its weights, where the work records that.
    pub weights: Option<String>,
}

/// Unless a server gives them, results depend only on the list of requests in the call.
pub trait LanguageModel: Send {
    fn info(&self) -> &ModelInfo;

    /// The prompt as `calls` keeps it. Replay needs it to hold `system` and `user`, and to end with
    /// `begun`.
    fn render(&self, prompt: &Prompt) -> String;

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error>;

    /// Exactly the tokens that [`score`](Self::score) would report.
    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error>;

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error>;

    /// The most tokens that [`generate`](Self::generate) could report.
    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error>;

    /// Gives the bytes that its caches may still grow by.
    fn spare_cache_bytes(&self) -> usize {
        0
    }

    /// For each prompt and the text that follows it, the mean output of `layer` over that text's
    /// tokens. Layers count from 0, and the last has none to give.
    fn activations(
        &mut self,
        _passages: &[(Prompt, String)],
        _layer: usize,
    ) -> Result<Vec<Vec<f32>>, Error> {
        Err(Error::Unsteerable)
    }
}

/// Hears about slow work, and may stop it.
pub trait Progress: Send + Sync {
    /// `done` of the `total` bytes of a download or conversion are behind us.
    fn bytes(&self, _task: &str, _done: u64, _total: u64) {}

    /// Something that the user should know, and that is no cause for worry.
    fn note(&self, _line: &str) {}

    /// The model has evaluated this many more tokens.
    fn evaluated(&self, _tokens: usize) {}

    fn cancelled(&self) -> bool {
        false
    }
}

/// A [`Progress`] that ignores everything.
pub struct Quiet;

impl Progress for Quiet {}
