//! Puts prompts into a model's chat format.
//!
//! The chat template is rendered once, with placeholders. Prompts are then assembled around the
//! template's own text, so users' words never pass through Jinja or the control-token parser.

pub(crate) mod date;
pub(crate) mod jinja;

use crate::{Prompt, thinking};

const SYSTEM_PLACEHOLDER: &str = "\u{f8f0}system\u{f8f0}";
const USER_PLACEHOLDER: &str = "\u{f8f0}user\u{f8f0}";
const ANSWER_PLACEHOLDER: &str = "\u{f8f0}answer\u{f8f0}";

/// A part of a rendered prompt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PromptSegment<'a> {
    /// The template's text, which may hold control tokens.
    Markup(&'a str),
    /// The caller's text, in which nothing is a control token.
    Text(&'a str),
}

/// The markup that a chat template puts around a prompt's texts.
#[derive(Debug)]
pub(crate) struct ChatFormat {
    /// The markup before the system text, between that and the user's text, and after both.
    with_system: [String; 3],
    /// The markup before and after the user's text, when there is no system text.
    without_system: [String; 2],
}

impl ChatFormat {
    /// Returns the format for a base model, which has no template.
    pub(crate) fn plain() -> Self {
        Self {
            with_system: ["", "\n\n", "\n\n"].map(String::from),
            without_system: ["", "\n\n"].map(String::from),
        }
    }

    /// Learns the format from a template. Each special token has its variable's name and its text.
    pub(crate) fn from_template(
        template: &str,
        special_tokens: &[(&str, String)],
    ) -> Result<Self, String> {
        Self::from_renderer(|turns| {
            jinja::render(template, turns, special_tokens).map_err(|error| error.to_string())
        })
    }

    /// Learns the format from `render`, which applies the template to turns that each have a role
    /// and a text. The format ends where the model's answer begins, after any thought.
    pub(crate) fn from_renderer(
        mut render: impl FnMut(&[(&str, &str)]) -> Result<String, String>,
    ) -> Result<Self, String> {
        let user_only = render(&[("user", USER_PLACEHOLDER)])?;
        let (before, after) =
            user_only.split_once(USER_PLACEHOLDER).ok_or("it leaves out the user's message")?;
        let earlier_answer =
            [("user", USER_PLACEHOLDER), ("assistant", ANSWER_PLACEHOLDER), ("user", "?")];
        let before_answer = render(&earlier_answer).ok().and_then(|text| {
            Some(text.split_once(USER_PLACEHOLDER)?.1.split_once(ANSWER_PLACEHOLDER)?.0.to_owned())
        });
        let up_to_answer = |markup| up_to_answer(markup, before_answer.as_deref());
        let with_system = render(&[("system", SYSTEM_PLACEHOLDER), ("user", USER_PLACEHOLDER)])
            .ok()
            .and_then(|text| {
                let (first, rest) = text.split_once(SYSTEM_PLACEHOLDER)?;
                let (second, third) = rest.split_once(USER_PLACEHOLDER)?;
                Some([first, second, third].map(String::from))
            });
        // If the template refuses or drops the system turn, that text joins the user's.
        let [first, second, third] =
            with_system.unwrap_or([before, "\n\n", after].map(String::from));
        Ok(Self {
            with_system: [first, second, up_to_answer(&third)?],
            without_system: [before.into(), up_to_answer(after)?],
        })
    }

    pub(crate) fn segments<'a>(&'a self, prompt: &'a Prompt) -> Vec<PromptSegment<'a>> {
        use PromptSegment::{Markup, Text};
        let user = Text(&prompt.user);
        let begun = Text(&prompt.begun);
        if prompt.system.is_empty() {
            let [before, after] = &self.without_system;
            vec![Markup(before), user, Markup(after), begun]
        } else {
            let [before, between, after] = &self.with_system;
            vec![Markup(before), Text(&prompt.system), Markup(between), user, Markup(after), begun]
        }
    }

    pub(crate) fn markup(&self) -> impl Iterator<Item = &str> {
        self.with_system.iter().chain(&self.without_system).map(String::as_str)
    }

    pub(crate) fn render(&self, prompt: &Prompt) -> String {
        let segments = self.segments(prompt).into_iter();
        segments.map(|(PromptSegment::Markup(text) | PromptSegment::Text(text))| text).collect()
    }
}

/// Extends the `markup` that opens the model's turn up to where its answer begins.
///
/// `before_answer` is the markup before an earlier answer in a chat. If that goes further, the rest
/// closes a thought or opens the answer's channel.
fn up_to_answer(markup: &str, before_answer: Option<&str>) -> Result<String, String> {
    let goes_further =
        |longer: &&str| longer.strip_prefix(markup).is_some_and(|rest| !rest.trim().is_empty());
    let markup = before_answer.filter(goes_further).unwrap_or(markup);
    Ok(format!("{markup}{}", thinking::closing(markup)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TURNS: &str = "{{ bos_token }}{% for m in messages %}<{{ m.role.upper() }}>\
        {{ m['content'] | trim }}{{ eos_token }}{% endfor %}\
        {% if add_generation_prompt %}{% generation %}<AI>{% endgeneration %}{% endif %}";

    fn rendered(template: &str, system: &str) -> String {
        let prompt = Prompt {
            system: system.into(),
            user: "{{ 1 }}".into(),
            begun: "I".into(),
            ..Prompt::default()
        };
        let tokens = [("bos_token", "<s>".into()), ("eos_token", "</s>".into())];
        ChatFormat::from_template(template, &tokens).unwrap().render(&prompt)
    }

    #[test]
    fn text_goes_into_the_models_own_template_unparsed() {
        assert_eq!(rendered(TURNS, "S"), "<s><SYSTEM>S</s><USER>{{ 1 }}</s><AI>I");
        assert_eq!(rendered(TURNS, ""), "<s><USER>{{ 1 }}</s><AI>I");
    }

    #[test]
    fn a_refused_system_turn_joins_the_users() {
        let refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}";
        assert_eq!(rendered(&format!("{refusal}{TURNS}"), "S"), "<s><USER>S\n\n{{ 1 }}</s><AI>I");
    }

    #[test]
    fn a_broken_or_endless_template_is_an_error() {
        let endless =
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
        for template in ["{% if", "no messages", endless] {
            assert!(ChatFormat::from_template(template, &[]).is_err(), "{template}");
        }
    }
}
