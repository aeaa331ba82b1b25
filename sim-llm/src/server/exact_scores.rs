//! Exact scores: each option's log-probability after the prompt, as the embedded backend gives.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::pool::Line;
use super::tokenizer::{Encoded, agreeing};
use crate::Error;
use crate::local::prefix_tree::Token;

/// How many of the likeliest tokens to ask for, until those that are wanted are among them.
const LIKELIEST: [usize; 3] = [200, 5000, 1 << 20];

/// The server scores every token of each whole text, and one more that it draws.
pub(super) fn echoed(
    line: &mut Line<'_>,
    Encoded { prompt, options }: &Encoded,
) -> Result<Vec<f32>, Error> {
    let wholes: Vec<Vec<Token>> =
        options.iter().map(|option| [&prompt[..], option].concat()).collect();
    let body =
        json!({ "prompt": wholes, "echo": true, "logprobs": 1, "max_tokens": 1, "temperature": 0 });
    let reply = line.post("completions", body)?;
    let score = |(index, whole): (usize, &Vec<Token>)| {
        let choice = reply["choices"].as_array()?.iter().find(|it| it["index"] == index)?;
        let scores = choice["logprobs"]["token_logprobs"].as_array()?;
        // Nothing comes before the first token, so it has no score.
        let is_echo = scores.first()?.is_null() && scores.len() <= whole.len() + 1;
        scores.get(prompt.len()..whole.len()).filter(|_| is_echo)?.iter().map(logprob).sum()
    };
    let scores: Option<_> = wholes.iter().enumerate().map(score).collect();
    scores.ok_or_else(|| line.unusable("did not score the prompt's tokens", &reply.to_string()))
}

/// llama-server gives only the next token's probabilities, so each fork of the options is one
/// request. Its slot has the prompt from the request before, and evaluates about one token.
///
/// It gives the true probability of a token that a bias forces on it, but fails on one that is part
/// of a character. So unless the options are ASCII, it is made to draw the `harmless` one.
pub(super) fn stepped(
    line: &mut Line<'_>,
    Encoded { prompt, options }: &Encoded,
    harmless: Option<Token>,
) -> Result<Vec<f32>, Error> {
    let mut steps = BTreeMap::<&[Token], BTreeMap<Token, Option<f32>>>::new();
    for option in options {
        for (at, &token) in option.iter().enumerate() {
            steps.entry(&option[..at]).or_default().insert(token, None);
        }
    }
    for (before, wanted) in &mut steps {
        let mut likeliest = LIKELIEST.into_iter();
        let mut is_first = true;
        while let Some(missing) =
            wanted.iter().find_map(|(token, it)| it.is_none().then_some(*token))
        {
            let count = match harmless {
                None if is_first && wanted.len() > 1 => LIKELIEST[0],
                None => 1,
                Some(_) => likeliest.next().unwrap_or(0),
            };
            let body = json!({
                "prompt": ([&prompt[..], before].concat()),
                "n_predict": 1,
                "n_probs": count,
                "temperature": 0,
                "logit_bias": [[harmless.unwrap_or(missing), 1000]],
                "cache_prompt": true,
                "post_sampling_probs": false,
                "response_fields": ["completion_probabilities", "truncated"],
            });
            let reply = line.post("/completion", body)?;
            if reply["truncated"] == true {
                return Err(line.unusable("cut a prompt short to fit its context", "truncated"));
            }
            let drawn = &reply["completion_probabilities"][0];
            for entry in drawn["top_logprobs"].as_array().into_iter().flatten().chain([drawn]) {
                if let Some(known) =
                    entry["id"].as_i64().and_then(|id| wanted.get_mut(&(id as Token)))
                {
                    *known = known.or(logprob(&entry["logprob"]));
                }
            }
            if wanted[&missing].is_none() && (harmless.is_none() || likeliest.len() == 0) {
                return Err(
                    line.unusable("gave no probability for an option's token", &reply.to_string())
                );
            }
            is_first = false;
        }
    }
    let score = |option: &Vec<Token>| {
        (0..option.len()).filter_map(|at| steps[&option[..at]][&option[at]]).sum()
    };
    Ok(options.iter().map(score).collect())
}

/// Servers write a probability too small for them as a huge negative number, which would swamp a student.
pub(super) fn logprob(value: &Value) -> Option<f32> {
    value.as_f64().filter(|it| *it < 1e-3).map(|it| it.max(-100.0) as f32)
}

/// Each request's tokens, with those that it shares with another counted once.
pub(super) fn shares<'a>(prompts: impl Iterator<Item = &'a [Token]>) -> Vec<usize> {
    let mut sorted: Vec<(&[Token], usize)> = prompts.zip(0..).collect();
    sorted.sort();
    let (mut shares, mut last) = (vec![0; sorted.len()], &[][..]);
    for (prompt, at) in sorted {
        shares[at] = prompt.len() - agreeing(prompt, last);
        last = prompt;
    }
    shares
}

impl Encoded {
    /// The options' tokens that must be evaluated: the last of each is only read.
    pub(super) fn option_tokens(&self) -> usize {
        let starts =
            self.options.iter().flat_map(|option| (1..option.len()).map(|end| &option[..end]));
        starts.collect::<BTreeSet<_>>().len()
    }
}
