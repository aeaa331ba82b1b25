//! Sends prompts to a server's chat endpoint, with thinking turned off or room left for it.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Map, Value, json};

use super::fields::{self, RequestFields};
use super::ollama;
use super::pool::PoolConnection;
use super::reply::ChatReply;
use super::retry::until_answered;
use super::tokenizer::escape_control_tokens;
use crate::usage::{BYTES_PER_TOKEN, ServerUsage};
use crate::{Error, Prompt};

/// The assumed number of tokens that a chat template adds.
const MARKUP_TOKENS: usize = 12;
/// The extra tokens that a reply may have before its answer, if the model has shown a preamble.
const PREAMBLE_ROOM: usize = 256;
/// The same, if the model has shown that it thinks.
const THINKING_ROOM: usize = 4096;
/// The same, once a thought has been longer than that.
const MAX_ROOM: usize = 16_384;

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
}

/// What is known about the servers' chat endpoint.
#[derive(Default)]
pub(super) struct ChatEndpoint {
    pub(super) fields: RequestFields,
    pub(super) is_ollama: bool,
    /// Whether the server passes requests on to other providers, as OpenRouter does.
    is_router: bool,
    context_length: Option<u64>,
    /// The tokens that a reply may have beyond those of its answer. It only ever grows.
    room: AtomicUsize,
}

impl ChatEndpoint {
    /// Finds out which fields the endpoint takes, and whether the model still thinks. `listed` is
    /// the model's entry in the server's list, and `own_fields` are the user's.
    pub(super) fn probe(
        connection: &mut PoolConnection<'_>,
        listed: &Value,
        own_fields: Map<String, Value>,
    ) -> Result<Self, Error> {
        let mut endpoint = Self {
            is_ollama: ollama::loaded_models(connection)?.is_some(),
            is_router: listed["supported_parameters"].is_array(),
            context_length: listed["max_model_len"].as_u64(),
            ..Self::default()
        };
        let prompt = Prompt {
            system: "Be brief.".into(),
            user: "Name a colour.".into(),
            ..Prompt::default()
        };
        let request = ChatRequest::new(&prompt, "Reply in JSON, with the key \"colour\".");
        let mut settings = fields::sampling(48, 0.8, 0.08, 1);
        settings["response_format"] =
            response_format([("colour".into(), json!({ "type": "string" }))]);
        let mut fields = RequestFields::new(own_fields);
        let reply = fields.negotiate(&endpoint.body(&request, settings), |body| {
            until_answered(connection, |connection, _| endpoint.post(connection, body.clone()))
        })?;
        endpoint.fields = fields;
        if endpoint.is_ollama {
            let loaded = ollama::loaded_models(connection)?.unwrap_or_default();
            endpoint.context_length = ollama::context_length(&loaded, connection.model());
        }
        if reply.has_thought {
            endpoint.room = THINKING_ROOM.into();
        }
        Ok(endpoint)
    }

    pub(super) fn thinks(&self) -> bool {
        self.room.load(Ordering::Relaxed) >= THINKING_ROOM
    }

    fn body(&self, request: &ChatRequest, mut settings: Value) -> Value {
        settings["messages"] = [("system", &request.system), ("user", &request.user)]
            .into_iter()
            .filter(|(_, content)| !content.is_empty())
            .map(|(role, content)| json!({ "role": role, "content": content }))
            .collect();
        settings["reasoning_effort"] = "none".into();
        settings["chat_template_kwargs"] = fields::template_variables();
        if self.is_router {
            // Otherwise a request may go to a provider that ignores some of its fields.
            settings["provider"] = json!({ "require_parameters": true });
        }
        settings
    }

    fn post(&self, connection: &mut PoolConnection<'_>, body: Value) -> Result<ChatReply, Error> {
        let reply = match self.is_ollama {
            true => ollama::chat(connection, self.context_length, body.clone()),
            false => connection.complete("chat/completions", body.clone()),
        };
        match reply {
            // OpenAI reports a thought that was cut short as an error, with no counts.
            Err(error) if error.to_string().contains("output limit was reached") => {
                let limit = body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64());
                connection.count(ServerUsage::estimated(&body, limit.unwrap_or(0)));
                Ok(ChatReply { has_thought: true, is_cut: true, ..ChatReply::default() })
            }
            reply => ChatReply::read(connection, reply?),
        }
    }

    /// Sends a request with these `settings`. A refusal is an error.
    pub(super) fn send(
        &self,
        connection: &mut PoolConnection<'_>,
        request: &ChatRequest,
        settings: Value,
    ) -> Result<ChatReply, Error> {
        let reply = self.post(connection, self.fields.apply(self.body(request, settings)))?;
        match &reply.refusal {
            Some(refusal) => Err(connection.unanswered("refused to answer", refusal)),
            None => Ok(reply),
        }
    }

    /// Asks for a JSON object with these `properties`, and returns what `read` makes of the reply.
    /// If the answer was crowded out, later requests have more room.
    pub(super) fn ask<T>(
        &self,
        connection: &mut PoolConnection<'_>,
        request: &ChatRequest,
        mut settings: Value,
        properties: impl IntoIterator<Item = (String, Value)>,
        read: impl FnOnce(&ChatReply) -> Option<T>,
    ) -> Result<T, Error> {
        let room = self.room.load(Ordering::Relaxed);
        let fitting = self.context_length.map_or(room, |context| room.min(context as usize / 2));
        settings["max_tokens"] =
            (settings["max_tokens"].as_u64().unwrap_or(0) + fitting as u64).into();
        settings["response_format"] = response_format(properties);
        let reply = self.send(connection, request, settings)?;
        if let Some(answer) = read(&reply) {
            return Ok(answer);
        }
        if reply.is_cut && (reply.has_thought || reply.leading_json().is_none()) {
            let larger = match room {
                0 if !reply.has_thought => PREAMBLE_ROOM,
                0..THINKING_ROOM => THINKING_ROOM,
                _ => MAX_ROOM,
            };
            self.room.fetch_max(larger, Ordering::Relaxed);
        }
        let problem = match &reply {
            ChatReply { is_cut: true, .. } => "ran out of tokens before its answer ended",
            ChatReply { text, .. } if text.is_empty() => "sent an empty reply",
            _ => "did not give the answer that was asked for",
        };
        Err(connection.unanswered(problem, &reply.text))
    }
}

/// Builds a `response_format` that asks for an object with exactly these properties, in the form
/// that most servers support.
fn response_format(properties: impl IntoIterator<Item = (String, Value)>) -> Value {
    let properties = Map::from_iter(properties);
    let required: Vec<&String> = properties.keys().collect();
    let schema = json!({
        "type": "object", "properties": properties, "required": required, "additionalProperties": false,
    });
    json!({ "type": "json_schema", "json_schema": { "name": "answer", "strict": true, "schema": schema } })
}
