//! Generates text with a server.

use serde_json::{Value, json};

use super::chat_scores::{BYTES_IN_A_TOKEN, Chat, response_format};
use super::pool::Line;
use crate::local::prefix_tree::Token;
use crate::local::sampler::{MIN_P, ends_sentence};
use crate::{Error, GenerateRequest, Generated, OutputFormat};

/// No number has this name, since it has a space.
const SENTENCE: &str = "what happens";
/// The tokens that a JSON reply needs for its syntax, beyond its content.
const JSON_TOKENS: usize = 24;

fn settings(request: &GenerateRequest) -> Value {
    // Servers take a signed 32-bit seed.
    json!({ "max_tokens": request.max_tokens, "temperature": request.temperature, "seed": request.seed >> 33 })
}

/// The model goes on from the prompt's own tokens. Its `tokens` are only those that it drew.
pub(super) fn continued(
    line: &mut Line<'_>,
    request: &GenerateRequest,
    prompt: &[Token],
) -> Result<Generated, Error> {
    let mut body = settings(request);
    (body["prompt"], body["min_p"]) = (prompt.into(), MIN_P.into());
    body["stop"] = request.stop.iter().map(char::to_string).collect();
    let reply = line.post("completions", body)?;
    let choice = &reply["choices"][0];
    let text = choice["text"]
        .as_str()
        .ok_or_else(|| line.unusable("sent an empty reply", &reply.to_string()))?;
    let drawn =
        reply["usage"]["completion_tokens"].as_u64().map_or(request.max_tokens, |it| it as usize);
    Ok(cut(request, text, choice["finish_reason"] != "length", drawn))
}

pub(super) fn chat(request: &GenerateRequest) -> Chat {
    let begun = &request.prompt.begun;
    let task = match &request.format {
        OutputFormat::FreeText => format!(
            "Go on from where this text stops. Write only the next sentence or two.\n{begun}"
        ),
        OutputFormat::SentenceWithIntegers(names) => {
            let start = if begun.is_empty() {
                String::new()
            } else {
                format!(" that starts with \"{begun}\"")
            };
            let numbers: String =
                names.iter().map(|name| format!(" \"{name}\" is a whole number.")).collect();
            format!("Reply in JSON. \"{SENTENCE}\" is one sentence{start}.{numbers}")
        }
    };
    Chat::new(&request.prompt, &task)
}

/// As [`continued`], for constrained output or for a server that has only a chat endpoint.
pub(super) fn chatted(
    line: &mut Line<'_>,
    context: Option<u64>,
    request: &GenerateRequest,
) -> Result<Generated, Error> {
    let (mut body, begun) = (settings(request), request.prompt.begun.as_str());
    let OutputFormat::SentenceWithIntegers(names) = &request.format else {
        let (text, finished) = chat(request).text(line, context, body)?;
        let text = unrepeated(&text, begun);
        let text = text.trim_start().trim_start_matches(request.stop);
        return Ok(cut(request, text, finished, text.len().div_ceil(BYTES_IN_A_TOKEN)));
    };
    let numbers = names.iter().map(|name| (name.clone(), json!({ "type": "integer" })));
    let properties = [(SENTENCE.into(), json!({ "type": "string" }))].into_iter().chain(numbers);
    body["response_format"] = response_format(properties.collect());
    body["max_tokens"] = (request.max_tokens + JSON_TOKENS).into();
    let (text, finished) = chat(request).text(line, context, body)?;
    let tokens = text.len().div_ceil(BYTES_IN_A_TOKEN).min(request.max_tokens);
    let parsed = serde_json::from_str(&text).ok().and_then(|reply: Value| {
        let number = |name: &String| Some(format!("{name}: {}\n", reply[name].as_i64()?));
        let sentence = unrepeated(reply[SENTENCE].as_str()?, begun).replace(char::is_control, " ");
        Some((sentence, names.iter().map(number).collect::<Option<String>>()?))
    });
    match parsed {
        Some((sentence, numbers)) if sentence.contains(char::is_alphanumeric) => {
            Ok(Generated { text: format!("{}\n{numbers}", sentence.trim_end()), finished, tokens })
        }
        None if finished => {
            Err(line.unusable("answered with prose, and not the JSON that was asked for", &text))
        }
        _ => Ok(Generated { text: text.replace('\n', " "), finished: false, tokens }),
    }
}

/// A chat model often starts by repeating the end of the text that it is to go on from.
fn unrepeated(text: &str, begun: &str) -> String {
    let starts = [0].into_iter().chain(begun.match_indices([' ', '\n']).map(|it| it.0 + 1));
    let mut rests = starts
        .filter(|&at| at < begun.len())
        .filter_map(|at| text.trim_start().strip_prefix(&begun[at..]));
    let is_whole = |rest: &&str| {
        !(begun.ends_with(char::is_alphanumeric) && rest.starts_with(char::is_alphanumeric))
    };
    rests.find(is_whole).map_or_else(|| format!(" {}", text.trim_start()), String::from)
}

fn cut(request: &GenerateRequest, text: &str, finished: bool, drawn: usize) -> Generated {
    let enough = request.enough_tokens.saturating_mul(BYTES_IN_A_TOKEN);
    let ends = text
        .match_indices(' ')
        .map(|it| it.0)
        .find(|&at| at >= enough && ends_sentence(&text[..at]));
    let stop = text.find(request.stop).into_iter().chain(ends).min();
    Generated {
        text: text[..stop.unwrap_or(text.len())].into(),
        finished: finished || stop.is_some(),
        tokens: drawn.min(request.max_tokens),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_loses_the_words_that_it_repeats() {
        let rests =
            ["Tonight I swim.", " I'm off.", "Is it?"].map(|it| unrepeated(it, "Tonight I"));
        assert_eq!(rests, [" swim.", "'m off.", " Is it?"]);
        assert_eq!(unrepeated("Ada (joking): \"Hi", "Ben: \"Oh\"\nAda (joking): \""), "Hi");
    }
}
