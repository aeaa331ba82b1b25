//! Prompts to tokens. Control tokens come only from the chat template's own markup.

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token_type::LlamaTokenAttr as Attr;

use crate::Prompt;
use crate::chat::{ChatFormat, Segment};
use crate::prefix_tree::Token;

struct Special {
    token: Token,
    text: String,
    /// Whether it swallows the white space after it.
    trims: bool,
}

pub(super) struct Tokenizer {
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
    pub(super) fn new(model: &LlamaModel) -> Result<Self, String> {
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
        Ok(Self { format, markup, tags, bos, unspeakable })
    }

    /// The tokens of the prompt followed by each ending. Text is split only at special tokens, as
    /// the model's own tokenizer would split the whole string.
    pub(super) fn encode(
        &self,
        model: &LlamaModel,
        prompt: &Prompt,
        endings: &[&str],
    ) -> Vec<Vec<Token>> {
        let (mut tokens, mut pending, mut trim) = (Vec::new(), String::new(), false);
        let flush = |text: &str, trim: bool, tokens: &mut Vec<Token>| {
            self.encode_text(model, if trim { text.trim_start() } else { text }, tokens);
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

    fn first_special(&self, markup: &str) -> Option<(usize, &Special)> {
        let found = self.markup.iter().filter_map(|s| Some((markup.find(&s.text)?, s)));
        found.min_by_key(|&(at, _)| at)
    }

    fn encode_text(&self, model: &LlamaModel, mut text: &str, tokens: &mut Vec<Token>) {
        while !text.is_empty() {
            // Cutting a tag after its bracket keeps it text.
            let tag = self.tags.iter().filter_map(|tag| text.find(tag)).min();
            let (now, later) = text.split_at(tag.map_or(text.len(), |at| at + 1));
            tokens.extend(model.vocab().tokenize(now.as_bytes(), false, false).iter().map(|t| t.0));
            text = later;
        }
    }
}
