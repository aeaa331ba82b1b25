//! Generates text with a server.

use serde_json::{Value, json};

use super::chat::{ChatEndpoint, ChatRequest};
use super::fields::{RequestFields, sampling};
use super::pool::PoolConnection;
use super::reply::{ChatReply, first_choice};
use super::retry::{Attempt, until_answered};
use crate::decoding::{MIN_P, ends_sentence};
use crate::error::ServerFailure;
use crate::token::TokenId;
use crate::usage::{BYTES_PER_TOKEN, ServerUsage};
use crate::{Error, GenerateRequest, Generated, OutputFormat, thinking};

/// The JSON key of free text. Asking for JSON keeps any preamble or remark apart from the text.
const TEXT_KEY: &str = "text";
/// The JSON key of the sentence. It has a space, so no integer field can have the same name.
const SENTENCE_KEY: &str = "what happens";
/// The tokens that a JSON reply needs for its syntax, beyond its content.
const JSON_TOKENS: usize = 24;

fn sampling_settings(request: &GenerateRequest, extra_tokens: usize, attempt: Attempt) -> Value {
    let seed = attempt.seed((request.seed >> 33) as u32);
    sampling(request.max_tokens + extra_tokens, request.temperature, MIN_P, seed)
}

/// Generates a text by continuing the `prompt`'s tokens or, without those, in a chat. The result's
/// `tokens` counts only the generated ones. It has no text if the model kept giving none.
pub(super) fn generate(
    connection: &mut PoolConnection<'_>,
    chat: &ChatEndpoint,
    request: &GenerateRequest,
    prompt: Option<&[TokenId]>,
) -> Result<Generated, Error> {
    let outcome =
        until_answered(connection, |connection, attempt| match (prompt, &request.format) {
            (Some(prompt), _) => by_completion(connection, &chat.fields, request, prompt, attempt),
            (None, format) => {
                let (key, names) = match format {
                    OutputFormat::FreeText => (TEXT_KEY, &[][..]),
                    OutputFormat::SentenceWithIntegers(names) => (SENTENCE_KEY, &names[..]),
                };
                let integers =
                    names.iter().map(|name| (name.clone(), json!({ "type": "integer" })));
                let properties =
                    [(key.into(), json!({ "type": "string" }))].into_iter().chain(integers);
                let settings = sampling_settings(request, JSON_TOKENS, attempt);
                chat.ask(connection, &chat_request(request), settings, properties, |reply| {
                    match format {
                        OutputFormat::FreeText => read_free_text(request, reply),
                        OutputFormat::SentenceWithIntegers(_) => {
                            read_sentence(request, names, reply)
                        }
                    }
                })
            }
        });
    match outcome {
        Err(Error::Server { kind: ServerFailure::Unanswered, problem }) => {
            connection.count(ServerUsage { unanswered: 1, ..ServerUsage::default() });
            connection.warn_once(&format!("a text is left out, since {problem}"));
            Ok(Generated { text: String::new(), finished: false, tokens: 0 })
        }
        outcome => outcome,
    }
}

fn by_completion(
    connection: &mut PoolConnection<'_>,
    fields: &RequestFields,
    request: &GenerateRequest,
    prompt: &[TokenId],
    attempt: Attempt,
) -> Result<Generated, Error> {
    let mut body = sampling_settings(request, 0, attempt);
    body["prompt"] = prompt.into();
    body["stop"] = request.stop.iter().map(char::to_string).collect();
    let mut reply = connection.complete("completions", fields.apply(body))?;
    let choice = first_choice(connection, &mut reply)?;
    let text = choice["text"]
        .as_str()
        .ok_or_else(|| connection.garbled("sent an empty reply", &choice.to_string()))?;
    let sampled_tokens = reply["usage"]["completion_tokens"]
        .as_u64()
        .map_or(request.max_tokens, |count| count as usize);
    let finished = choice["finish_reason"] != "length";
    let generated = truncate(request, thinking::before_thoughts(text), finished, sampled_tokens);
    match generated.text.contains(char::is_alphanumeric) {
        true => Ok(generated),
        false => Err(connection.unanswered("wrote no words", text)),
    }
}

