//! Uses a model behind OpenAI-compatible servers.
//!
//! Servers differ in what they can do, and `connect` finds that out. Scores then come from
//! `exact_scores` or `chat_scores`, and text from `generate`. Every request goes through `pool`.

mod address;
mod chat;
mod chat_scores;
mod connect;
mod exact_scores;
mod fields;
mod generate;
mod http;
mod http_agent;
mod next_token;
mod ollama;
mod pool;
mod reply;
mod retry;
mod settings;
mod tokenizer;

pub use self::address::{check_reference, is_server, sends_key_away};
use self::chat::ChatEndpoint;
use self::chat_scores::OptionList;
use self::next_token::NextTokenApi;
use self::pool::{PoolConnection, ServerPool};
use self::retry::until_answered;
use self::tokenizer::{EncodedRequest, ServerTokenizer};
use crate::chat_format::ChatFormat;
use crate::token::TokenId;
use crate::usage::UsageReport;
use crate::{
    Error, GenerateRequest, Generated, LanguageModel, ModelInfo, OutputFormat, Prompt,
    ScoreRequest, Scored,
};

#[derive(Clone, Copy, PartialEq)]
enum ScoringMethod {
    NextToken(NextTokenApi),
    Echo,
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
    chat: ChatEndpoint,
    picks: usize,
}

impl ServedModel {
    /// Scores one request. It is `encoded` if the method works on tokens.
    fn score_one(
        &self,
        connection: &mut PoolConnection<'_>,
        request: &ScoreRequest,
        encoded: Option<&EncodedRequest>,
    ) -> Result<Vec<f32>, Error> {
        let Some((tokenizer, encoded)) = self.tokenizer.as_ref().zip(encoded) else {
            let by_letters = self
                .uses_letters(request)
                .then(|| chat_scores::by_letters(connection, &self.chat, request));
            return match by_letters.transpose()?.flatten() {
                Some(scores) => Ok(scores),
                None => chat_scores::by_picks(connection, &self.chat, request, self.picks),
            };
        };
        let is_ascii = request.options.iter().all(|option| option.is_ascii())
            && request.prompt.begun.chars().last().is_none_or(|last| last.is_ascii());
        until_answered(connection, |connection, _| match self.method {
            ScoringMethod::NextToken(NextTokenApi::LlamaServer { .. }) if !is_ascii => {
                let safe_token = tokenizer.tokenize(connection, "the end")?.last().copied();
                exact_scores::by_next_token(
                    connection,
                    NextTokenApi::LlamaServer { safe_token },
                    encoded,
                )
            }
            ScoringMethod::NextToken(api) => exact_scores::by_next_token(connection, api, encoded),
            _ => exact_scores::by_echo(connection, encoded),
        })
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
                let list = OptionList::new(request, 0);
                let cost = match self.uses_letters(request) {
                    true => list.letters_request().estimated_tokens(),
                    false => list.picks_request().estimated_tokens(),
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
                let logprobs = self.score_one(connection, request, prepared.encoded.as_ref())?;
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
                let prompt = prepared.encoded.as_deref();
                let mut generated = generate::generate(connection, &self.chat, request, prompt)?;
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

    fn take_usage(&mut self) -> Option<UsageReport> {
        let model = self.info.served.clone()?;
        Some(UsageReport {
            model,
            usage: self.pool.meter.take(),
            token_cap: self.info.token_cap,
            fields: self.chat.fields.describe(),
        })
    }
}
