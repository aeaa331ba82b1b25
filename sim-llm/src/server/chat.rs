//! Sends prompts to a server's chat endpoint.

use serde_json::{Value, json};

use super::pool::PoolConnection;
use super::tokenizer::escape_control_tokens;
use crate::{Error, Prompt};

/// The assumed length of a token, for estimates where there is no tokenizer.
pub(super) const BYTES_PER_TOKEN: usize = 4;
/// The assumed number of tokens that a chat template adds.
const MARKUP_TOKENS: usize = 12;

/// The messages of one request to the chat endpoint.
pub(super) struct ChatRequest {
    system: String,
    user: String,
}

impl ChatRequest {
    /// Appends `instruction` to the user's turn. The endpoint cannot be given the start of the
    /// model's reply, so the instruction should quote it.
    pub(super) fn new(prompt: &Prompt, instruction: &str) -> Self {
        Self {
            system: escape_control_tokens(&prompt.system),
            user: escape_control_tokens(&format!("{}\n\n{instruction}", prompt.user)),
        }
    }

    pub(super) fn estimated_tokens(&self) -> usize {
        (self.system.len() + self.user.len()).div_ceil(BYTES_PER_TOKEN) + MARKUP_TOKENS
    }

    /// Hashes the user's turn, to give a seed that is the same for the same request.
    pub(super) fn seed(&self) -> u32 {
        self.user.bytes().fold(0u32, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()))
    }

    /// Sends the messages with the settings in `body`, and returns the reply's first choice.
    ///
    /// Ollama silently truncates a prompt to its `context_length`, so reaching that is an error.
    pub(super) fn send(
        &self,
        connection: &mut PoolConnection<'_>,
        context_length: Option<u64>,
        mut body: Value,
    ) -> Result<Value, Error> {
        body["messages"] = [("system", &self.system), ("user", &self.user)]
            .into_iter()
            .filter(|(_, content)| !content.is_empty())
            .map(|(role, content)| json!({ "role": role, "content": content }))
            .collect();
        let mut reply = connection.post("chat/completions", body)?;
        if let Some(limit) =
            context_length.filter(|&limit| reply["usage"]["prompt_tokens"].as_u64() >= Some(limit))
        {
            let problem = format!(
                "cut a prompt short to fit its context of {limit} tokens (OLLAMA_CONTEXT_LENGTH)"
            );
            return Err(connection.unusable(&problem, &reply["usage"].to_string()));
        }
        match reply.pointer_mut("/choices/0").filter(|choice| choice.is_object()) {
            Some(choice) => Ok(choice.take()),
            None => Err(connection.unusable("sent an empty reply", &reply.to_string())),
        }
    }

    /// Sends the messages, and returns the reply's text and whether it ended within `max_tokens`.
    pub(super) fn send_for_text(
        &self,
        connection: &mut PoolConnection<'_>,
        context_length: Option<u64>,
        body: Value,
    ) -> Result<(String, bool), Error> {
        let choice = self.send(connection, context_length, body)?;
        match choice["message"]["content"].as_str().filter(|text| !text.trim().is_empty()) {
            Some(text) => Ok((text.into(), choice["finish_reason"] != "length")),
            None => Err(connection.unusable("sent an empty reply", &choice.to_string())),
        }
    }
}

/// Builds a `response_format` that asks for an object with exactly these properties, in the form
/// that every server supports.
pub(super) fn response_format(properties: serde_json::Map<String, Value>) -> Value {
    let required: Vec<&String> = properties.keys().collect();
    let schema = json!({
        "type": "object", "properties": properties, "required": required, "additionalProperties": false,
    });
    json!({ "type": "json_schema", "json_schema": { "name": "answer", "strict": true, "schema": schema } })
}
