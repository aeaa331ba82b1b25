//! Declares `[params]`, and checks their values against `[limits]`.

use sim_import::wording::unknown;

use super::compiler::Compiler;
use crate::config::{Code, LimitConfig, Text, WorldConfig, is_top_level};

pub(crate) fn declare(compiler: &mut Compiler<'_>, config: &WorldConfig) {
    for (name, value) in compiler.entries(&config.params) {
        compiler.require_free_name(name);
        let message =
            format!("`--set {name}=...` already sets the world's own key; choose another name");
        compiler.diagnostics.require(!is_top_level(name.get_ref()), name.span(), message);
        let limit = config.limits.iter().find(|(key, _)| key.get_ref() == name.get_ref());
        let allowed = limit.iter().flat_map(|(_, limit)| limit.values.iter().flatten());
        let allowed = allowed.map(|value| value.get_ref().text.clone()).collect();
        compiler.names.add_param(name.get_ref(), value.get_ref().clone(), allowed);
    }
    for (name, limit) in compiler.entries(&config.limits) {
        match config.params.iter().find(|(key, _)| key.get_ref() == name.get_ref()) {
            Some((_, value)) => check_limit(compiler, name, value, limit),
            None => {
                let known = config.params.keys().map(|key| key.get_ref().as_str());
                compiler
                    .diagnostics
                    .error(name.span(), unknown("parameter", name.get_ref(), known));
            }
        }
    }
}

/// Checks a parameter's value against its limit.
fn check_limit(
    compiler: &mut Compiler<'_>,
    name: &Text,
    value: &Code,
    LimitConfig { values, min, max }: &LimitConfig,
) {
    if values.is_some() == (min.is_some() || max.is_some()) {
        let message = "a limit has either `values`, or `min` and `max`";
        return compiler.diagnostics.error(name.span(), message);
    }
    let given = value.get_ref();
    if let Some(values) = values {
        let known = values.iter().map(|value| value.get_ref());
        let is_same = |value: &Code| match (value.get_ref().number(), given.number()) {
            (Some(a), Some(b)) => a == b,
            _ => value.get_ref().text == given.text,
        };
        if !values.iter().any(is_same) {
            let what = format!("`{name}` of");
            let known = known.map(|value| value.text.as_str());
            compiler.diagnostics.error(value.span(), unknown(&what, &given.text, known));
        }
        return;
    }
    let low = compiler.bounded_or(min, f64::MIN, f64::MIN..=f64::MAX);
    let high = compiler.bounded_or(max, f64::MAX, low..=f64::MAX);
    let range = match (min, max) {
        (_, None) => format!("of at least {low}"),
        (None, _) => format!("of at most {high}"),
        _ => format!("from {low} to {high}"),
    };
    let fits = given.number().is_some_and(|number| (low..=high).contains(&number));
    compiler.diagnostics.require(fits, value.span(), format!("`{name}` must be a number {range}"));
}
