//! Estimates the options' scores with a server's chat endpoint alone: from the probabilities of the
//! options' letters, or from the counts of sampled choices.

use serde_json::{Value, json};

use super::chat::{ChatRequest, response_format};
use super::exact_scores::read_logprob;
use super::pool::PoolConnection;
use crate::{Error, ScoreRequest};

/// The most next tokens that servers list, and so the most options that can be scored by letters.
pub(super) const MAX_LETTERS: usize = 20;

/// Builds a request that quotes the start of the answer, if there is one, and then shows `menu`.
fn menu_request(request: &ScoreRequest, menu: String) -> ChatRequest {
    match request.prompt.begun.as_str() {
        "" => ChatRequest::new(&request.prompt, &menu),
        begun => ChatRequest::new(
            &request.prompt,
            &format!("Your answer begins: \"{begun}\" How does it go on?\n{menu}"),
        ),
    }
}

/// Builds the request that lists the options under letters, and asks for one letter.
pub(super) fn letters_request(request: &ScoreRequest) -> ChatRequest {
    let lines = request
        .options
        .iter()
        .zip('A'..)
        .map(|(text, letter)| format!("{letter}. {}\n", text.trim()));
    menu_request(request, format!("{}Answer with just the letter.", lines.collect::<String>()))
}

/// Scores each option by the log-probability of its letter as the reply's first token.
///
/// A letter that the server does not list gets an upper bound: an equal share of the probability
/// that is left over, but no more than the least likely token that is listed.
pub(super) fn by_letters(
    connection: &mut PoolConnection<'_>,
    context_length: Option<u64>,
    request: &ScoreRequest,
) -> Result<Vec<f32>, Error> {
    let body =
        json!({ "max_tokens": 1, "temperature": 1, "logprobs": true, "top_logprobs": MAX_LETTERS });
    let choice = letters_request(request).send(connection, context_length, body)?;
    let entries = choice["logprobs"]["content"][0]["top_logprobs"].as_array().into_iter().flatten();
    let (tokens, probabilities): (Vec<&str>, Vec<f32>) = entries
        .filter_map(|entry| {
            Some((entry["token"].as_str()?, libm::expf(read_logprob(&entry["logprob"])?)))
        })
        .unzip();
    let share = |letter: char| -> f32 {
        let listed = tokens.iter().zip(&probabilities);
        let matching = listed.filter(|(token, _)| token.trim().chars().eq([letter]));
        matching.map(|(_, &probability)| probability).sum()
    };
    let shares: Vec<f32> = ('A'..).take(request.options.len()).map(share).collect();
    let unlisted = shares.iter().filter(|&&share| share == 0.0).count();
    if tokens.len() < 2 {
        let problem = "gave no probabilities for its next token";
        return Err(connection.unusable(problem, &choice.to_string()));
    } else if unlisted == shares.len() {
        let problem = "began prose, and not an option's letter (try POPULACE_METHOD=picks)";
        return Err(connection.unusable(problem, &tokens.join(" | ")));
    }
    let leftover = (1.0 - probabilities.iter().sum::<f32>()).max(1e-6) / unlisted.max(1) as f32;
    let bound = probabilities.iter().copied().fold(leftover, f32::min);
    Ok(shares
        .into_iter()
        .map(|share| libm::logf(if share > 0.0 { share } else { bound }))
        .collect())
}

/// Builds the request that asks for one of the options, in JSON.
pub(super) fn picks_request(request: &ScoreRequest) -> ChatRequest {
    let options = json!(trimmed_options(request));
    menu_request(request, format!("Reply in JSON, with \"choice\" as one of: {options}"))
}

fn trimmed_options(request: &ScoreRequest) -> Vec<&str> {
    request.options.iter().map(|text| text.trim()).collect()
}

/// Scores each option by the logarithm of its share of `count` sampled choices. One more choice is
/// spread evenly over the options, so that no share is zero.
pub(super) fn by_picks(
    connection: &mut PoolConnection<'_>,
    context_length: Option<u64>,
    request: &ScoreRequest,
    count: usize,
) -> Result<Vec<f32>, Error> {
    let chat = picks_request(request);
    let options = trimmed_options(request);
    let properties = [("choice".into(), json!({ "type": "string", "enum": options }))];
    let format = response_format(properties.into_iter().collect());
    let max_tokens = 32 + 2 * options.iter().map(|option| option.len()).max().unwrap_or(0);
    let first_seed = chat.seed();
    let mut counts = vec![1.0 / options.len() as f32; options.len()];
    for pick in 0..count as u32 {
        let seed = first_seed.wrapping_add(pick << 8) >> 1;
        let body = json!({
            "max_tokens": max_tokens, "temperature": 1, "seed": seed, "response_format": format,
        });
        let (text, _) = chat.send_for_text(connection, context_length, body)?;
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        let Some(choice) = reply["choice"].as_str() else {
            return Err(connection.unusable("answered with prose, and not a choice", &text));
        };
        let Some(index) = options.iter().position(|&option| option == choice) else {
            return Err(connection.unusable("picked an option that does not exist", choice));
        };
        counts[index] += 1.0;
    }
    Ok(counts.into_iter().map(|picks| libm::logf(picks / (count + 1) as f32)).collect())
}
