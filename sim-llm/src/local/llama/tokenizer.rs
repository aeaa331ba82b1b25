//! Prompts to tokens. Control tokens come only from the chat template's own markup.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token_type::LlamaTokenAttr as Attr;

use super::evaluator::LONGEST_PROMPT;
use crate::chat_format::{ChatFormat, Segment};
use crate::local::prefix_tree::{Path, Token};
use crate::{Error, Prompt};

/// The most bytes of text whose tokens are remembered.
const REMEMBERED_BYTES: usize = 8 << 20;

/// The tokens of recent texts. A search for what a budget can pay for encodes each many times.
#[derive(Default)]
struct Remembered {
    tokens: HashMap<String, Vec<Token>>,
    bytes: usize,
}

struct Special {
    token: Token,
    text: String,
    /// Whether it swallows the white space after it.
    trims: bool,
}

pub(super) struct Tokenizer {
    pub(super) model: Arc<LlamaModel>,
    remembered: Mutex<Remembered>,
    pub(super) format: ChatFormat,
    /// The special tokens in the template's markup, longest first.
    markup: Vec<Special>,
    /// Tags that llama.cpp finds even in plain text, since their file calls them user-defined.
    tags: Vec<String>,
    bos: Option<Token>,
    /// What generation must not produce: special tokens other than the end of a reply.
    pub(super) unspeakable: Vec<Token>,
}

impl Tokenizer {
    pub(super) fn new(model: &Arc<LlamaModel>) -> Result<Self, String> {
        let vocab = model.vocab();
        let text = |token: llama_cpp_2::token::LlamaToken| {
            let text = (token.0 >= 0).then(|| vocab.text(token)).flatten();
            text.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default()
        };
        let format = match model.chat_template(None) {
            Ok(template) => {
                let template = template.as_c_str().to_string_lossy();
                ChatFormat::from_template(&template, &text(vocab.bos()), &text(vocab.eos()))
                    .map_err(|problem| format!("its chat template fails: {problem}"))?
            }
            Err(_) => {
                tracing::warn!("the model has no chat template, so its prompts are plain text");
                ChatFormat::plain()
            }
        };
        let (mut markup, mut tags, mut unspeakable) = (Vec::new(), Vec::new(), Vec::new());
        for token in vocab.tokens() {
            let (attributes, text) = (vocab.attr(token), text(token));
            let is_tag = attributes.contains(Attr::UserDefined) && text.starts_with(['<', '[']);
            if !is_tag && !attributes.intersects(Attr::Control | Attr::Unknown | Attr::Unused) {
                continue;
            }
            if !vocab.is_eog(token) {
                unspeakable.push(token.0);
            }
            if is_tag && text.len() > 1 {
                tags.push(text.clone());
            }
            if !text.is_empty() && format.markup().any(|markup| markup.contains(&text)) {
                markup.push(Special {
                    token: token.0,
                    text,
                    trims: attributes.contains(Attr::RStrip),
                });
            }
        }
        markup.sort_by_key(|special| std::cmp::Reverse(special.text.len()));
        let bos = Some(vocab.bos().0).filter(|&bos| bos >= 0 && vocab.should_add_bos());
        Ok(Self {
            model: model.clone(),
            remembered: Mutex::default(),
            format,
            markup,
            tags,
            bos,
            unspeakable,
        })
    }

    /// The tokens of the prompt followed by each ending. Text is split only at special tokens, as
    /// the model's own tokenizer would split the whole string.
    pub(super) fn encode(&self, prompt: &Prompt, endings: &[&str]) -> Vec<Vec<Token>> {
        let (mut tokens, mut pending, mut trim) = (Vec::new(), String::new(), false);
        let flush = |text: &str, trim: bool, tokens: &mut Vec<Token>| {
            self.encode_text(if trim { text.trim_start() } else { text }, tokens);
        };
        for segment in self.format.segments(prompt) {
            match segment {
                Segment::Text(text) => pending.push_str(text),
                Segment::Markup(mut rest) => {
                    while let Some((at, special)) = self.first_special(rest) {
                        pending.push_str(&rest[..at]);
                        flush(&std::mem::take(&mut pending), trim, &mut tokens);
                        tokens.push(special.token);
                        (rest, trim) = (&rest[at + special.text.len()..], special.trims);
                    }
                    pending.push_str(rest);
                }
            }
        }
        if let Some(bos) = self.bos.filter(|bos| tokens.first() != Some(bos)) {
            tokens.insert(0, bos);
        }
        let with_ending = |ending: &&str| {
            let mut tokens = tokens.clone();
            flush(&format!("{pending}{ending}"), trim, &mut tokens);
            tokens
        };
        endings.iter().map(with_ending).collect()
    }

    /// Fails if a path, with what it may generate, is longer than the model can take.
    pub(super) fn check_lengths(&self, paths: &[Path]) -> Result<(), Error> {
        let limit = LONGEST_PROMPT.min(self.model.n_ctx_train() as usize);
        match paths.iter().map(|path| path.tokens.len() + path.growth).max() {
            Some(tokens) if tokens > limit => Err(Error::PromptTooLong { tokens, limit }),
            _ => Ok(()),
        }
    }

    fn first_special(&self, markup: &str) -> Option<(usize, &Special)> {
        let found = self.markup.iter().filter_map(|s| Some((markup.find(&s.text)?, s)));
        found.min_by_key(|&(at, _)| at)
    }

    fn remembered(&self) -> MutexGuard<'_, Remembered> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn encode_text(&self, text: &str, tokens: &mut Vec<Token>) {
        if let Some(known) = self.remembered().tokens.get(text) {
            return tokens.extend(known);
        }
        let (start, mut rest) = (tokens.len(), text);
        while !rest.is_empty() {
            // Cutting a tag after its bracket keeps it text.
            let tag = self.tags.iter().filter_map(|tag| rest.find(tag)).min();
            let (now, later) = rest.split_at(tag.map_or(rest.len(), |at| at + 1));
            let encoded = self.model.vocab().tokenize(now.as_bytes(), false, false);
            tokens.extend(encoded.iter().map(|token| token.0));
            rest = later;
        }
        let mut remembered = self.remembered();
        if remembered.bytes > REMEMBERED_BYTES {
            *remembered = Remembered::default();
        }
        remembered.bytes += text.len();
        remembered.tokens.insert(text.into(), tokens[start..].into());
    }
}
