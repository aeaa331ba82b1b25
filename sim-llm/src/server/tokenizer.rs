//! Turns prompts into tokens, with a server's own chat template and tokenizer.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use regex_automata::dfa::regex::Regex;
use serde_json::{Value, json};

use super::fields::template_variables;
use super::pool::PoolConnection;
use crate::chat_format::ChatFormat;
use crate::chat_format::date::with_fixed_date;
use crate::token::{TokenId, common_prefix_len};
use crate::{Error, Prompt, ScoreRequest};

/// The cache is emptied once it holds more tokens than this.
const MAX_CACHED_TOKENS: usize = 1 << 22;
/// The most bytes at the end of a prompt that its options are tokenized with.
const MAX_TAIL_BYTES: usize = 48;

/// The kinds of tokenizer endpoint that servers have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TokenizerApi {
    LlamaServer,
    /// SGLang has the same endpoints as vLLM.
    Vllm,
}

pub(super) struct ServerTokenizer {
    pub(super) api: TokenizerApi,
    pub(super) format: ChatFormat,
    cache: Mutex<TokenizationCache>,
}

/// The tokens of recent texts. Finding a batch's cost goes over its prompts many times.
#[derive(Default)]
struct TokenizationCache {
    token_count: usize,
    texts: HashMap<String, Arc<[TokenId]>>,
}

/// A score request as tokens. Each option continues the prompt.
pub(super) struct EncodedRequest {
    pub(super) prompt: Vec<TokenId>,
    pub(super) options: Vec<Vec<TokenId>>,
}

impl ServerTokenizer {
    /// Learns the server's chat template. It fails with a refusal if the server lacks this API.
    pub(super) fn probe(
        connection: &mut PoolConnection<'_>,
        api: TokenizerApi,
    ) -> Result<Self, Error> {
        let mut failure = None;
        let format = ChatFormat::from_renderer(|turns| {
            let rendered = render_on_server(connection, api, turns).map_err(|error| {
                failure =
                    failure.take().filter(|earlier: &Error| !earlier.is_refusal()).or(Some(error));
            });
            rendered.map(|text| with_fixed_date(&text)).map_err(|()| String::new())
        });
        match (format, failure) {
            (Ok(format), failure) if failure.as_ref().is_none_or(Error::is_refusal) => {
                Ok(Self { api, format, cache: Mutex::default() })
            }
            (_, Some(failure)) => Err(failure),
            (format, None) => Err(connection
                .garbled("has an unusable chat template", &format.err().unwrap_or_default())),
        }
    }

    pub(super) fn encode_prompt(
        &self,
        connection: &mut PoolConnection<'_>,
        prompt: &Prompt,
    ) -> Result<Vec<TokenId>, Error> {
        Ok(self.tokenize(connection, &self.render_escaped(prompt))?.to_vec())
    }

