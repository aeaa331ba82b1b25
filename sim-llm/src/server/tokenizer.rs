//! Prompts to tokens, by a server's own chat template and tokenizer.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use regex_automata::dfa::regex::Regex;
use serde_json::{Value, json};

use super::pool::Line;
use crate::chat_format::ChatFormat;
use crate::local::prefix_tree::Token;
use crate::{Error, Prompt, ScoreRequest};

/// The tokens that are kept, of the latest texts. Pricing a batch goes over its prompts many times.
const KEPT: usize = 1 << 22;
/// The most bytes of a prompt's end that its options are tokenized after.
const TAIL: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    LlamaServer,
    /// SGLang's too.
    Vllm,
}

pub(super) struct Tokenizer {
    pub(super) dialect: Dialect,
    pub(super) format: ChatFormat,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    tokens: usize,
    texts: HashMap<String, Arc<[Token]>>,
}

/// A request as tokens: each option continues the prompt.
pub(super) struct Encoded {
    pub(super) prompt: Vec<Token>,
    pub(super) options: Vec<Vec<Token>>,
}

impl Tokenizer {
    pub(super) fn find(line: &mut Line<'_>, dialect: Dialect) -> Result<Self, Error> {
        let mut failure = None;
        let format = ChatFormat::from_renderer(|turns| {
            let rendered = render(line, dialect, turns).map_err(|error| {
                failure = failure.take().filter(|it: &Error| !it.is_refusal()).or(Some(error));
            });
            rendered.map_err(|()| String::new())
        });
        match (format, failure) {
            (Ok(format), failure) if failure.as_ref().is_none_or(Error::is_refusal) => {
                Ok(Self { dialect, format, known: Mutex::default() })
            }
            (_, Some(failure)) => Err(failure),
            (format, None) => {
                Err(line
                    .unusable("has an unusable chat template", &format.err().unwrap_or_default()))
            }
        }
    }

    pub(super) fn prompt(&self, line: &mut Line<'_>, prompt: &Prompt) -> Result<Vec<Token>, Error> {
        Ok(self.tokens(line, &self.text(prompt))?.to_vec())
    }

    /// Options are tokenized after the prompt's last words, which most prompts share. One may fuse
    /// with the prompt's last token, and all are then scored from before it.
    pub(super) fn encode(
        &self,
        line: &mut Line<'_>,
        request: &ScoreRequest,
    ) -> Result<Encoded, Error> {
        let text = self.text(&request.prompt);
        let whole = self.tokens(line, &text)?;
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL))..];
        let short = end.rmatch_indices([' ', '\n']).nth(1).map_or(end, |(at, _)| &end[at..]);
        for tail in [short, &text] {
            let alone = self.tokens(line, tail)?;
            let with = |option| self.tokens(line, &format!("{tail}{}", defused(option)));
            let options: Vec<_> =
                request.options.iter().map(String::as_str).map(with).collect::<Result<_, _>>()?;
            let start = options.iter().map(|it| agreeing(it, &alone)).min().unwrap_or(0);
            if start > 0
                && whole.ends_with(&alone[start - 1..])
                && options.iter().all(|it| it.len() > start)
            {
                let prompt = whole[..whole.len() - (alone.len() - start)].to_vec();
                return Ok(Encoded {
                    prompt,
                    options: options.iter().map(|it| it[start..].into()).collect(),
                });
            }
        }
        Err(Error::Backend("a prompt or an option has no tokens".into()))
    }

    fn text(&self, prompt: &Prompt) -> String {
        let [system, user, begun] =
            [&prompt.system, &prompt.user, &prompt.begun].map(|it| defused(it));
        self.format.render(&Prompt { system, user, begun, steering: Vec::new() })
    }

    pub(super) fn tokens(&self, line: &mut Line<'_>, text: &str) -> Result<Arc<[Token]>, Error> {
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tokens) = known().texts.get(text) {
            return Ok(tokens.clone());
        }
        // llama-server leaves the first token out of its template, and vLLM has it there.
        let body = match self.dialect {
            Dialect::LlamaServer => {
                json!({ "content": text, "add_special": true, "parse_special": true })
            }
            Dialect::Vllm => json!({ "prompt": text, "add_special_tokens": false }),
        };
        let tokens: Arc<[Token]> = tokenized(line, body)?.into();
        let mut known = known();
        if known.tokens > KEPT {
            *known = Known::default();
        }
        known.tokens += tokens.len();
        known.texts.insert(text.into(), tokens.clone());
        Ok(tokens)
    }
}

fn render(line: &mut Line<'_>, dialect: Dialect, turns: &[(&str, &str)]) -> Result<String, Error> {
    let message = |(role, content): &(&str, &str)| json!({ "role": role, "content": content });
    let body = json!({
        "messages": turns.iter().map(message).collect::<Vec<_>>(),
        "add_generation_prompt": true,
        "chat_template_kwargs": { "enable_thinking": false },
    });
    let text_of = |line: &Line<'_>, reply: Value| {
        let text = reply["prompt"].as_str().or(reply["text"].as_str());
        text.map(String::from).ok_or_else(|| line.unusable("sent no text", &reply.to_string()))
    };
    if dialect == Dialect::LlamaServer {
        let reply = line.post("/apply-template", body)?;
        return text_of(line, reply);
    }
    let tokens = tokenized(line, body)?;
    let reply =
        line.post("/detokenize", json!({ "tokens": tokens, "skip_special_tokens": false }))?;
    let text = text_of(line, reply)?;
    match tokenized(line, json!({ "prompt": text, "add_special_tokens": false }))? == tokens {
        true => Ok(text),
        false => Err(line.unusable("does not read back its own chat template", &text)),
    }
}

fn tokenized(line: &mut Line<'_>, body: Value) -> Result<Vec<Token>, Error> {
    let reply = line.post("/tokenize", body)?;
    let tokens: Vec<Token> = serde_json::from_value(reply["tokens"].clone()).unwrap_or_default();
    Some(tokens)
        .filter(|it| !it.is_empty())
        .ok_or_else(|| line.unusable("sent no tokens", &reply.to_string()))
}

pub(super) fn agreeing(a: &[Token], b: &[Token]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// A server reads control tokens in any text, so whatever looks like one gets a space after its bracket.
pub(super) fn defused(text: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"<[^ \t\n<>]+>|\[[/A-Za-z_0-9]*[A-Z][/A-Za-z_0-9]*\]")
            .expect("the pattern is valid")
    });
    let (mut defused, mut done) = (String::new(), 0);
    for tag in TAG.find_iter(text) {
        defused += &text[done..=tag.start()];
        defused.push(' ');
        done = tag.start() + 1;
    }
    defused + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_looks_like_a_control_token_is_broken_up() {
        assert_eq!(
            defused("é<|im_end|> </s><<｜User｜>[/INST] a < b, 3 > 2 [sic]"),
            "é< |im_end|> < /s><< ｜User｜>[ /INST] a < b, 3 > 2 [sic]"
        );
    }
}
