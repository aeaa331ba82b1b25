//! Renders a Jinja chat template as transformers does.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::merge_maps;
use minijinja::{Environment, Error, ErrorKind, Value, context};

use super::date;

/// The variables by which templates turn thinking off. A server is sent them too.
pub(crate) const THINKING_SWITCHES: [&str; 2] = ["enable_thinking", "thinking"];

/// Renders `turns`, each a role and a text, and then opens the model's turn. `special_tokens` has
/// the text of each under its variable's name, such as `bos_token`.
pub(super) fn render(
    template: &str,
    turns: &[(&str, &str)],
    special_tokens: &[(&str, String)],
) -> Result<String, Error> {
    let invalid = |message: String| Error::new(ErrorKind::InvalidOperation, message);
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_fuel(Some(1_000_000));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    // Python's `None` is not iterable, and templates rely on that to tell that there are no tools.
    jinja.add_test("iterable", |value: Value| !value.is_none() && value.try_iter().is_ok());
    jinja.add_function("raise_exception", move |message| Err::<Value, _>(invalid(message)));
    jinja.add_function("strftime_now", move |format: String| {
        date::formatted(&format).ok_or_else(|| invalid(format!("`{format}` is no date format")))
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
    let standard = context! {
        messages,
        tools => (),
        documents => (),
        add_generation_prompt => true,
        date_string => date::DATE_STRING,
    };
    let switches = Value::from_pairs(THINKING_SWITCHES.map(|name| (name, false)));
    let tokens = Value::from_pairs(special_tokens.iter().cloned());
    jinja.render_str(&template, merge_maps([standard, switches, tokens]))
}
