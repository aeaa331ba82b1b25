//! Puts fits into the text of a world or a questionnaire.

use sim_core::FitPrior;
use sim_worlds::{LoadError, WorldText};
use toml_edit::{Key, Value};

use super::report::{WrittenFit, WrittenTerm};

/// Sets a question's fit, which was made with this `model`. An earlier fit's `when` stays, unless it
/// `was_off`.
pub(super) fn set_fit(
    source: &mut WorldText,
    question: &str,
    fit: &WrittenFit,
    model: &FitPrior,
    was_off: bool,
) -> Result<(), LoadError> {
    for key in ["model", "form", "scale", "terms"].into_iter().chain(was_off.then_some("when")) {
        source.unset(&format!("fits.{question}.{key}"))?;
    }
    let key = |key: &str| format!("fits.'{question}'.{key}");
    if let Some(name) = &model.model {
        source.set_text(&key("model"), name)?;
        if model.is_chat {
            source.set_text(&key("form"), "chat")?;
        }
        source.set(&key("scale"), &format!("{:?}", fit.scale))?;
    }
    let lines: String = fit.terms.iter().map(line).collect();
    source.set(&key("terms"), &format!("[\n{lines}]"))?;
    match &fit.leaning {
        Some(name) => source
            .set(&format!("population.attributes.'{name}'"), "{ mean = 0, sd = 1, trait = false }"),
        None => Ok(()),
    }
}

/// Writes a term as one line of a TOML list.
fn line(WrittenTerm { value, logits, with_model }: &WrittenTerm) -> String {
    let tables = [("logits", Some(logits)), ("with_model", with_model.as_ref())];
    let tables = tables.into_iter().filter_map(|(key, coefficients)| {
        let pairs =
            coefficients?.iter().map(|(option, value)| format!("{} = {value:?}", Key::new(option)));
        Some(format!(", {key} = {{ {} }}", pairs.collect::<Vec<_>>().join(", ")))
    });
    format!("  {{ value = {}{} }},\n", Value::from(value), tables.collect::<String>())
}
