//! Turns prompts into tokens. Control tokens come only from the chat template's own markup.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token_type::LlamaTokenAttr as Attr;

use super::evaluator::MAX_PROMPT_TOKENS;
use crate::chat_format::{ChatFormat, PromptSegment};
use crate::local::prefix_tree::TokenPath;
use crate::token::TokenId;
use crate::{Error, Prompt};

/// The cache is emptied once its texts have more bytes than this.
const MAX_CACHED_BYTES: usize = 8 << 20;

/// The tokens of recent texts. A caller that fits a batch to a budget encodes each text many times.
#[derive(Default)]
struct EncodingCache {
    tokens: HashMap<String, Vec<TokenId>>,
    bytes: usize,
}

struct SpecialToken {
    token: TokenId,
    text: String,
    /// Whether the token absorbs the white space after it.
    strips_space: bool,
}

pub(super) struct LocalTokenizer {
    pub(super) model: Arc<LlamaModel>,
    cache: Mutex<EncodingCache>,
    pub(super) format: ChatFormat,
    /// The special tokens in the template's markup, longest first.
    markup: Vec<SpecialToken>,
    /// Tags that llama.cpp finds even in plain text, since their file calls them user-defined.
    tags: Vec<String>,
    bos: Option<TokenId>,
    /// The text of `bos`.
    pub(super) start_token: Option<String>,
    /// The tokens that must never be generated: all special tokens but those that end a reply.
    pub(super) banned_tokens: Vec<TokenId>,
}

impl LocalTokenizer {
    pub(super) fn new(model: &Arc<LlamaModel>) -> Result<Self, String> {
        let vocab = model.vocab();
        let text = |token: llama_cpp_2::token::LlamaToken| {
            let text = (token.0 >= 0).then(|| vocab.text(token)).flatten();
            text.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default()
        };
        let format = match model.chat_template(None) {
            Ok(template) => {
                let template = template.as_c_str().to_string_lossy();
                let unknown =
                    vocab.tokens().find(|&token| vocab.attr(token).contains(Attr::Unknown));
                let special_tokens = [
                    ("bos_token", text(vocab.bos())),
                    ("eos_token", text(vocab.eos())),
                    ("pad_token", text(vocab.pad())),
                    ("sep_token", text(vocab.sep())),
                    ("mask_token", text(vocab.mask())),
                    ("unk_token", unknown.map(text).unwrap_or_default()),
                ];
                ChatFormat::from_template(&template, &special_tokens)
                    .map_err(|problem| format!("its chat template fails: {problem}"))?
            }
            Err(_) => {
                tracing::warn!("the model has no chat template, so its prompts are plain text");
                ChatFormat::plain()
            }
        };
        let mut markup = Vec::new();
        let mut tags = Vec::new();
        let mut banned_tokens = Vec::new();
        for token in vocab.tokens() {
            let attributes = vocab.attr(token);
            let text = text(token);
            let is_tag = attributes.contains(Attr::UserDefined) && text.starts_with(['<', '[']);
            if !is_tag && !attributes.intersects(Attr::Control | Attr::Unknown | Attr::Unused) {
                continue;
            }
            if !vocab.is_eog(token) {
                banned_tokens.push(token.0);
            }
            if is_tag && text.len() > 1 {
                tags.push(text.clone());
            }
            if !text.is_empty() && format.markup().any(|markup| markup.contains(&text)) {
                markup.push(SpecialToken {
                    token: token.0,
                    text,
                    strips_space: attributes.contains(Attr::RStrip),
                });
            }
        }
        markup.sort_by_key(|special| std::cmp::Reverse(special.text.len()));
        let bos = Some(vocab.bos().0).filter(|&bos| bos >= 0 && vocab.should_add_bos());
        Ok(Self {
            model: model.clone(),
            cache: Mutex::default(),
            format,
            markup,
            tags,
            bos,
            start_token: bos.map(|_| text(vocab.bos())),
            banned_tokens,
        })
    }

    /// Tokenizes the prompt followed by each ending. Text is split only at special tokens, as the
    /// model's own tokenizer would split the whole string.
    pub(super) fn encode(&self, prompt: &Prompt, endings: &[&str]) -> Vec<Vec<TokenId>> {
        let mut tokens = Vec::new();
        let mut pending = String::new();
        let mut trim = false;
        let flush = |text: &str, trim: bool, tokens: &mut Vec<TokenId>| {
            self.encode_text(if trim { text.trim_start() } else { text }, tokens);
        };
        for segment in self.format.segments(prompt) {
            match segment {
                PromptSegment::Text(text) => pending.push_str(text),
                PromptSegment::Markup(mut rest) => {
                    while let Some((offset, special)) = self.first_special(rest) {
                        pending.push_str(&rest[..offset]);
                        flush(&std::mem::take(&mut pending), trim, &mut tokens);
                        tokens.push(special.token);
                        (rest, trim) = (&rest[offset + special.text.len()..], special.strips_space);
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
    pub(super) fn check_lengths(&self, paths: &[TokenPath]) -> Result<(), Error> {
        let limit = MAX_PROMPT_TOKENS.min(self.model.n_ctx_train() as usize);
        match paths.iter().map(|path| path.tokens.len() + path.growth).max() {
            Some(tokens) if tokens > limit => Err(Error::PromptTooLong { tokens, limit }),
            _ => Ok(()),
        }
    }

    fn first_special(&self, markup: &str) -> Option<(usize, &SpecialToken)> {
        let found =
            self.markup.iter().filter_map(|special| Some((markup.find(&special.text)?, special)));
        found.min_by_key(|&(offset, _)| offset)
    }

    fn cache(&self) -> MutexGuard<'_, EncodingCache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn encode_text(&self, text: &str, tokens: &mut Vec<TokenId>) {
        if let Some(cached) = self.cache().tokens.get(text) {
            return tokens.extend(cached);
        }
        let start = tokens.len();
        let mut rest = text;
        while !rest.is_empty() {
            // Cutting a tag after its opening bracket stops it from being read as one token.
            let tag = self.tags.iter().filter_map(|tag| rest.find(tag)).min();
            let (piece, remainder) = rest.split_at(tag.map_or(rest.len(), |offset| offset + 1));
            let encoded = self.model.vocab().tokenize(piece.as_bytes(), false, false);
            tokens.extend(encoded.iter().map(|token| token.0));
            rest = remainder;
        }
        let mut cache = self.cache();
        if cache.bytes > MAX_CACHED_BYTES {
            *cache = EncodingCache::default();
        }
        cache.bytes += text.len();
        cache.tokens.insert(text.into(), tokens[start..].into());
    }
}
