//! A model behind OpenAI-compatible servers. What they can do is found out by trying, once.

mod address;
mod chat_scores;
mod exact_scores;
mod generate;
mod http;
mod pool;
mod tokenizer;

use std::sync::Arc;

use sha2::{Digest, Sha256};

use self::address::Settings;
use self::pool::{Fleet, Line};
use self::tokenizer::{Dialect, Encoded, Tokenizer};
use crate::chat_format::ChatFormat;
use crate::local::prefix_tree::Token;
use crate::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, OutputFormat, Progress, Prompt,
    ScoreRequest, Scored, files,
};

pub use self::address::{check_reference, is_server, sends_key_away};

/// At once to each server, unless it or the user says how many.
const REQUESTS: usize = 32;
/// Ollama serves few at a time, and a request that waits there runs towards its time-out.
const OLLAMA_REQUESTS: usize = 4;

/// The ways to score options, best first: each with its name, and what it does.
const METHODS: [(Method, &str, &str); 4] = [
    (Method::Continuations, "continuations", "scoring each option as a continuation"),
    (Method::Tokens, "tokens", "scoring each option from next-token probabilities"),
    (Method::Letters, "letters", "reading the next-token probabilities of the options' letters"),
    (Method::Picks, "picks", "counting picks under a schema, since it gives no probabilities"),
];

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Continuations,
    Tokens,
    Letters,
    Picks,
}

/// Each request's cost, and its tokens if the method needs them.
type Priced<T> = Vec<(usize, Option<T>)>;

pub(crate) struct Server {
    fleet: Fleet,
    info: ModelInfo,
    method: Method,
    /// There is one if the method works on tokens.
    tokenizer: Option<Tokenizer>,
    /// In tokens, if the server would not say when a prompt is over it.
    context: Option<u64>,
    picks: usize,
}

impl Server {
    pub(crate) fn connect(reference: &str, progress: Arc<dyn Progress>) -> Result<Self, Error> {
        let ((addresses, model), settings) =
            (address::parse(reference)?, Settings::from_environment()?);
        let is_allowed =
            |it: &&(_, &str, _)| settings.method.as_ref().is_none_or(|name| name == it.1);
        let methods: Vec<_> = METHODS.iter().filter(is_allowed).collect();
        let names = METHODS.map(|it| it.1).join(", ");
        let mut failure = Error::Setting(format!("POPULACE_METHOD must be one of: {names}"));
        if methods.is_empty() {
            return Err(failure);
        }
        let fleet = Fleet::connect(addresses, model, &settings, progress)?;
        let (info, method, picks) = (ModelInfo::default(), Method::Picks, settings.picks);
        let mut server = Self { fleet, info, method, tokenizer: None, context: None, picks };
        for &(method, name, doing) in methods {
            server.method = method;
            match server.try_method() {
                Ok(()) => return server.settled(reference, settings.requests, name, doing),
                Err(error) if error.is_refusal() => {
                    tracing::debug!("not by {name}: {error}");
                    failure = error;
                }
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }

    fn try_method(&mut self) -> Result<(), Error> {
        let find = |dialect| self.fleet.alone(|line| Tokenizer::find(line, dialect));
        self.tokenizer = match self.method {
            Method::Continuations => Some(find(Dialect::Vllm)?),
            Method::Tokens => Some(find(Dialect::LlamaServer)?),
            Method::Letters | Method::Picks => None,
        };
        let user = "Which of these is a colour?".into();
        let options = ["a dog", "dark red"].map(String::from).into();
        let request = ScoreRequest { prompt: Prompt { user, ..Prompt::default() }, options };
        self.fleet.alone(|line| {
            let scores = match (&self.tokenizer, self.method) {
                (Some(tokenizer), _) => {
                    let encoded = tokenizer.encode(line, &request)?;
                    self.exact(line, &request, &encoded)?
                }
                (None, Method::Letters) => chat_scores::letters(line, None, &request)?,
                (None, _) => chat_scores::picks(line, None, &request, 1)?,
            };
            let share: f32 = scores.iter().map(|&score| libm::expf(score)).sum();
            match self.method == Method::Letters && share < 0.25 {
                true => {
                    Err(line
                        .unusable("seldom begins with an option's letter", &format!("{share:.2}")))
                }
                false => Ok(()),
            }
        })
    }

    /// Learns the servers' limits, and says what will be used.
    fn settled(
        mut self,
        reference: &str,
        requests: Option<usize>,
        name: &str,
        doing: &str,
    ) -> Result<Self, Error> {
        let get = |path| match self.fleet.alone(|line| line.get(path)) {
            Err(error) if error.is_refusal() => Ok(serde_json::Value::Null),
            reply => reply,
        };
        let (mut usual, model) = (REQUESTS, self.fleet.model.clone());
        if self.method == Method::Tokens {
            usual = get("/props")?["total_slots"]
                .as_u64()
                .map_or(usual, |it| it.clamp(1, 1024) as usize);
        } else if self.tokenizer.is_none() {
            let is_it = |it: &&serde_json::Value| {
                it["name"] == *model || it["name"] == format!("{model}:latest")
            };
            let loaded = get("/api/ps")?;
            let loaded = loaded["models"].as_array().into_iter().flatten().find(is_it);
            self.context = loaded.and_then(|it| it["context_length"].as_u64());
            usual = if loaded.is_some() { OLLAMA_REQUESTS } else { usual };
        }
        self.fleet.requests = requests.unwrap_or(usual);
        let method = if self.method == Method::Picks {
            format!("{} {name}", self.picks)
        } else {
            name.into()
        };
        self.info = ModelInfo {
            shape: None,
            reference: reference.into(),
            sha256: files::hex(&Sha256::digest(format!(
                "{}\n{method}",
                model.trim_end_matches(":latest")
            ))),
            parameters: None,
            weights: None,
            served: Some(format!("{model}, by {method}")),
        };
        let servers = match self.fleet.servers() {
            1 => "1 server".into(),
            count => format!("{count} servers"),
        };
        let requests = self.fleet.requests;
        self.fleet
            .progress
            .note(&format!("Using {model} on {servers} ({requests} at once on each), {doing}."));
        Ok(self)
    }

    fn exact(
        &self,
        line: &mut Line<'_>,
        request: &ScoreRequest,
        encoded: &Encoded,
    ) -> Result<Vec<f32>, Error> {
        match &self.tokenizer {
            Some(tokenizer @ Tokenizer { dialect: Dialect::LlamaServer, .. }) => {
                let is_ascii = request.options.iter().all(|it| it.is_ascii())
                    && request.prompt.begun.chars().last().is_none_or(|it| it.is_ascii());
                let plain = (!is_ascii).then(|| tokenizer.tokens(line, "the end")).transpose()?;
                exact_scores::stepped(line, encoded, plain.and_then(|it| it.last().copied()))
            }
            _ => exact_scores::echoed(line, encoded),
        }
    }

    fn has_letters(&self, request: &ScoreRequest) -> bool {
        self.method == Method::Letters && request.options.len() <= chat_scores::LETTERS
    }

    fn priced(&self, requests: &[ScoreRequest]) -> Result<Priced<Encoded>, Error> {
        let Some(tokenizer) = &self.tokenizer else {
            let cost = |request| match self.has_letters(request) {
                true => (chat_scores::lettered(request).tokens(), None),
                false => (chat_scores::menu(request).tokens() * self.picks, None),
            };
            return Ok(requests.iter().map(cost).collect());
        };
        let all = self.fleet.each(requests, |_| (), |line, it| tokenizer.encode(line, it))?;
        let shares = exact_scores::shares(all.iter().map(|it| &it.prompt[..]));
        Ok(all
            .into_iter()
            .zip(shares)
            .map(|(it, share)| (share + it.option_tokens(), Some(it)))
            .collect())
    }

    /// Of their prompts alone.
    fn opened(&self, requests: &[GenerateRequest]) -> Result<Priced<Vec<Token>>, Error> {
        let tokens = |line: &mut Line<'_>, request: &GenerateRequest| {
            let tokenizer =
                self.tokenizer.as_ref().filter(|_| request.format == OutputFormat::FreeText);
            tokenizer.map(|it| it.prompt(line, &request.prompt)).transpose()
        };
        let all = self.fleet.each(requests, |_| (), tokens)?;
        let shares = exact_scores::shares(all.iter().map(|it| it.as_deref().unwrap_or_default()));
        let priced = |((tokens, share), request): ((Option<_>, _), _)| {
            (if tokens.is_some() { share } else { generate::chat(request).tokens() }, tokens)
        };
        Ok(all.into_iter().zip(shares).zip(requests).map(priced).collect())
    }
}

fn order(Prompt { system, user, begun, .. }: &Prompt) -> [&String; 3] {
    [system, user, begun]
}

fn refuse_steering<'a>(mut prompts: impl Iterator<Item = &'a Prompt>) -> Result<(), Error> {
    if prompts.all(|it| it.steering.is_empty()) { Ok(()) } else { Err(Error::Unsteerable) }
}

