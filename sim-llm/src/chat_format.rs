//! Puts prompts into a model's chat format.
//!
//! The chat template is rendered once, with placeholders. Prompts are then assembled around the
//! template's own text, so users' words never pass through Jinja or the control-token parser.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value, context};

use crate::Prompt;

const SYSTEM_PLACEHOLDER: &str = "\u{f8f0}system\u{f8f0}";
const USER_PLACEHOLDER: &str = "\u{f8f0}user\u{f8f0}";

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

    pub(crate) fn from_template(template: &str, bos: &str, eos: &str) -> Result<Self, String> {
        Self::from_renderer(|turns| {
            render(template, turns, bos, eos).map_err(|error| error.to_string())
        })
    }

    /// Learns the format from `render`, which applies the template to turns that each have a role
    /// and a text.
    pub(crate) fn from_renderer(
        mut render: impl FnMut(&[(&str, &str)]) -> Result<String, String>,
    ) -> Result<Self, String> {
        let user_only = render(&[("user", USER_PLACEHOLDER)])?;
        let (before, after) =
            user_only.split_once(USER_PLACEHOLDER).ok_or("it leaves out the user's message")?;
        let with_system = render(&[("system", SYSTEM_PLACEHOLDER), ("user", USER_PLACEHOLDER)])
            .ok()
            .and_then(|text| {
                let (first, rest) = text.split_once(SYSTEM_PLACEHOLDER)?;
                let (second, third) = rest.split_once(USER_PLACEHOLDER)?;
                Some([first, second, third].map(String::from))
            });
        Ok(Self {
            // If the template refuses or drops the system turn, that text joins the user's.
            with_system: with_system.unwrap_or([before, "\n\n", after].map(String::from)),
            without_system: [before, after].map(String::from),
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

/// Renders a template as transformers does, but with a fixed date, so that a run can be repeated on
/// another day.
fn render(
    template: &str,
    turns: &[(&str, &str)],
    bos_token: &str,
    eos_token: &str,
) -> Result<String, minijinja::Error> {
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_fuel(Some(1_000_000));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function("raise_exception", |message: String| -> Result<Value, _> {
        Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    jinja.add_function("strftime_now", |format: String| {
        let date = [("%d", "01"), ("%m", "01"), ("%b", "Jan"), ("%B", "January"), ("%Y", "2025")];
        date.iter().fold(format, |text, (field, value)| text.replace(field, value))
    });
    // transformers' `generation` block only marks the reply for training.
    let mut template = template.to_owned();
    for open in ["{% ", "{%- "] {
        template = template
            .replace(&format!("{open}generation "), &format!("{open}if true "))
            .replace(&format!("{open}endgeneration "), &format!("{open}endif "));
    }
    let messages: Vec<Value> =
        turns.iter().map(|&(role, content)| context! { role, content }).collect();
    let add_generation_prompt = true;
    let enable_thinking = false;
    let values =
        context! { messages, bos_token, eos_token, add_generation_prompt, enable_thinking };
    jinja.render_str(&template, values)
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
        ChatFormat::from_template(template, "<s>", "</s>").unwrap().render(&prompt)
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
            assert!(ChatFormat::from_template(template, "", "").is_err(), "{template}");
        }
    }
}
