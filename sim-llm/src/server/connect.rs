//! Connects to servers, and finds the best scoring method that they support.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::chat::ChatEndpoint;
use super::next_token::NextTokenApi;
use super::pool::ServerPool;
use super::reply::MIN_LOGPROB;
use super::settings::ServerSettings;
use super::tokenizer::{ServerTokenizer, TokenizerApi};
use super::{ScoringMethod, ServedModel, address, chat_scores};
use crate::{Error, ModelInfo, Progress, Prompt, ScoreRequest, files};

/// The number of requests that each server is sent at once, unless it or the user gives a number.
const DEFAULT_CONCURRENCY: usize = 32;
/// Ollama serves few requests at a time, and one that waits in its queue may time out.
const OLLAMA_CONCURRENCY: usize = 4;
/// The cap for a service that takes a key and offers only chat, and so probably bills by the token.
const DEFAULT_TOKEN_CAP: u64 = 10_000_000;

/// The scoring methods, best first. Those with one name give the same scores.
const METHODS: [(ScoringMethod, &str); 6] = [
    (ScoringMethod::NextToken(NextTokenApi::Vllm), "continuations"),
    (ScoringMethod::NextToken(NextTokenApi::Sglang), "continuations"),
    (ScoringMethod::Echo, "continuations"),
    (ScoringMethod::NextToken(NextTokenApi::LlamaServer { safe_token: None }), "tokens"),
    (ScoringMethod::Letters, "letters"),
    (ScoringMethod::Picks, "picks"),
];

impl ScoringMethod {
    fn description(self) -> &'static str {
        match self {
            Self::NextToken(_) => "scoring each option from next-token probabilities",
            Self::Echo => {
                "scoring each option as a continuation; a newer version would read each prompt only once"
            }
            Self::Letters => "reading the next-token probabilities of the options' letters",
            Self::Picks => "counting picks, since it gives no probabilities",
        }
    }

    fn tokenizer_api(self) -> Option<TokenizerApi> {
        match self {
            Self::NextToken(NextTokenApi::LlamaServer { .. }) => Some(TokenizerApi::LlamaServer),
            Self::NextToken(_) | Self::Echo => Some(TokenizerApi::Vllm),
            Self::Letters | Self::Picks => None,
        }
    }
}

