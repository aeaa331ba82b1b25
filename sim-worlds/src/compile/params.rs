//! `[params]`, and the `[limits]` on their values.

use sim_import::wording::unknown;

use super::compiler::Compiler;
use crate::config::{Code, LimitConfig, Text, WorldConfig, is_top_level};

pub(crate) fn declare(c: &mut Compiler<'_>, file: &WorldConfig) {
    for (name, value) in c.entries(&file.params) {
        c.claim(name);
        let message =
            format!("`--set {name}=...` already sets the world's own key; choose another name");
        c.diagnostics.require(!is_top_level(name.get_ref()), name.span(), message);
        let limit = file.limits.iter().find(|it| it.0.get_ref() == name.get_ref());
        let allowed = limit.iter().flat_map(|it| it.1.values.iter().flatten());
        let allowed = allowed.map(|it| it.get_ref().text.clone()).collect();
        c.names.add_param(name.get_ref(), value.get_ref().clone(), allowed);
    }
    for (name, limit) in c.entries(&file.limits) {
        match file.params.iter().find(|it| it.0.get_ref() == name.get_ref()) {
            Some((_, value)) => check(c, name, value, limit),
            None => {
                let known = file.params.keys().map(|it| it.get_ref().as_str());
                c.diagnostics.error(name.span(), unknown("parameter", name.get_ref(), known));
            }
        }
    }
}

fn check(
    c: &mut Compiler<'_>,
    name: &Text,
    value: &Code,
    LimitConfig { values, min, max }: &LimitConfig,
) {
    if values.is_some() == (min.is_some() || max.is_some()) {
        let message = "a limit has either `values`, or `min` and `max`";
        return c.diagnostics.error(name.span(), message);
    }
    let given = value.get_ref();
    if let Some(values) = values {
        let known = values.iter().map(|it| it.get_ref());
        let is_same = |it: &Code| match (it.get_ref().number(), given.number()) {
            (Some(a), Some(b)) => a == b,
            _ => it.get_ref().text == given.text,
        };
        if !values.iter().any(is_same) {
            let (what, known) = (format!("`{name}` of"), known.map(|it| it.text.as_str()));
            c.diagnostics.error(value.span(), unknown(&what, &given.text, known));
        }
        return;
    }
    let least = c.bounded_or(min, f64::MIN, f64::MIN..=f64::MAX);
    let most = c.bounded_or(max, f64::MAX, least..=f64::MAX);
    let range = match (min, max) {
        (_, None) => format!("of at least {least}"),
        (None, _) => format!("of at most {most}"),
        _ => format!("from {least} to {most}"),
    };
    let fits = given.number().is_some_and(|it| (least..=most).contains(&it));
    c.diagnostics.require(fits, value.span(), format!("`{name}` must be a number {range}"));
}
