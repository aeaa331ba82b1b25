//! Reads a server's reply, and finds the answer among a chat model's thoughts, preambles and code
//! fences.

use serde_json::Value;

use super::pool::PoolConnection;
use crate::{Error, thinking};

/// The least log-probability of a token. Servers write a probability that is too small for them as
/// a huge negative number, which would swamp a model trained on the scores.
pub(super) const MIN_LOGPROB: f32 = -100.0;
/// The most opening braces in a reply that are tried as the start of an object.
const MAX_OBJECT_STARTS: usize = 64;

/// A reply from the chat endpoint.
#[derive(Default)]
pub(super) struct ChatReply {
    /// The reply's text after any thoughts.
    pub(super) text: String,
    pub(super) has_thought: bool,
    /// Whether the limit on tokens ended the reply.
    pub(super) is_cut: bool,
    /// The model's or the service's refusal to answer.
    pub(super) refusal: Option<String>,
    /// The likeliest first tokens, with their log-probabilities.
    pub(super) first_tokens: Vec<Value>,
}

/// Reads a log-probability, and raises it to at least [`MIN_LOGPROB`].
pub(super) fn read_logprob(value: &Value) -> Option<f32> {
    value
        .as_f64()
        .filter(|logprob| *logprob < 1e-3)
        .map(|logprob| (logprob as f32).max(MIN_LOGPROB))
}

/// Takes the first choice from a reply, unless there is none or it reports an error.
pub(super) fn first_choice(
    connection: &PoolConnection<'_>,
    reply: &mut Value,
) -> Result<Value, Error> {
    let Some(choice) = reply.pointer_mut("/choices/0").filter(|choice| choice.is_object()) else {
        return Err(connection.garbled("sent an empty reply", &reply.to_string()));
    };
    if choice["finish_reason"] == "error" || !choice["error"].is_null() {
        let error = choice["error"]["message"].as_str().map_or(choice.to_string(), String::from);
        return Err(connection.garbled("failed while it answered", &error));
    }
    Ok(choice.take())
}

impl ChatReply {
    pub(super) fn read(connection: &PoolConnection<'_>, mut reply: Value) -> Result<Self, Error> {
        let choice = first_choice(connection, &mut reply)?;
        let message = &choice["message"];
        let filled =
            |value: &Value| value.as_str().filter(|text| !text.trim().is_empty()).map(String::from);
        // Mistral sends a list of parts, of which some are thoughts.
        let parts = message["content"].as_array().map_or(&[][..], Vec::as_slice);
        let of_parts = parts.iter().filter(|part| part["type"] == "text");
        let content = filled(&message["content"])
            .unwrap_or_else(|| of_parts.filter_map(|part| part["text"].as_str()).collect());
        let (text, has_tags) = thinking::after_thoughts(&content);
        let thought_tokens =
            reply["usage"]["completion_tokens_details"]["reasoning_tokens"].as_u64();
        let ending = choice["finish_reason"].as_str().unwrap_or_default();
        let is_filtered = ["content_filter", "refusal"].iter().any(|name| ending.starts_with(name));
        let first_tokens = choice["logprobs"]["content"][0]["top_logprobs"].as_array();
        let is_cut = ending.ends_with("length");
        Ok(Self {
            text: text.trim().into(),
            has_thought: has_tags
                || thought_tokens > Some(0)
                || ["reasoning", "reasoning_content"]
                    .iter()
                    .any(|key| filled(&message[key]).is_some())
                || parts.iter().any(|part| part["type"] == "thinking")
                || (is_cut && content.is_empty() && first_tokens.is_none()),
            is_cut,
            refusal: filled(&message["refusal"]).or(is_filtered.then(|| ending.into())),
            first_tokens: first_tokens.cloned().unwrap_or_default(),
        })
    }

    /// Returns the reply's text from where its JSON starts, if nothing but a code fence is before.
    pub(super) fn leading_json(&self) -> Option<&str> {
        let fenced = self.text.strip_prefix("```").map(|rest| rest.trim_start_matches("json"));
        Some(fenced.unwrap_or(&self.text).trim_start()).filter(|text| text.starts_with('{'))
    }

    /// Returns the answer that `read` finds in the reply's JSON objects, unless they disagree.
    ///
    /// A reply that was cut short may be a thought whose tag is in the prompt. Only an object at
    /// its very start counts, since any other may be a draft.
    pub(super) fn answer<T: PartialEq>(&self, read: impl Fn(&Value) -> Option<T>) -> Option<T> {
        let object_at =
            |text: &str| serde_json::Deserializer::from_str(text).into_iter::<Value>().next()?.ok();
        if self.is_cut {
            return read(&object_at(self.leading_json()?)?);
        }
        let starts = self.text.match_indices('{').take(MAX_OBJECT_STARTS);
        let mut answers = starts.filter_map(|(start, _)| read(&object_at(&self.text[start..])?));
        answers.next().filter(|first| answers.all(|other| other == *first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(text: &str, is_cut: bool) -> Option<i64> {
        ChatReply { text: text.into(), is_cut, ..ChatReply::default() }
            .answer(|json| json["a"].as_i64())
    }

    #[test]
    fn json_is_found_in_a_fence_after_a_preamble_or_before_a_remark() {
        for text in [
            "```json\n{\"a\": 1}\n```",
            "Sure {friend}! Here it is: {\"a\": 1}",
            "{\"a\": 1}\nI chose {this} because of {\"b\": 2}.",
            "{\"answer\": {\"a\": 1}}",
        ] {
            assert_eq!(answer(text, false), Some(1), "{text}");
        }
    }

    #[test]
    fn two_answers_or_a_draft_are_no_answer() {
        assert_eq!(answer("{\"a\": 1} or perhaps {\"a\": 2}", false), None);
        assert_eq!(answer("I might say {\"a\": 1}, but", true), None);
        assert_eq!(answer("```\n{\"a\": 1}\n``` I chose it since", true), Some(1));
    }
}
