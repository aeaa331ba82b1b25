//! Generates text with a server.

use serde_json::{Value, json};

use super::chat::{BYTES_PER_TOKEN, ChatRequest, response_format};
use super::pool::PoolConnection;
use crate::decoding::{MIN_P, ends_sentence};
use crate::token::TokenId;
use crate::{Error, GenerateRequest, Generated, OutputFormat};

/// The JSON key of the sentence. It has a space, so no integer field can have the same name.
const SENTENCE_KEY: &str = "what happens";
/// The tokens that a JSON reply needs for its syntax, beyond its content.
const JSON_TOKENS: usize = 24;

fn sampling_settings(request: &GenerateRequest) -> Value {
    // Servers take a signed 32-bit seed.
    let seed = request.seed >> 33;
    json!({ "max_tokens": request.max_tokens, "temperature": request.temperature, "seed": seed })
}

/// Continues the prompt's tokens with the completions endpoint. The result's `tokens` counts only
/// the generated ones.
pub(super) fn by_completion(
    connection: &mut PoolConnection<'_>,
    request: &GenerateRequest,
    prompt: &[TokenId],
) -> Result<Generated, Error> {
    let mut body = sampling_settings(request);
    body["prompt"] = prompt.into();
    body["min_p"] = MIN_P.into();
    body["stop"] = request.stop.iter().map(char::to_string).collect();
    let reply = connection.post("completions", body)?;
    let choice = &reply["choices"][0];
    let text = choice["text"]
        .as_str()
        .ok_or_else(|| connection.unusable("sent an empty reply", &reply.to_string()))?;
    let sampled_tokens = reply["usage"]["completion_tokens"]
        .as_u64()
        .map_or(request.max_tokens, |count| count as usize);
    Ok(truncate(request, text, choice["finish_reason"] != "length", sampled_tokens))
}

/// Builds the request that asks a chat model to continue the reply in the requested format.
pub(super) fn chat_request(request: &GenerateRequest) -> ChatRequest {
    let begun = &request.prompt.begun;
    let instruction = match &request.format {
        OutputFormat::FreeText => format!(
            "Go on from where this text stops. Write only the next sentence or two.\n{begun}"
        ),
        OutputFormat::SentenceWithIntegers(names) => {
            let start = if begun.is_empty() {
                String::new()
            } else {
                format!(" that starts with \"{begun}\"")
            };
            let fields: String =
                names.iter().map(|name| format!(" \"{name}\" is a whole number.")).collect();
            format!("Reply in JSON. \"{SENTENCE_KEY}\" is one sentence{start}.{fields}")
        }
    };
    ChatRequest::new(&request.prompt, &instruction)
}

/// Generates with the chat endpoint, which is used for constrained output and for servers that have
/// no other. The result's `tokens` is an estimate of the generated ones.
pub(super) fn by_chat(
    connection: &mut PoolConnection<'_>,
    context_length: Option<u64>,
    request: &GenerateRequest,
) -> Result<Generated, Error> {
    let mut body = sampling_settings(request);
    let begun = request.prompt.begun.as_str();
    let OutputFormat::SentenceWithIntegers(names) = &request.format else {
        let (text, finished) =
            chat_request(request).send_for_text(connection, context_length, body)?;
        let text = strip_repeated_start(&text, begun);
        let text = text.trim_start().trim_start_matches(request.stop);
        return Ok(truncate(request, text, finished, text.len().div_ceil(BYTES_PER_TOKEN)));
    };
    let fields = names.iter().map(|name| (name.clone(), json!({ "type": "integer" })));
    let properties = [(SENTENCE_KEY.into(), json!({ "type": "string" }))].into_iter().chain(fields);
    body["response_format"] = response_format(properties.collect());
    body["max_tokens"] = (request.max_tokens + JSON_TOKENS).into();
    let (text, finished) = chat_request(request).send_for_text(connection, context_length, body)?;
    let tokens = text.len().div_ceil(BYTES_PER_TOKEN).min(request.max_tokens);
    let parsed = serde_json::from_str(&text).ok().and_then(|reply: Value| {
        let field_line = |name: &String| Some(format!("{name}: {}\n", reply[name].as_i64()?));
        let sentence = strip_repeated_start(reply[SENTENCE_KEY].as_str()?, begun)
            .replace(char::is_control, " ");
        Some((sentence, names.iter().map(field_line).collect::<Option<String>>()?))
    });
    match parsed {
        Some((sentence, fields)) if sentence.contains(char::is_alphanumeric) => {
            Ok(Generated { text: format!("{}\n{fields}", sentence.trim_end()), finished, tokens })
        }
        None if finished => {
            Err(connection
                .unusable("answered with prose, and not the JSON that was asked for", &text))
        }
        _ => Ok(Generated { text: text.replace('\n', " "), finished: false, tokens }),
    }
}

/// Removes the end of `begun` from the start of `text`. A chat model often starts by repeating the
/// words that it should continue.
fn strip_repeated_start(text: &str, begun: &str) -> String {
    let starts =
        [0].into_iter().chain(begun.match_indices([' ', '\n']).map(|(index, _)| index + 1));
    let mut rests = starts
        .filter(|&index| index < begun.len())
        .filter_map(|index| text.trim_start().strip_prefix(&begun[index..]));
    let is_whole = |rest: &&str| {
        !(begun.ends_with(char::is_alphanumeric) && rest.starts_with(char::is_alphanumeric))
    };
    rests.find(is_whole).map_or_else(|| format!(" {}", text.trim_start()), String::from)
}

/// Cuts the text at the first stop character, or at the first sentence end once it is long enough.
fn truncate(
    request: &GenerateRequest,
    text: &str,
    finished: bool,
    sampled_tokens: usize,
) -> Generated {
    let enough_bytes = request.enough_tokens.saturating_mul(BYTES_PER_TOKEN);
    let sentence_end = text
        .match_indices(' ')
        .map(|(index, _)| index)
        .find(|&index| index >= enough_bytes && ends_sentence(&text[..index]));
    let stop = text.find(request.stop).into_iter().chain(sentence_end).min();
    Generated {
        text: text[..stop.unwrap_or(text.len())].into(),
        finished: finished || stop.is_some(),
        tokens: sampled_tokens.min(request.max_tokens),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_loses_the_words_that_it_repeats() {
        let rests = ["Tonight I swim.", " I'm off.", "Is it?"]
            .map(|reply| strip_repeated_start(reply, "Tonight I"));
        assert_eq!(rests, [" swim.", "'m off.", " Is it?"]);
        assert_eq!(
            strip_repeated_start("Ada (joking): \"Hi", "Ben: \"Oh\"\nAda (joking): \""),
            "Hi"
        );
    }
}