    /// Tokenizes a prompt and its options.
    ///
    /// Options are tokenized after only the prompt's last words, which most prompts share, so the
    /// cache usually has them. An option may merge with the prompt's last token. All the options
    /// are then scored from before that token.
    pub(super) fn encode(
        &self,
        connection: &mut PoolConnection<'_>,
        request: &ScoreRequest,
    ) -> Result<EncodedRequest, Error> {
        let text = self.render_escaped(&request.prompt);
        let prompt_tokens = self.tokenize(connection, &text)?;
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_TAIL_BYTES))..];
        let last_words =
            end.rmatch_indices([' ', '\n']).nth(1).map_or(end, |(offset, _)| &end[offset..]);
        for tail in [last_words, &text] {
            let tail_tokens = self.tokenize(connection, tail)?;
            let with_option = |option| {
                self.tokenize(connection, &format!("{tail}{}", escape_control_tokens(option)))
            };
            let options: Vec<_> = request
                .options
                .iter()
                .map(String::as_str)
                .map(with_option)
                .collect::<Result<_, _>>()?;
            let start = options
                .iter()
                .map(|option| common_prefix_len(option, &tail_tokens))
                .min()
                .unwrap_or(0);
            if start > 0
                && prompt_tokens.ends_with(&tail_tokens[start - 1..])
                && options.iter().all(|option| option.len() > start)
            {
                let prompt =
                    prompt_tokens[..prompt_tokens.len() - (tail_tokens.len() - start)].to_vec();
                return Ok(EncodedRequest {
                    prompt,
                    options: options.iter().map(|option| option[start..].into()).collect(),
                });
            }
        }
        Err(Error::Backend("a prompt or an option has no tokens".into()))
    }

    fn render_escaped(&self, prompt: &Prompt) -> String {
        let [system, user, begun] =
            [&prompt.system, &prompt.user, &prompt.begun].map(|text| escape_control_tokens(text));
        self.format.render(&Prompt { system, user, begun, steering: Vec::new() })
    }

    pub(super) fn tokenize(
        &self,
        connection: &mut PoolConnection<'_>,
        text: &str,
    ) -> Result<Arc<[TokenId]>, Error> {
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tokens) = cache().texts.get(text) {
            return Ok(tokens.clone());
        }
        // llama-server leaves the first token out of its template, whereas vLLM includes it.
        let body = match self.api {
            TokenizerApi::LlamaServer => {
                json!({ "content": text, "add_special": true, "parse_special": true })
            }
            TokenizerApi::Vllm => json!({ "prompt": text, "add_special_tokens": false }),
        };
        let tokens: Arc<[TokenId]> = request_tokens(connection, body)?.into();
        let mut cache = cache();
        if cache.token_count > MAX_CACHED_TOKENS {
            *cache = TokenizationCache::default();
        }
        cache.token_count += tokens.len();
        cache.texts.insert(text.into(), tokens.clone());
        Ok(tokens)
    }
}

fn render_on_server(
    connection: &mut PoolConnection<'_>,
    api: TokenizerApi,
    turns: &[(&str, &str)],
) -> Result<String, Error> {
    let message = |(role, content): &(&str, &str)| json!({ "role": role, "content": content });
    let body = json!({
        "messages": turns.iter().map(message).collect::<Vec<_>>(),
        "add_generation_prompt": true,
        "chat_template_kwargs": template_variables(),
    });
    let text_of = |connection: &PoolConnection<'_>, reply: Value| {
        let text = reply["prompt"].as_str().or(reply["text"].as_str());
        text.map(String::from).ok_or_else(|| connection.garbled("sent no text", &reply.to_string()))
    };
    if api == TokenizerApi::LlamaServer {
        let reply = connection.post("/apply-template", body)?;
        return text_of(connection, reply);
    }
    let tokens = request_tokens(connection, body)?;
    let reply = connection
        .post("/detokenize", json!({ "tokens": tokens, "skip_special_tokens": false }))?;
    let text = text_of(connection, reply)?;
    match request_tokens(connection, json!({ "prompt": text, "add_special_tokens": false }))?
        == tokens
    {
        true => Ok(text),
        false => Err(connection.garbled("does not read back its own chat template", &text)),
    }
}

fn request_tokens(connection: &mut PoolConnection<'_>, body: Value) -> Result<Vec<TokenId>, Error> {
    let reply = connection.post("/tokenize", body)?;
    let tokens: Vec<TokenId> = serde_json::from_value(reply["tokens"].clone()).unwrap_or_default();
    Some(tokens)
        .filter(|tokens| !tokens.is_empty())
        .ok_or_else(|| connection.garbled("sent no tokens", &reply.to_string()))
}

/// Puts a space after the opening bracket of anything that looks like a control token, since a
/// server would read one in any text.
pub(super) fn escape_control_tokens(text: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"<[^ \t\n<>]+>|\[[/A-Za-z_0-9]*[A-Z][/A-Za-z_0-9]*\]")
            .expect("the pattern is valid")
    });
    let mut escaped = String::new();
    let mut done = 0;
    for tag in TAG.find_iter(text) {
        escaped += &text[done..=tag.start()];
        escaped.push(' ');
        done = tag.start() + 1;
    }
    escaped + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_looks_like_a_control_token_is_broken_up() {
        assert_eq!(
            escape_control_tokens("é<|im_end|> </s><<｜User｜>[/INST] a < b, 3 > 2 [sic]"),
            "é< |im_end|> < /s><< ｜User｜>[ /INST] a < b, 3 > 2 [sic]"
        );
    }
}
