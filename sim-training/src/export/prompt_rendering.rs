//! Renders each prompt as one string, in a model's chat format.

use std::collections::BTreeMap;

use sim_llm::{LanguageModel, Prompt};
use sim_runner::{Error, check_server_trust};
use sim_worlds::MindSettings;

/// A function that loads a model from its reference.
pub(super) type ModelLoader<'a> =
    &'a (dyn Fn(&str) -> Result<Box<dyn LanguageModel>, Error> + Sync);

/// Renders prompts, and loads each model the first time that its chat format is needed.
pub(super) struct ChatFormatter<'a> {
    /// The model that the user named with `--model`, which replaces each mind's own.
    named_model: Option<&'a str>,
    load: ModelLoader<'a>,
    loaded: BTreeMap<String, Box<dyn LanguageModel>>,
}

impl<'a> ChatFormatter<'a> {
    pub(super) fn new(named_model: Option<&'a str>, load: ModelLoader<'a>) -> Self {
        Self { named_model, load, loaded: BTreeMap::new() }
    }

    /// Returns whether a call's recorded prompt can be used as it is.
    pub(super) fn keeps_recorded_prompts(&self) -> bool {
        self.named_model.is_none()
    }

    /// Renders a prompt that was put to `mind`.
    pub(super) fn render(&mut self, prompt: &Prompt, mind: &MindSettings) -> Result<String, Error> {
        let reference = self.named_model.unwrap_or(&mind.model);
        if !self.loaded.contains_key(reference) {
            self.named_model.map_or_else(|| check_server_trust(mind), |_| Ok(()))?;
            let model = (self.load)(reference).map_err(|error| match error {
                error if self.named_model.is_none() && error.is_bad_input() => Error::Usage(
                    format!("{error}; its chat format is needed, so name it with --model"),
                ),
                other if self.named_model.is_none() => {
                    tracing::warn!("the export needs a model's chat format; --model names another");
                    other
                }
                other => other,
            })?;
            self.loaded.insert(reference.into(), model);
        }
        let model = &self.loaded[reference];
        Ok(without_start_token(&model.render(prompt), model.info().start_token.as_deref()))
    }
}

/// Removes a start token from the front of a prompt, since a trainer's tokenizer will add its own.
pub(super) fn without_start_token(prompt: &str, start_token: Option<&str>) -> String {
    start_token.and_then(|token| prompt.strip_prefix(token)).unwrap_or(prompt).into()
}

/// Returns whether `text` has anything like `<|im_end|>`, `</s>` or `[INST]`. populace keeps those
/// as plain text, but a trainer that is given a whole prompt as one string cannot.
pub(super) fn has_control_token(text: &str) -> bool {
    let has_tag = |open, close, is_inside: fn(char) -> bool| {
        let tags = text.split(open).skip(1).filter_map(|rest: &str| rest.split_once(close));
        let mut insides = tags.map(|(inside, _)| inside);
        insides.any(|inside: &str| !inside.is_empty() && inside.chars().all(is_inside))
    };
    has_tag('<', '>', |c| !c.is_whitespace())
        || has_tag('[', ']', |c| c.is_ascii_uppercase() || "/_".contains(c))
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_tokens_are_told_from_ordinary_brackets() {
        assert!(
            ["a<|im_end|>b", "</s>", "<<start_of_turn>", "x [/INST]"]
                .into_iter()
                .all(super::has_control_token)
        );
        assert!(
            !["1 < 2 and 3 > 2", "I <3 it", "[laughs]", "<>"]
                .into_iter()
                .any(super::has_control_token)
        );
    }
}
