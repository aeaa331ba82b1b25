//! Translates between OpenAI's chat format and Ollama's own. Only Ollama's own can forbid cutting a
//! prompt short, and takes all the settings for sampling.

use serde_json::{Value, json};

use super::pool::PoolConnection;
use crate::Error;

/// The fields that Ollama takes among its `options`, each with its name there.
const OPTIONS: [(&str, &str); 9] = [
    ("max_tokens", "num_predict"),
    ("temperature", "temperature"),
    ("seed", "seed"),
    ("top_p", "top_p"),
    ("top_k", "top_k"),
    ("min_p", "min_p"),
    ("repeat_penalty", "repeat_penalty"),
    ("presence_penalty", "presence_penalty"),
    ("frequency_penalty", "frequency_penalty"),
];

/// Returns the models that Ollama has loaded, or `None` if the server is another program.
pub(super) fn loaded_models(
    connection: &mut PoolConnection<'_>,
) -> Result<Option<Vec<Value>>, Error> {
    Ok(connection.get_if_present("/api/ps")?["models"].as_array().cloned())
}

/// Returns the context length that a model was loaded with.
pub(super) fn context_length(loaded_models: &[Value], model: &str) -> Option<u64> {
    let is_this_model =
        |entry: &&Value| entry["name"] == model || entry["name"] == format!("{model}:latest");
    loaded_models.iter().find(is_this_model)?["context_length"].as_u64()
}

/// Sends a chat request, and returns the reply in OpenAI's format. Versions that do not know
/// `truncate` fill the whole `context_length` with what is left of a prompt, so that is an error too.
pub(super) fn chat(
    connection: &mut PoolConnection<'_>,
    context_length: Option<u64>,
    mut body: Value,
) -> Result<Value, Error> {
    let mut native = json!({ "stream": false, "truncate": false, "shift": false, "options": {} });
    let mut take = |name| body.as_object_mut().and_then(|body| body.shift_remove(name));
    for (name, option) in OPTIONS {
        take(name).into_iter().for_each(|value| native["options"][option] = value);
    }
    if let Some(effort) = take("reasoning_effort") {
        native["think"] = if effort == "none" { false.into() } else { effort };
    }
    if let Some(format) = take("response_format") {
        native["format"] = format.pointer("/json_schema/schema").cloned().unwrap_or("json".into());
    }
    body.as_object().into_iter().for_each(|rest| super::fields::merge(&mut native, rest));
    let advice = "; raise OLLAMA_CONTEXT_LENGTH on the server";
    let reply = connection.complete("/api/chat", native).map_err(|error| match error {
        Error::Server { problem, kind } if problem.contains("context") => {
            Error::Server { problem: problem + advice, kind }
        }
        other => other,
    })?;
    if let Some(limit) =
        context_length.filter(|&limit| reply["prompt_eval_count"].as_u64() >= Some(limit))
    {
        return Err(connection.rejected(&format!(
            "cut a prompt short to fit its context of {limit} tokens{advice}"
        )));
    }
    let message = json!({ "content": reply["message"]["content"], "reasoning": reply["message"]["thinking"] });
    Ok(json!({ "choices": [{
        "message": message,
        "finish_reason": reply["done_reason"],
        "logprobs": { "content": reply["logprobs"] },
    }] }))
}
