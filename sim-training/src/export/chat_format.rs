//! Prompts as one string each, in a model's chat format.

use std::collections::BTreeMap;

use sim_llm::{LanguageModel, Prompt};
use sim_runner::Error;
use sim_worlds::MindSettings;

use super::Load;

pub(super) struct Prompts<'a> {
    /// The model that the user named.
    named: Option<&'a str>,
    load: Load<'a>,
    loaded: BTreeMap<String, Box<dyn LanguageModel>>,
}

impl<'a> Prompts<'a> {
    pub(super) fn new(named: Option<&'a str>, load: Load<'a>) -> Self {
        Self { named, load, loaded: BTreeMap::new() }
    }

    /// Whether a call's recorded prompt can be used as it is.
    pub(super) fn keeps_recorded(&self) -> bool {
        self.named.is_none()
    }

    /// `mind` is the one that was asked.
    pub(super) fn render(&mut self, prompt: &Prompt, mind: &MindSettings) -> Result<String, Error> {
        let reference = self.named.unwrap_or(&mind.model);
        if !self.loaded.contains_key(reference) {
            self.named.map_or_else(|| sim_runner::check_trust(mind), |_| Ok(()))?;
            let model = (self.load)(reference).map_err(|error| match error {
                error if self.named.is_none() && error.is_bad_input() => Error::Usage(format!(
                    "{error}; its chat format is needed, so name it with --model"
                )),
                other if self.named.is_none() => {
                    tracing::warn!("the export needs a model's chat format; --model names another");
                    other
                }
                other => other,
            })?;
            self.loaded.insert(reference.into(), model);
        }
        Ok(self.loaded[reference].render(prompt))
    }
}

/// Whether it has anything like `<|im_end|>`, `</s>` or `[INST]`. populace keeps those as text, but a
/// trainer that is given a whole prompt as a string cannot.
pub(super) fn has_markup(text: &str) -> bool {
    let has_tag = |open, close, is_inside: fn(char) -> bool| {
        let mut insides =
            text.split(open).skip(1).filter_map(|rest: &str| Some(rest.split_once(close)?.0));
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
                .all(super::has_markup)
        );
        assert!(
            !["1 < 2 and 3 > 2", "I <3 it", "[laughs]", "<>"].into_iter().any(super::has_markup)
        );
    }
}