impl ServedModel {
    pub(crate) fn connect(reference: &str, progress: Arc<dyn Progress>) -> Result<Self, Error> {
        let (addresses, model_name) = address::parse(reference)?;
        let settings = ServerSettings::from_environment()?;
        let is_allowed = |name: &str| settings.method.as_ref().is_none_or(|only| only == name);
        let methods: Vec<_> = METHODS.iter().filter(|(_, name)| is_allowed(name)).collect();
        let mut failure = Error::Setting(
            "POPULACE_METHOD must be one of: continuations, tokens, letters, picks".into(),
        );
        if methods.is_empty() {
            return Err(failure);
        }
        let pool = ServerPool::connect(addresses, model_name, &settings, progress)?;
        let chat = pool.with_connection(|connection| {
            ChatEndpoint::probe(connection, pool.listed_model(), settings.fields.clone())
        });
        let mut model = Self {
            chat: chat.map_err(|error| pool.with_listed_names(error))?,
            pool,
            info: ModelInfo::default(),
            method: ScoringMethod::Picks,
            tokenizer: None,
            picks: 1,
        };
        for &(method, name) in methods {
            model.method = method;
            match model.try_method() {
                Ok(()) => return model.finish_setup(reference, &settings, name),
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
        let api = self.method.tokenizer_api();
        if api != self.tokenizer.as_ref().map(|tokenizer| tokenizer.api) {
            let probe = |api| {
                self.pool.with_connection(|connection| ServerTokenizer::probe(connection, api))
            };
            self.tokenizer = api.map(probe).transpose()?;
        }
        let user = "Which of these is a colour?".into();
        let options = ["a dog", "dark red"].map(String::from).into();
        let request = ScoreRequest::new(Prompt { user, ..Prompt::default() }, options);
        self.pool.with_connection(|connection| {
            if self.method == ScoringMethod::Letters {
                let has_letters = !self.chat.thinks()
                    && chat_scores::by_letters(connection, &self.chat, &request)?.is_some();
                let problem = "gives no probabilities for an option's letter as its first token";
                return has_letters.then_some(()).ok_or_else(|| connection.rejected(problem));
            }
            let encoded =
                self.tokenizer.as_ref().map(|tokenizer| tokenizer.encode(connection, &request));
            let scores = self.score_one(connection, &request, encoded.transpose()?.as_ref())?;
            // vLLM can be set to report probabilities from after its limits on sampling.
            match scores.iter().any(|&score| score <= MIN_LOGPROB) {
                true => Err(connection.rejected("does not give the model's own probabilities")),
                false => Ok(()),
            }
        })
    }

    /// Sets the limits, fills in the model's info, and tells the user what will be used.
    fn finish_setup(
        mut self,
        reference: &str,
        settings: &ServerSettings,
        method_name: &str,
    ) -> Result<Self, Error> {
        // Only llama-server has this endpoint.
        let props = self.pool.with_connection(|connection| connection.get_if_present("/props"))?;
        let slots = props["total_slots"].as_u64().map(|slots| slots.clamp(1, 1024) as usize);
        let default_concurrency = slots.or(self.chat.is_ollama.then_some(OLLAMA_CONCURRENCY));
        self.pool.concurrency =
            settings.concurrency.or(default_concurrency).unwrap_or(DEFAULT_CONCURRENCY);
        self.picks = settings.picks;
        let has_relative_scores = self.tokenizer.is_none();
        let has_key = settings.api_key.is_some() || !settings.headers.is_empty();
        let default_cap = (has_key && has_relative_scores).then_some(DEFAULT_TOKEN_CAP);
        self.pool.meter.cap = settings.token_cap.unwrap_or(default_cap);
        self.pool.meter.forget_repeats();

        let model = &self.pool.model;
        let method = match self.method {
            ScoringMethod::Picks => format!("{} {method_name}", self.picks),
            _ => method_name.into(),
        };
        let mut identity = format!("{}\n{method}", model.trim_end_matches(":latest"));
        if !settings.fields.is_empty() {
            identity += &serde_json::Value::from(settings.fields.clone()).to_string();
        }
        self.info = ModelInfo {
            reference: reference.into(),
            sha256: files::hex(&Sha256::digest(identity)),
            served: Some(format!("{model}, by {method}")),
            has_relative_scores,
            token_cap: self.pool.meter.cap,
            ..ModelInfo::default()
        };
        self.pool.progress.note(&self.describe());
        Ok(self)
    }

    fn describe(&self) -> String {
        let ServerPool { model, concurrency, meter, .. } = &self.pool;
        let servers = match self.pool.server_count() {
            1 => "1 server".into(),
            count => format!("{count} servers"),
        };
        let method = self.method.description();
        let mut note =
            format!("Using {model} on {servers} ({concurrency} at once on each), {method}.");
        let mut by_change = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (name, change) in self.chat.fields.describe() {
            by_change.entry(change).or_default().push(name);
        }
        if !by_change.is_empty() {
            let changes =
                by_change.iter().map(|(change, names)| format!("{} {change}", names.join(", ")));
            note += &format!("\n  Fields: {}.", changes.collect::<Vec<_>>().join("; "));
        }
        if self.chat.thinks() && self.tokenizer.is_none() {
            note += "\n  The model thinks before each answer, which takes more time and tokens.";
        }
        if let Some(cap) = meter.cap {
            note += &format!(
                "\n  Work stops once servers have counted {cap} tokens (POPULACE_TOKEN_CAP)."
            );
        }
        note
    }
}