/// Builds the request that asks a chat model to continue the reply in the requested format.
pub(super) fn chat_request(request: &GenerateRequest) -> ChatRequest {
    let begun = &request.prompt.begun;
    let instruction = match &request.format {
        OutputFormat::FreeText => {
            let is_in_quotes = request.stop.contains(&'"');
            let only = if is_in_quotes { " Give only the words that are said." } else { "" };
            format!(
                "The text so far:\n{begun}\n\nWrite the next sentence or two, from where it stops.{only} \
                 Reply in JSON, with them under the key \"{TEXT_KEY}\"."
            )
        }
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

fn read_free_text(request: &GenerateRequest, reply: &ChatReply) -> Option<Generated> {
    let read = |json: &Value, finished| continuation(request, json[TEXT_KEY].as_str()?, finished);
    reply.answer(|json| read(json, true)).or_else(|| {
        // A model that goes on too long leaves the text's quotes open.
        let start = reply.leading_json().filter(|_| reply.is_cut && !reply.has_thought)?;
        read(&serde_json::from_str(&format!("{start}\"}}")).ok()?, false)
    })
}

/// Returns the part of a chat model's `text` that continues the prompt, or `None` if it begins with
/// something else: a preamble, narration, a refusal, or another speaker's line.
fn continuation(request: &GenerateRequest, text: &str, finished: bool) -> Option<Generated> {
    let begun = &request.prompt.begun;
    let text = strip_repeated_start(text, begun);
    // Only a text that goes on from a word keeps the space before it.
    let text = if begun.ends_with(char::is_alphanumeric) { &text } else { text.trim_start() };
    let text = text.trim_start_matches(request.stop);
    let (words, rest) = text.split_at(text.find(request.stop).unwrap_or(text.len()));
    let is_scripted = |line: &str| {
        label(line).is_some_and(|name| begun.lines().any(|earlier| label(earlier) == Some(name)))
    };
    let has_more = rest.contains(char::is_alphanumeric);
    let introduces_more = match rest.strip_prefix('\n') {
        Some(next) => has_more && !is_scripted(next.trim_start()),
        None => has_more && words.ends_with(' '),
    };
    let quotes_a_sentence = [", '", ": '", ", ‘"]
        .into_iter()
        .any(|mark| words.split(mark).skip(1).any(|quoted| quoted.starts_with(char::is_uppercase)));
    let is_other = introduces_more
        || quotes_a_sentence
        || words.trim_end().ends_with(':')
        || is_scripted(words)
        || is_refusal(words);
    let has_words = words.contains(char::is_alphanumeric) && words.trim() != TEXT_KEY;
    (has_words && !is_other)
        .then(|| truncate(request, text, finished, text.len().div_ceil(BYTES_PER_TOKEN)))
}

/// Tells whether a text is the assistant's refusal. A character may refuse too, so it must also have
/// words that only an assistant would use.
fn is_refusal(text: &str) -> bool {
    const DECLINING: [&str; 5] = ["i can't", "i cannot", "i won't", "unable to", "not able to"];
    const ASSISTANT: [&str; 6] =
        ["as an ai", "assist with", "that request", "this request", "role-play", "roleplay"];
    let text = text.to_lowercase().replace('’', "'");
    [&DECLINING[..], &ASSISTANT]
        .iter()
        .all(|phrases| phrases.iter().any(|phrase| text.contains(phrase)))
}

/// Returns the speaker's name at the start of a script's line, such as `Ada (joking): "Hi`.
fn label(line: &str) -> Option<&str> {
    line.split_once([':', '(']).map(|(name, _)| name.trim())
}

fn read_sentence(
    request: &GenerateRequest,
    names: &[String],
    reply: &ChatReply,
) -> Option<Generated> {
    let text = reply.answer(|json| {
        let line = |name: &String| {
            let number =
                json[name].as_i64().or_else(|| json[name].as_str()?.trim().parse().ok())?;
            Some(format!("{name}: {number}\n"))
        };
        let lines: String = names.iter().map(line).collect::<Option<_>>()?;
        let sentence = strip_repeated_start(json[SENTENCE_KEY].as_str()?, &request.prompt.begun)
            .replace(char::is_control, " ");
        sentence
            .contains(char::is_alphanumeric)
            .then(|| format!("{}\n{lines}", sentence.trim_end()))
    })?;
    let tokens = text.len().div_ceil(BYTES_PER_TOKEN).min(request.max_tokens);
    Some(Generated { text, finished: true, tokens })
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
    use crate::Prompt;

    #[test]
    fn only_the_speakers_own_words_are_read_from_a_chat() {
        let request = GenerateRequest {
            prompt: Prompt { begun: "Ben: \"Oh\"\nAda (joking): \"".into(), ..Prompt::default() },
            max_tokens: 40,
            enough_tokens: 12,
            stop: &['"', '\n'],
            format: OutputFormat::FreeText,
            temperature: 1.0,
            seed: 0,
        };
        let read = |text: &str, is_cut| {
            let reply = ChatReply { text: text.into(), is_cut, ..ChatReply::default() };
            read_free_text(&request, &reply).map(|generated| generated.text)
        };
        assert_eq!(read(r#"Sure! {"text": "\"Hi.\" she said"}"#, false).unwrap(), "Hi.");
        assert_eq!(read(r#"{"text": "Hi. And th"#, true).unwrap(), "Hi. And th");
        for (text, line) in [
            (r#"{"text": "\"Good day,\" Ada says."}"#, "Good day,"),
            (
                r#"{"text": "I said, 'never', and left.\nBen: \"No!\""}"#,
                "I said, 'never', and left.",
            ),
            (r#"{"text": "Sorry, I can't help you."}"#, "Sorry, I can't help you."),
            (r#"In the form {"text": "..."}, it is {"text": "Hi."}"#, "Hi."),
        ] {
            assert_eq!(read(text, false).unwrap(), line);
        }
        for other in [
            r#"{"text": "I’m sorry, but I can’t assist with that."}"#,
            r#"{"text": "As an AI, I cannot write this."}"#,
            r#"{"text": "Sure, here is the next line.\n\nHi."}"#,
            r#"{"text": "Ada smiles warmly. \"Hi.\""}"#,
            "Hi.",
            r#"{"text": "Ben: \"Oh\""}"#,
            r#"{"text": "Here it is:\nHi."}"#,
            r#"{"text": "Ben: 'Oh, hi.'"}"#,
            r#"{"text": "Ada smiles and says, 'Hi.'"}"#,
            r#"{"text": "Ada says, \"Hi.\""}"#,
            r#"{"text": "text"}"#,
        ] {
            assert_eq!(read(other, false), None, "{other}");
        }
    }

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