impl LanguageModel for Server {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn render(&self, prompt: &Prompt) -> String {
        self.tokenizer
            .as_ref()
            .map_or_else(|| ChatFormat::plain().render(prompt), |it| it.format.render(prompt))
    }

    fn score(&mut self, requests: &[ScoreRequest]) -> Result<Vec<Scored>, Error> {
        refuse_steering(requests.iter().map(|it| &it.prompt))?;
        let items: Vec<_> = requests.iter().zip(self.priced(requests)?).collect();
        self.fleet.each(
            &items,
            |at| order(&requests[at].prompt),
            |line, (request, (tokens, encoded))| {
                let logprobs = match encoded {
                    Some(encoded) => self.exact(line, request, encoded),
                    None if self.has_letters(request) => {
                        chat_scores::letters(line, self.context, request)
                    }
                    None => chat_scores::picks(line, self.context, request, self.picks),
                }?;
                self.fleet.progress.evaluated(*tokens);
                Ok(Scored { logprobs, tokens: *tokens })
            },
        )
    }

    fn score_cost(&self, requests: &[ScoreRequest]) -> Result<usize, Error> {
        Ok(self.priced(requests)?.iter().map(|it| it.0).sum())
    }

    fn generate(&mut self, requests: &[GenerateRequest]) -> Result<Vec<Generated>, Error> {
        refuse_steering(requests.iter().map(|it| &it.prompt))?;
        let items: Vec<_> = requests.iter().zip(self.opened(requests)?).collect();
        self.fleet.each(
            &items,
            |at| order(&requests[at].prompt),
            |line, (request, (cost, prompt))| {
                let mut text = match prompt {
                    Some(prompt) => generate::continued(line, request, prompt),
                    None => generate::chatted(line, self.context, request),
                }?;
                text.tokens += cost;
                self.fleet.progress.evaluated(text.tokens);
                Ok(text)
            },
        )
    }

    fn generate_cost(&self, requests: &[GenerateRequest]) -> Result<usize, Error> {
        Ok(self
            .opened(requests)?
            .iter()
            .zip(requests)
            .map(|(it, request)| it.0 + request.max_tokens)
            .sum())
    }
}
