//! Uses a model behind OpenAI-compatible servers.
//!
//! Servers differ in what they can do. On connecting, each scoring method is tried in turn, and the
//! first that works is used from then on.

mod address;
mod chat;
mod chat_scores;
mod exact_scores;
mod generate;
mod http;
mod pool;
mod settings;
mod tokenizer;

use std::sync::Arc;

use sha2::{Digest, Sha256};

pub use self::address::{check_reference, is_server, sends_key_away};
use self::pool::{PoolConnection, ServerPool};
use self::settings::ServerSettings;
use self::tokenizer::{EncodedRequest, ServerTokenizer, TokenizerApi};
use crate::chat_format::ChatFormat;
use crate::token::TokenId;
use crate::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, OutputFormat, Progress, Prompt,
    ScoreRequest, Scored, files,
};

/// The number of requests that each server is sent at once, unless it or the user gives a number.
const DEFAULT_CONCURRENCY: usize = 32;
/// Ollama serves few requests at a time, and one that waits in its queue may time out.
const OLLAMA_CONCURRENCY: usize = 4;

/// The scoring methods, best first, each with its name and a description for the user.
const METHODS: [(ScoringMethod, &str, &str); 4] = [
    (ScoringMethod::Continuations, "continuations", "scoring each option as a continuation"),
    (ScoringMethod::Tokens, "tokens", "scoring each option from next-token probabilities"),
    (
        ScoringMethod::Letters,
        "letters",
        "reading the next-token probabilities of the options' letters",
    ),
    (
        ScoringMethod::Picks,
        "picks",
        "counting picks under a schema, since it gives no probabilities",
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum ScoringMethod {
    Continuations,
    Tokens,
    Letters,
    Picks,
}

/// What is worked out about a request before it is sent.
struct PreparedRequest<T> {
    /// The tokens that the request is charged for, apart from any that it generates.
    cost: usize,
    /// The request as tokens, or `None` if it goes to the chat endpoint as text.
    encoded: Option<T>,
}

/// A [`LanguageModel`] that one or more servers run.
pub(crate) struct ServedModel {
    pool: ServerPool,
    info: ModelInfo,
    method: ScoringMethod,
    /// The servers' tokenizer, if the scoring method works on tokens.
    tokenizer: Option<ServerTokenizer>,
    /// The context length in tokens, for a server that silently truncates a longer prompt.
    context_length: Option<u64>,
    picks: usize,
}

impl ServedModel {
    pub(crate) fn connect(reference: &str, progress: Arc<dyn Progress>) -> Result<Self, Error> {
        let (addresses, model_name) = address::parse(reference)?;
        let settings = ServerSettings::from_environment()?;
        let is_allowed = |name: &str| settings.method.as_ref().is_none_or(|only| only == name);
        let methods: Vec<_> = METHODS.iter().filter(|(_, name, _)| is_allowed(name)).collect();
        let names = METHODS.map(|(_, name, _)| name).join(", ");
        let mut failure = Error::Setting(format!("POPULACE_METHOD must be one of: {names}"));
        if methods.is_empty() {
            return Err(failure);
        }
        let mut model = Self {
            pool: ServerPool::connect(addresses, model_name, &settings, progress)?,
            info: ModelInfo::default(),
            method: ScoringMethod::Picks,
            tokenizer: None,
            context_length: None,
            picks: settings.picks,
        };
        for &(method, name, description) in methods {
            model.method = method;
            match model.try_method() {
                Ok(()) => {
                    return model.finish_setup(reference, settings.concurrency, name, description);
                }
                Err(error) if error.is_refusal() => {
                    tracing::debug!("not by {name}: {error}");
                    failure = error;
                }
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }

    /// Scores a sample request, to find out whether the servers support the current method.
    fn try_method(&mut self) -> Result<(), Error> {
        let probe =
            |api| self.pool.with_connection(|connection| ServerTokenizer::probe(connection, api));
        self.tokenizer = match self.method {
            ScoringMethod::Continuations => Some(probe(TokenizerApi::Vllm)?),
            ScoringMethod::Tokens => Some(probe(TokenizerApi::LlamaServer)?),
            ScoringMethod::Letters | ScoringMethod::Picks => None,
        };
        let user = "Which of these is a colour?".into();
        let options = ["a dog", "dark red"].map(String::from).into();
        let request = ScoreRequest { prompt: Prompt { user, ..Prompt::default() }, options };
        self.pool.with_connection(|connection| {
            let scores = match (&self.tokenizer, self.method) {
                (Some(tokenizer), _) => {
                    let encoded = tokenizer.encode(connection, &request)?;
                    self.score_exactly(connection, &request, &encoded)?
                }
                (None, ScoringMethod::Letters) => {
                    chat_scores::by_letters(connection, None, &request)?
                }
                (None, _) => chat_scores::by_picks(connection, None, &request, 1)?,
            };
            let share: f32 = scores.iter().map(|&score| libm::expf(score)).sum();
            if self.method == ScoringMethod::Letters && share < 0.25 {
                let problem = "seldom begins with an option's letter";
                return Err(connection.unusable(problem, &format!("{share:.2}")));
            }
            Ok(())
        })
    }

    /// Reads the servers' limits, fills in the model's info, and tells the user what will be used.
    fn finish_setup(
        mut self,
        reference: &str,
        concurrency: Option<usize>,
        method_name: &str,
        description: &str,
    ) -> Result<Self, Error> {
        let get = |path| match self.pool.with_connection(|connection| connection.get(path)) {
            Err(error) if error.is_refusal() => Ok(serde_json::Value::Null),
            reply => reply,
        };
        let model = self.pool.model.clone();
        let mut default_concurrency = DEFAULT_CONCURRENCY;
        if self.method == ScoringMethod::Tokens {
            if let Some(slots) = get("/props")?["total_slots"].as_u64() {
                default_concurrency = slots.clamp(1, 1024) as usize;
            }
        } else if self.tokenizer.is_none() {
            // Only Ollama has this endpoint, which lists the models that it has loaded.
            let reply = get("/api/ps")?;
            let is_this_model = |entry: &&serde_json::Value| {
                entry["name"] == *model || entry["name"] == format!("{model}:latest")
            };
            if let Some(entry) =
                reply["models"].as_array().into_iter().flatten().find(is_this_model)
            {
                self.context_length = entry["context_length"].as_u64();
                default_concurrency = OLLAMA_CONCURRENCY;
            }
        }
        let concurrency = concurrency.unwrap_or(default_concurrency);
        self.pool.concurrency = concurrency;
        let method = if self.method == ScoringMethod::Picks {
            format!("{} {method_name}", self.picks)
        } else {
            method_name.into()
        };
        let identity = format!("{}\n{method}", model.trim_end_matches(":latest"));
        self.info = ModelInfo {
            shape: None,
            base: None,
            has_sft_tag: false,
            has_relative_scores: matches!(
                self.method,
                ScoringMethod::Letters | ScoringMethod::Picks
            ),
            start_token: None,
            reference: reference.into(),
            sha256: files::hex(&Sha256::digest(identity)),
            parameters: None,
            weights: None,
            served: Some(format!("{model}, by {method}")),
        };
        let servers = match self.pool.server_count() {
            1 => "1 server".into(),
            count => format!("{count} servers"),
        };
        self.pool.progress.note(&format!(
            "Using {model} on {servers} ({concurrency} at once on each), {description}."
        ));
        Ok(self)
    }

    fn score_exactly(
        &self,
        connection: &mut PoolConnection<'_>,
        request: &ScoreRequest,
        encoded: &EncodedRequest,
    ) -> Result<Vec<f32>, Error> {
        match &self.tokenizer {
            Some(tokenizer @ ServerTokenizer { api: TokenizerApi::LlamaServer, .. }) => {
                let is_ascii = request.options.iter().all(|option| option.is_ascii())
                    && request.prompt.begun.chars().last().is_none_or(|last| last.is_ascii());
                let ascii_tokens =
                    (!is_ascii).then(|| tokenizer.tokenize(connection, "the end")).transpose()?;
                let safe_token = ascii_tokens.and_then(|tokens| tokens.last().copied());
                exact_scores::by_next_token(connection, encoded, safe_token)
            }
            _ => exact_scores::by_echo(connection, encoded),
        }
    }

    /// Tells whether a request is scored by letters. One with too many options falls back to picks.
    fn uses_letters(&self, request: &ScoreRequest) -> bool {
        self.method == ScoringMethod::Letters && request.options.len() <= chat_scores::MAX_LETTERS
    }

    fn prepare_scoring(
        &self,
        requests: &[ScoreRequest],
    ) -> Result<Vec<PreparedRequest<EncodedRequest>>, Error> {
        let Some(tokenizer) = &self.tokenizer else {
            let prepare = |request| {
                let cost = match self.uses_letters(request) {
                    true => chat_scores::letters_request(request).estimated_tokens(),
                    false => chat_scores::picks_request(request).estimated_tokens() * self.picks,
                };
                PreparedRequest { cost, encoded: None }
            };
            return Ok(requests.iter().map(prepare).collect());
        };
        let encoded = self.pool.map(
            requests,
            |_| (),
            |connection, request| tokenizer.encode(connection, request),
        )?;
        let costs = exact_scores::prompt_costs(encoded.iter().map(|request| &request.prompt[..]));
        let prepare = |(request, prompt_cost): (EncodedRequest, usize)| PreparedRequest {
            cost: prompt_cost + request.options_cost(),
            encoded: Some(request),
        };
        Ok(encoded.into_iter().zip(costs).map(prepare).collect())
    }

    fn prepare_generation(
        &self,
        requests: &[GenerateRequest],
    ) -> Result<Vec<PreparedRequest<Vec<TokenId>>>, Error> {
        let encode = |connection: &mut PoolConnection<'_>, request: &GenerateRequest| {
            let tokenizer =
                self.tokenizer.as_ref().filter(|_| request.format == OutputFormat::FreeText);
            tokenizer
                .map(|tokenizer| tokenizer.encode_prompt(connection, &request.prompt))
                .transpose()
        };
        let prompts = self.pool.map(requests, |_| (), encode)?;
        let costs = exact_scores::prompt_costs(
            prompts.iter().map(|prompt| prompt.as_deref().unwrap_or_default()),
        );
        let prepare = |((encoded, prompt_cost), request): ((Option<_>, _), _)| {
            let cost = match encoded {
                Some(_) => prompt_cost,
                None => generate::chat_request(request).estimated_tokens(),
            };
            PreparedRequest { cost, encoded }
        };
        Ok(prompts.into_iter().zip(costs).zip(requests).map(prepare).collect())
    }
}

/// Returns a key that sorts prompts with a shared prefix next to each other.
fn sort_key(Prompt { system, user, begun, .. }: &Prompt) -> [&String; 3] {
    [system, user, begun]
}

fn refuse_steering<'a>(mut prompts: impl Iterator<Item = &'a Prompt>) -> Result<(), Error> {
    if prompts.all(|prompt| prompt.steering.is_empty()) { Ok(()) } else { Err(Error::Unsteerable) }
}

impl LanguageModel for ServedModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn render(&self, prompt: &Prompt) -> String {
        match &self.tokenizer {
            Some(tokenizer) => tokenizer.format.render(prompt),
            None => ChatFormat::plain().render(prompt),
        }
    }

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        refuse_steering(requests.iter().map(|request| &request.prompt))?;
        let items: Vec<_> = requests.iter().zip(self.prepare_scoring(requests)?).collect();
        self.pool.map(
            &items,
            |index| sort_key(&requests[index].prompt),
            |connection, (request, prepared)| {
                let logprobs = match &prepared.encoded {
                    Some(encoded) => self.score_exactly(connection, request, encoded),
                    None if self.uses_letters(request) => {
                        chat_scores::by_letters(connection, self.context_length, request)
                    }
                    None => {
                        chat_scores::by_picks(connection, self.context_length, request, self.picks)
                    }
                }?;
                self.pool.progress.evaluated(prepared.cost);
                Ok(Scored { logprobs, tokens: prepared.cost })
            },
        )
    }

    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error> {
        Ok(self.prepare_scoring(requests)?.iter().map(|prepared| prepared.cost).sum())
    }

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error> {
        refuse_steering(requests.iter().map(|request| &request.prompt))?;
        let items: Vec<_> = requests.iter().zip(self.prepare_generation(requests)?).collect();
        self.pool.map(
            &items,
            |index| sort_key(&requests[index].prompt),
            |connection, (request, prepared)| {
                let mut generated = match &prepared.encoded {
                    Some(prompt) => generate::by_completion(connection, request, prompt),
                    None => generate::by_chat(connection, self.context_length, request),
                }?;
                generated.tokens += prepared.cost;
                self.pool.progress.evaluated(generated.tokens);
                Ok(generated)
            },
        )
    }

    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error> {
        let items = self.prepare_generation(requests)?.into_iter().zip(requests);
        Ok(items.map(|(prepared, request)| prepared.cost + request.max_tokens).sum())
    }
}
