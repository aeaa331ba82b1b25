//! Computes exact scores with a server: each option's log-probability after the prompt, as a local
//! model gives it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::pool::PoolConnection;
use super::tokenizer::EncodedRequest;
use crate::Error;
use crate::token::{TokenId, common_prefix_len};

/// The numbers of likeliest tokens to ask for in turn, until the wanted tokens are among them.
const TOP_TOKEN_COUNTS: [usize; 3] = [200, 5000, 1 << 20];

/// Scores the options by having the server echo each whole text with its tokens' log-probabilities.
/// The server also samples one more token, which is ignored.
pub(super) fn by_echo(
    connection: &mut PoolConnection<'_>,
    EncodedRequest { prompt, options }: &EncodedRequest,
) -> Result<Vec<f32>, Error> {
    let sequences: Vec<Vec<TokenId>> =
        options.iter().map(|option| [&prompt[..], option].concat()).collect();
    let body = json!({
        "prompt": sequences, "echo": true, "logprobs": 1, "max_tokens": 1, "temperature": 0,
    });
    let reply = connection.post("completions", body)?;
    let score = |(index, sequence): (usize, &Vec<TokenId>)| {
        let choice = reply["choices"].as_array()?.iter().find(|choice| choice["index"] == index)?;
        let scores = choice["logprobs"]["token_logprobs"].as_array()?;
        // Nothing comes before the first token, so it has no score.
        let is_echo = scores.first()?.is_null() && scores.len() <= sequence.len() + 1;
        scores.get(prompt.len()..sequence.len()).filter(|_| is_echo)?.iter().map(read_logprob).sum()
    };
    let scores: Option<_> = sequences.iter().enumerate().map(score).collect();
    scores
        .ok_or_else(|| connection.unusable("did not score the prompt's tokens", &reply.to_string()))
}

/// Scores the options a token at a time, since llama-server gives only the next token's
/// probabilities. Each distinct prefix of the options takes at least one request. The server's slot
/// still has the prompt from the request before, so it evaluates about one token.
///
/// The server reports the true probability of a token that a bias forces it to sample, but it fails
/// if that token is part of a character. So for options that are not ASCII, it is forced to sample
/// `safe_token`, and the wanted tokens are looked up among the likeliest.
pub(super) fn by_next_token(
    connection: &mut PoolConnection<'_>,
    EncodedRequest { prompt, options }: &EncodedRequest,
    safe_token: Option<TokenId>,
) -> Result<Vec<f32>, Error> {
    let mut steps = BTreeMap::<&[TokenId], BTreeMap<TokenId, Option<f32>>>::new();
    for option in options {
        for (index, &token) in option.iter().enumerate() {
            steps.entry(&option[..index]).or_default().insert(token, None);
        }
    }
    for (prefix, wanted) in &mut steps {
        let mut top_counts = TOP_TOKEN_COUNTS.into_iter();
        let mut is_first = true;
        while let Some(missing) =
            wanted.iter().find_map(|(token, score)| score.is_none().then_some(*token))
        {
            let count = match safe_token {
                None if is_first && wanted.len() > 1 => TOP_TOKEN_COUNTS[0],
                None => 1,
                Some(_) => top_counts.next().unwrap_or(0),
            };
            let body = json!({
                "prompt": ([&prompt[..], prefix].concat()),
                "n_predict": 1,
                "n_probs": count,
                "temperature": 0,
                "logit_bias": [[safe_token.unwrap_or(missing), 1000]],
                "cache_prompt": true,
                "post_sampling_probs": false,
                "response_fields": ["completion_probabilities", "truncated"],
            });
            let reply = connection.post("/completion", body)?;
            if reply["truncated"] == true {
                return Err(
                    connection.unusable("cut a prompt short to fit its context", "truncated")
                );
            }
            let sampled = &reply["completion_probabilities"][0];
            for entry in sampled["top_logprobs"].as_array().into_iter().flatten().chain([sampled]) {
                if let Some(known) =
                    entry["id"].as_i64().and_then(|id| wanted.get_mut(&(id as TokenId)))
                {
                    *known = known.or(read_logprob(&entry["logprob"]));
                }
            }
            if wanted[&missing].is_none() && (safe_token.is_none() || top_counts.len() == 0) {
                return Err(connection
                    .unusable("gave no probability for an option's token", &reply.to_string()));
            }
            is_first = false;
        }
    }
    let score = |option: &Vec<TokenId>| {
        (0..option.len()).filter_map(|index| steps[&option[..index]][&option[index]]).sum()
    };
    Ok(options.iter().map(score).collect())
}

/// Reads a log-probability, and raises it to at least -100. Servers write a probability that is too
/// small for them as a huge negative number, which would swamp a model trained on the scores.
pub(super) fn read_logprob(value: &Value) -> Option<f32> {
    value.as_f64().filter(|logprob| *logprob < 1e-3).map(|logprob| logprob.max(-100.0) as f32)
}

/// Returns the tokens to charge for each prompt, such that a shared prefix is charged only once.
pub(super) fn prompt_costs<'a>(prompts: impl Iterator<Item = &'a [TokenId]>) -> Vec<usize> {
    let mut sorted: Vec<(&[TokenId], usize)> = prompts.zip(0..).collect();
    sorted.sort();
    let mut costs = vec![0; sorted.len()];
    let mut last: &[TokenId] = &[];
    for (prompt, index) in sorted {
        costs[index] = prompt.len() - common_prefix_len(prompt, last);
        last = prompt;
    }
    costs
}

impl EncodedRequest {
    /// Counts the options' tokens that must be evaluated. An option's last token need not be, since
    /// its probability comes from the token before it.
    pub(super) fn options_cost(&self) -> usize {
        let starts =
            self.options.iter().flat_map(|option| (1..option.len()).map(|end| &option[..end]));
        starts.collect::<BTreeSet<_>>().len()
    }
}
