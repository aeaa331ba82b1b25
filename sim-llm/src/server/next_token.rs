//! Asks a server for the probabilities of given tokens as the next one. Such requests use its
//! prefix cache, and each kind of server takes them in its own way.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::pool::PoolConnection;
use super::reply::read_logprob;
use crate::Error;
use crate::token::TokenId;

/// The numbers of likeliest tokens to ask llama-server for in turn, until the wanted ones are among
/// them.
const TOP_TOKEN_COUNTS: [usize; 3] = [200, 5000, 1 << 20];
/// The most tokens that vLLM is asked about at once. Some versions take no more.
const MAX_NAMED_TOKENS: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NextTokenApi {
    /// llama-server fails if it is made to sample part of a character. So for options that are not
    /// ASCII, it is made to sample `safe_token`.
    LlamaServer {
        safe_token: Option<TokenId>,
    },
    Vllm,
    Sglang,
}

/// A question about what follows some tokens.
pub(super) struct NextTokenQuery<'a> {
    pub(super) prompt: Vec<TokenId>,
    /// The rest of the option that is being scored. Its first token's probability must be given.
    pub(super) rest: &'a [TokenId],
    /// The tokens whose probabilities are still wanted straight after the prompt.
    pub(super) wanted: Vec<TokenId>,
    /// Whether any such probability is known already.
    pub(super) is_repeat: bool,
}

/// One position in a server's reply.
pub(super) struct Position {
    pub(super) logprobs: BTreeMap<TokenId, f32>,
    /// The token that any next position follows.
    pub(super) sampled: Option<TokenId>,
}

impl NextTokenApi {
    /// Returns at least the position straight after the prompt.
    pub(super) fn ask(
        self,
        connection: &mut PoolConnection<'_>,
        query: &NextTokenQuery<'_>,
    ) -> Result<Vec<Position>, Error> {
        let logprobs = match self {
            Self::Vllm => return ask_vllm(connection, query),
            Self::Sglang => ask_sglang(connection, query)?,
            Self::LlamaServer { safe_token: None } => {
                let count = if query.is_repeat || query.wanted.len() == 1 {
                    1
                } else {
                    TOP_TOKEN_COUNTS[0]
                };
                ask_llama_server(connection, &query.prompt, query.rest[0], count)?
            }
            Self::LlamaServer { safe_token: Some(safe_token) } => {
                let mut logprobs = BTreeMap::new();
                for count in TOP_TOKEN_COUNTS {
                    if !query.wanted.iter().all(|token| logprobs.contains_key(token)) {
                        logprobs = ask_llama_server(connection, &query.prompt, safe_token, count)?;
                    }
                }
                logprobs
            }
        };
        Ok(vec![Position { logprobs, sampled: None }])
    }
}

fn token_id(value: &Value) -> Option<TokenId> {
    value.as_i64()?.try_into().ok()
}

/// llama-server reports the true probability of a token that a bias forces it to sample, along
/// with those of the `count` likeliest.
fn ask_llama_server(
    connection: &mut PoolConnection<'_>,
    prompt: &[TokenId],
    forced: TokenId,
    count: usize,
) -> Result<BTreeMap<TokenId, f32>, Error> {
    let fields = [
        "completion_probabilities",
        "truncated",
        "tokens_evaluated",
        "tokens_predicted",
        "timings",
    ];
    let body = json!({
        "prompt": prompt,
        "n_predict": 1,
        "n_probs": count,
        "temperature": 0,
        "logit_bias": [[forced, 1000]],
        "cache_prompt": true,
        "post_sampling_probs": false,
        "response_fields": fields,
    });
    let reply = connection.score("/completion", body)?;
    if reply["truncated"] == true {
        return Err(connection.rejected("cut a prompt short to fit its context"));
    }
    let sampled = &reply["completion_probabilities"][0];
    let entries = sampled["top_logprobs"].as_array().into_iter().flatten().chain([sampled]);
    Ok(entries
        .filter_map(|entry| token_id(&entry["id"]).zip(read_logprob(&entry["logprob"])))
        .collect())
}

/// vLLM caches only whole blocks, so each further request would read the prompt's end again. It is
/// therefore limited to the option's own tokens, and usually samples them in order. It reports
/// probabilities from before that limit.
fn ask_vllm(
    connection: &mut PoolConnection<'_>,
    NextTokenQuery { prompt, rest, wanted, .. }: &NextTokenQuery<'_>,
) -> Result<Vec<Position>, Error> {
    let rest = &rest[..rest.len().min(MAX_NAMED_TOKENS / 2)];
    let mut named: Vec<_> = rest.iter().chain(wanted).copied().take(MAX_NAMED_TOKENS).collect();
    named.sort_unstable();
    named.dedup();
    let body = json!({
        "prompt": prompt,
        "max_tokens": rest.len(),
        "temperature": 0,
        "allowed_token_ids": rest[..(rest.len() - 1).max(1)],
        "logprobs": 0,
        "logprob_token_ids": named,
        "return_tokens_as_token_ids": true,
    });
    let reply = connection.score("completions", body)?;
    let logprobs = &reply["choices"][0]["logprobs"];
    let id = |text: &str| text.strip_prefix("token_id:")?.parse().ok();
    let position = |(index, entries): (usize, &Value)| {
        let entries = entries.as_object().into_iter().flatten();
        Position {
            logprobs: entries
                .filter_map(|(token, score)| id(token).zip(read_logprob(score)))
                .collect(),
            sampled: logprobs["tokens"][index].as_str().and_then(id),
        }
    };
    Ok(logprobs["top_logprobs"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(position)
        .collect())
}

/// SGLang caches single tokens, so a further request costs little.
fn ask_sglang(
    connection: &mut PoolConnection<'_>,
    query: &NextTokenQuery<'_>,
) -> Result<BTreeMap<TokenId, f32>, Error> {
    let body = json!({
        "input_ids": query.prompt,
        "sampling_params": { "max_new_tokens": 1, "temperature": 0 },
        "return_logprob": true,
        "token_ids_logprob": query.wanted,
        // This endpoint ignores the model's name, which is `BASE:ADAPTER` for an adapter.
        "lora_path": connection.model().split_once(':').map(|(_, adapter)| adapter),
    });
    let reply = connection.score("/generate", body)?;
    let entries =
        reply["meta_info"]["output_token_ids_logprobs"][0].as_array().into_iter().flatten();
    Ok(entries.filter_map(|entry| token_id(&entry[1]).zip(read_logprob(&entry[0]))).collect())
}
