//! Computes exact scores with a server: each option's log-probability after the prompt, as a local
//! model gives it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::next_token::{NextTokenApi, NextTokenQuery};
use super::pool::PoolConnection;
use super::reply::read_logprob;
use super::tokenizer::EncodedRequest;
use crate::Error;
use crate::token::{TokenId, common_prefix_len};

/// Scores the options by having the server echo each whole text with its tokens' log-probabilities.
/// No prefix cache is used for that, so the prompt is read once for each option. The server also
/// samples one more token, which is ignored.
pub(super) fn by_echo(
    connection: &mut PoolConnection<'_>,
    EncodedRequest { prompt, options }: &EncodedRequest,
) -> Result<Vec<f32>, Error> {
    let sequences: Vec<Vec<TokenId>> =
        options.iter().map(|option| [&prompt[..], option].concat()).collect();
    let body = json!({
        "prompt": sequences, "echo": true, "logprobs": 1, "max_tokens": 1, "temperature": 0,
    });
    let reply = connection.score("completions", body)?;
    let score = |(index, sequence): (usize, &Vec<TokenId>)| {
        let choice = reply["choices"].as_array()?.iter().find(|choice| choice["index"] == index)?;
        let scores = choice["logprobs"]["token_logprobs"].as_array()?;
        // Nothing comes before the first token, so it has no score.
        let is_echo = scores.first()?.is_null() && scores.len() <= sequence.len() + 1;
        scores.get(prompt.len()..sequence.len()).filter(|_| is_echo)?.iter().map(read_logprob).sum()
    };
    let scores: Option<_> = sequences.iter().enumerate().map(score).collect();
    scores.ok_or_else(|| connection.rejected("did not score the prompt's tokens"))
}

/// Scores the options from next-token probabilities. Each distinct prefix of the options is asked
/// about, and the server's cache has the prompt from the request before.
pub(super) fn by_next_token(
    connection: &mut PoolConnection<'_>,
    api: NextTokenApi,
    EncodedRequest { prompt, options }: &EncodedRequest,
) -> Result<Vec<f32>, Error> {
    // This maps each prefix to the tokens that follow it, with their scores once they are known.
    let mut steps = BTreeMap::<&[TokenId], BTreeMap<TokenId, Option<f32>>>::new();
    for option in options {
        for (index, &token) in option.iter().enumerate() {
            steps.entry(&option[..index]).or_default().insert(token, None);
        }
    }
    // A reply may go on along its option, so the longest ones are asked about first.
    let mut longest_first: Vec<_> = options.iter().collect();
    longest_first.sort_by_key(|option| Reverse(option.len()));
    for option in longest_first {
        for (index, token) in option.iter().enumerate() {
            let (prefix, rest) = option.split_at(index);
            let followers = &steps[prefix];
            if followers[token].is_some() {
                continue;
            }
            let unknown = followers.iter().filter(|(_, score)| score.is_none());
            let wanted: Vec<_> = unknown.map(|(&token, _)| token).collect();
            let is_repeat = wanted.len() < followers.len();
            let query =
                NextTokenQuery { prompt: [prompt, prefix].concat(), rest, wanted, is_repeat };
            let mut path = prefix.to_vec();
            for position in api.ask(connection, &query)? {
                let Some((_, followers)) = steps.iter_mut().find(|(known, _)| **known == path)
                else {
                    break;
                };
                for (token, score) in followers {
                    *score = score.or(position.logprobs.get(token).copied());
                }
                let Some(sampled) = position.sampled else { break };
                path.push(sampled);
            }
            if steps[prefix][token].is_none() {
                return Err(connection.rejected("gave no probability for an option's token"));
            }
        }
    }
    let score = |option: &Vec<TokenId>| {
        (0..option.len()).filter_map(|index| steps[&option[..index]][&option[index]]).sum()
    };
    Ok(options.iter().map(score).collect())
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
