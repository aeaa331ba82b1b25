//! What a server can do with its chat endpoint alone. The answer cannot be begun for the model
//! there, so its start is quoted in the user's turn.

use serde_json::{Value, json};

use super::exact_scores::logprob;
use super::pool::Line;
use super::tokenizer::defused;
use crate::{Error, Prompt, ScoreRequest};

/// The most next tokens that servers list, and so the most options that can have letters.
pub(super) const LETTERS: usize = 20;
/// With no tokenizer, tokens are estimated from these.
pub(super) const BYTES_IN_A_TOKEN: usize = 4;
const MARKUP_TOKENS: usize = 12;

pub(super) struct Chat {
    system: String,
    user: String,
}

impl Chat {
    pub(super) fn new(prompt: &Prompt, request: &str) -> Self {
        Self {
            system: defused(&prompt.system),
            user: defused(&format!("{}\n\n{request}", prompt.user)),
        }
    }

    pub(super) fn tokens(&self) -> usize {
        (self.system.len() + self.user.len()).div_ceil(BYTES_IN_A_TOKEN) + MARKUP_TOKENS
    }

    /// The first choice. Ollama cuts a prompt down to its `context` and does not say so.
    pub(super) fn send(
        &self,
        line: &mut Line<'_>,
        context: Option<u64>,
        mut body: Value,
    ) -> Result<Value, Error> {
        let turns = [("system", &self.system), ("user", &self.user)].into_iter();
        let messages =
            turns.filter(|it| !it.1.is_empty()).map(|it| json!({ "role": it.0, "content": it.1 }));
        body["messages"] = messages.collect();
        let mut reply = line.post("chat/completions", body)?;
        if let Some(context) =
            context.filter(|&it| reply["usage"]["prompt_tokens"].as_u64() >= Some(it))
        {
            let did = format!(
                "cut a prompt short to fit its context of {context} tokens (OLLAMA_CONTEXT_LENGTH)"
            );
            return Err(line.unusable(&did, &reply["usage"].to_string()));
        }
        match reply.pointer_mut("/choices/0").filter(|it| it.is_object()) {
            Some(choice) => Ok(choice.take()),
            None => Err(line.unusable("sent an empty reply", &reply.to_string())),
        }
    }

    /// The text of a reply, and whether it came to its end.
    pub(super) fn text(
        &self,
        line: &mut Line<'_>,
        context: Option<u64>,
        body: Value,
    ) -> Result<(String, bool), Error> {
        let choice = self.send(line, context, body)?;
        match choice["message"]["content"].as_str().filter(|it| !it.trim().is_empty()) {
            Some(text) => Ok((text.into(), choice["finish_reason"] != "length")),
            None => Err(line.unusable("sent an empty reply", &choice.to_string())),
        }
    }
}

/// An object with just these properties, in the form that every server heeds.
pub(super) fn response_format(properties: serde_json::Map<String, Value>) -> Value {
    let required: Vec<&String> = properties.keys().collect();
    let schema = json!({
        "type": "object", "properties": properties, "required": required, "additionalProperties": false,
    });
    json!({ "type": "json_schema", "json_schema": { "name": "answer", "strict": true, "schema": schema } })
}

fn asking(request: &ScoreRequest, menu: String) -> Chat {
    match request.prompt.begun.as_str() {
        "" => Chat::new(&request.prompt, &menu),
        begun => Chat::new(
            &request.prompt,
            &format!("Your answer begins: \"{begun}\" How does it go on?\n{menu}"),
        ),
    }
}

pub(super) fn lettered(request: &ScoreRequest) -> Chat {
    let lines = request
        .options
        .iter()
        .zip('A'..)
        .map(|(text, letter)| format!("{letter}. {}\n", text.trim()));
    asking(request, format!("{}Answer with just the letter.", lines.collect::<String>()))
}

/// Each option's letter's log-probability as the first token. One that the server does not list
/// gets the most that it can have: what is left over, and no more than the last that is listed.
pub(super) fn letters(
    line: &mut Line<'_>,
    context: Option<u64>,
    request: &ScoreRequest,
) -> Result<Vec<f32>, Error> {
    let body =
        json!({ "max_tokens": 1, "temperature": 1, "logprobs": true, "top_logprobs": LETTERS });
    let choice = lettered(request).send(line, context, body)?;
    let entries = choice["logprobs"]["content"][0]["top_logprobs"].as_array().into_iter().flatten();
    let listed: Vec<(&str, f32)> = entries
        .filter_map(|it| Some((it["token"].as_str()?, libm::expf(logprob(&it["logprob"])?))))
        .collect();
    let share = |letter: char| -> f32 {
        listed.iter().filter(|it| it.0.trim().chars().eq([letter])).map(|it| it.1).sum()
    };
    let shares: Vec<f32> = ('A'..).take(request.options.len()).map(share).collect();
    let unknown = shares.iter().filter(|&&share| share == 0.0).count();
    if listed.len() < 2 {
        return Err(line.unusable("gave no probabilities for its next token", &choice.to_string()));
    } else if unknown == shares.len() {
        let words: Vec<&str> = listed.iter().map(|it| it.0).collect();
        return Err(line.unusable(
            "began prose, and not an option's letter (try POPULACE_METHOD=picks)",
            &words.join(" | "),
        ));
    }
    let left = (1.0 - listed.iter().map(|it| it.1).sum::<f32>()).max(1e-6) / unknown.max(1) as f32;
    let bound = listed.iter().map(|it| it.1).fold(left, f32::min);
    Ok(shares
        .into_iter()
        .map(|share| libm::logf(if share > 0.0 { share } else { bound }))
        .collect())
}

pub(super) fn menu(request: &ScoreRequest) -> Chat {
    asking(
        request,
        format!("Reply in JSON, with \"choice\" as one of: {}", json!(choices(request))),
    )
}

fn choices(request: &ScoreRequest) -> Vec<&str> {
    request.options.iter().map(|text| text.trim()).collect()
}

/// The logarithm of each option's share of `count` picks, with one more pick spread over them all.
pub(super) fn picks(
    line: &mut Line<'_>,
    context: Option<u64>,
    request: &ScoreRequest,
    count: usize,
) -> Result<Vec<f32>, Error> {
    let (chat, options) = (menu(request), choices(request));
    let properties = [("choice".into(), json!({ "type": "string", "enum": options }))];
    let format = response_format(properties.into_iter().collect());
    let room = 32 + 2 * options.iter().map(|it| it.len()).max().unwrap_or(0);
    let first =
        chat.user.bytes().fold(0u32, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    let mut counts = vec![1.0 / options.len() as f32; options.len()];
    for pick in 0..count as u32 {
        let seed = first.wrapping_add(pick << 8) >> 1;
        let body = json!({ "max_tokens": room, "temperature": 1, "seed": seed, "response_format": format });
        let (text, _) = chat.text(line, context, body)?;
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        let choice = reply["choice"].as_str();
        let choice =
            choice.ok_or_else(|| line.unusable("answered with prose, and not a choice", &text))?;
        let at = options.iter().position(|&it| it == choice);
        counts
            [at.ok_or_else(|| line.unusable("picked an option that does not exist", choice))?] +=
            1.0;
    }
    Ok(counts.into_iter().map(|it| libm::logf(it / (count + 1) as f32)).collect())
}
