//! Checks a file against its JSON Schema. The check repairs what it reports, so that the mistakes
//! in the rest of the file are found in the same pass.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sim_import::wording::{closest, with_article};
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use super::collector::{Diagnostics, LoadError};
use crate::config::{BELONGS, HARMLESS_IF_EMPTY, Span, misplaced_key};
use crate::layers::world_text::WorldText;

/// Checks a file against `schema`, and deserializes it. Returns `None` if the mistakes in its keys
/// could not be repaired.
pub(crate) fn parse_checked<T: DeserializeOwned>(
    source: &WorldText,
    schema: &Value,
    diagnostics: &mut Diagnostics<'_>,
) -> Result<Option<T>, LoadError> {
    source.check_syntax()?;
    let mut refuse = |error: toml::de::Error| {
        diagnostics.error(error.span().unwrap_or_default(), error.message())
    };
    let Ok(mut table) = DeTable::parse(&source.text).map_err(&mut refuse) else {
        return Ok(None);
    };
    let top = KeyLocation {
        noun: source.noun,
        root_schema: schema,
        path: String::new(),
        span: 0..0,
        similar: None,
    };
    check_table(table.get_mut(), schema, &top, diagnostics);
    match T::deserialize(toml::de::Deserializer::from(table)) {
        Ok(parsed) => Ok(Some(parsed)),
        Err(_) if diagnostics.has_errors() => Ok(None),
        Err(error) => Err(Diagnostics::new(source).single(error.span(), error.message())),
    }
}

/// The location of a value in the file, for messages.
struct KeyLocation<'a> {
    /// The noun for the kind of file, such as "world".
    noun: &'a str,
    /// The schema of the whole file.
    root_schema: &'a Value,
    /// The value's dotted key.
    path: String,
    /// The span of the last part of that key.
    span: Span,
    /// A sibling key that this key may be a misspelling of.
    similar: Option<String>,
}

impl KeyLocation<'_> {
    /// Returns the location of a key within this table.
    fn child(&self, key: &Spanned<impl AsRef<str>>) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        let name = key.get_ref().as_ref();
        Self { path: format!("{}{dot}{name}", self.path), span: key.span(), similar: None, ..*self }
    }

    fn name(&self) -> String {
        if self.path.is_empty() { with_article(self.noun) } else { format!("`{}`", self.path) }
    }
}

/// Returns the strings of a schema keyword, which may hold one string or a list, apart from "null".
fn texts(list: &Value) -> impl Iterator<Item = &str> + Clone {
    let items = list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice);
    items.iter().filter_map(Value::as_str).filter(|&text| text != "null")
}

/// Checks a value and anything within it. Returns whether the value can be kept.
fn check_value(
    value: &mut Spanned<DeValue<'_>>,
    schema: &Value,
    location: &KeyLocation<'_>,
    diagnostics: &mut Diagnostics<'_>,
) -> bool {
    let span = value.span();
    if schema["any"] == true {
        return true;
    } else if let Some(problem) = mismatch(value.get_ref(), schema) {
        let span = if value.get_ref().is_table() { location.span.clone() } else { span };
        diagnostics.error_with_placeholder(span, format!("{} {problem}", location.name()));
        return false;
    }
    match value.get_mut() {
        DeValue::Table(table) => check_table(table, schema, location, diagnostics),
        DeValue::Array(items) => {
            for item in items.iter_mut() {
                let location = KeyLocation {
                    path: format!("{}[]", location.path),
                    span: item.span(),
                    similar: None,
                    ..*location
                };
                if !check_value(item, &schema["items"], &location, diagnostics) {
                    *item = placeholder(&schema["items"], &item.span());
                }
            }
        }
        _ => {}
    }
    true
}

/// Checks a table's keys. It corrects misspelt keys, drops unknown ones, and adds placeholders for
/// missing ones.
fn check_table(
    table: &mut DeTable<'_>,
    schema: &Value,
    location: &KeyLocation<'_>,
    diagnostics: &mut Diagnostics<'_>,
) {
    let Some(keys) = schema["properties"].as_object() else {
        return check_entries(table, &schema["additionalProperties"], location, diagnostics);
    };
    let absent: Vec<&str> =
        keys.keys().map(String::as_str).filter(|&key| !table.contains_key(key)).collect();
    let is_required = |key: &str| texts(&schema["required"]).any(|required| required == key);
    for (mut key, mut value) in std::mem::take(table) {
        if !keys.contains_key(&**key.get_ref()) {
            if let Some(belongs) = schema[BELONGS][&**key.get_ref()].as_str() {
                let is_empty = value.get_ref().as_array().is_some_and(|items| items.is_empty());
                if !(is_empty && HARMLESS_IF_EMPTY.contains(&&**key.get_ref())) {
                    diagnostics.error_with_placeholder(key.span(), misplaced_key(belongs));
                }
                continue;
            }
            let meant = closest(key.get_ref(), keys.keys().map(String::as_str));
            diagnostics.error_with_placeholder(
                key.span(),
                unknown_key(key.get_ref(), meant, keys, location),
            );
            let Some(meant) = meant.filter(|meant| absent.contains(meant)) else { continue };
            *key.get_mut() = meant.to_owned().into();
        }
        let key_schema = &keys[&**key.get_ref()];
        if check_value(&mut value, key_schema, &location.child(&key), diagnostics) {
            table.insert(key, value);
        } else if is_required(key.get_ref()) {
            table.insert(key, placeholder(key_schema, &value.span()));
        }
    }
    let missing: Vec<_> =
        absent.into_iter().filter(|&key| is_required(key) && !table.contains_key(key)).collect();
    if !missing.is_empty() {
        let hint =
            location.similar.as_ref().map(|similar| format!(", or did you mean `{similar}`?"));
        let name = location.name();
        let list = missing.join("` and `");
        diagnostics.error_with_placeholder(
            location.span.clone(),
            format!("{name} needs `{list}`{}", hint.unwrap_or_default()),
        );
    }
    for key in missing {
        let span = &location.span;
        table.insert(
            Spanned::new(span.clone(), key.to_owned().into()),
            placeholder(&keys[key], span),
        );
    }
}

/// Checks a table whose keys are the author's own names.
fn check_entries(
    table: &mut DeTable<'_>,
    schema: &Value,
    location: &KeyLocation<'_>,
    diagnostics: &mut Diagnostics<'_>,
) {
    let lacks_keys = |value: &Spanned<DeValue<'_>>| {
        texts(&schema["required"]).any(|key| value.get_ref().get(key).is_none())
    };
    let complete = table.iter().filter(|(_, value)| !lacks_keys(value));
    let complete: Vec<String> =
        complete.map(|(key, _)| key.get_ref().to_string()).take(1000).collect();
    for (key, value) in table.iter_mut() {
        let mut location = location.child(key);
        if lacks_keys(value) && !diagnostics.is_full() {
            location.similar =
                closest(key.get_ref(), complete.iter().map(String::as_str)).map(Into::into);
        }
        if !check_value(value, schema, &location, diagnostics) {
            *value = placeholder(schema, &value.span());
        }
    }
}

fn unknown_key(
    key: &str,
    meant: Option<&str>,
    keys: &Map<String, Value>,
    location: &KeyLocation<'_>,
) -> String {
    let hint = match meant {
        _ if location.root_schema["properties"]
            .get(key)
            .is_some_and(|key_schema| !allows_type(key_schema, "object")) =>
        {
            "it belongs at the top of the file, above the first [table]".into()
        }
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("its keys are {}", keys.keys().cloned().collect::<Vec<_>>().join(", ")),
    };
    format!("{} has no key `{key}`; {hint}", location.name())
}

/// Returns whether a schema allows a JSON type.
fn allows_type(schema: &Value, kind: &str) -> bool {
    texts(&schema["type"]).any(|allowed| allowed == kind)
}

/// Describes what is wrong with a value, if anything, in words that follow its name.
fn mismatch(value: &DeValue<'_>, schema: &Value) -> Option<String> {
    let (found, fits) = match value {
        DeValue::String(_) => ("text", allows_type(schema, "string")),
        DeValue::Integer(_) => {
            ("a number", allows_type(schema, "integer") || allows_type(schema, "number"))
        }
        DeValue::Float(_) => ("a decimal number", allows_type(schema, "number")),
        DeValue::Boolean(_) => ("true or false", allows_type(schema, "boolean")),
        DeValue::Datetime(_) => ("a date", false),
        DeValue::Array(_) => ("a list", allows_type(schema, "array")),
        DeValue::Table(_) => ("a table", allows_type(schema, "object")),
    };
    if !fits {
        let (wanted, hint) = wanted(value, schema);
        return Some(format!("must be {wanted}, not {found}{hint}"));
    }
    let choices = texts(&schema["enum"]);
    match value {
        DeValue::String(text)
            if schema["enum"].is_array() && !choices.clone().any(|choice| choice == text) =>
        {
            let hint = closest(text, choices.clone())
                .map(|choice| format!("; did you mean \"{choice}\"?"));
            let list = choices.collect::<Vec<_>>().join("\", \"");
            Some(format!("must be one of \"{list}\"{}", hint.unwrap_or_default()))
        }
        DeValue::Integer(number) => {
            let high = if schema["format"] == "uint32" { u32::MAX.into() } else { i64::MAX };
            let low = schema["minimum"].as_i64().unwrap_or(i64::MIN);
            match i64::from_str_radix(number.as_str(), number.radix()) {
                Ok(number) if number < low => Some(format!("cannot be less than {low}")),
                Ok(number) if number <= schema["maximum"].as_i64().unwrap_or(high) => None,
                _ => Some("is too large".into()),
            }
        }
        DeValue::Float(number) if !number.as_str().parse().is_ok_and(f64::is_finite) => {
            Some("must be finite".into())
        }
        DeValue::Array(items) => {
            let length = schema["maxItems"].as_u64().filter(|&length| length != items.len() as u64);
            length.map(|length| format!("must have {length} items"))
        }
        _ => None,
    }
}

/// Returns the type that the schema asks for, and a hint on how to change the value to it.
fn wanted(value: &DeValue<'_>, schema: &Value) -> (&'static str, String) {
    let wanted = match texts(&schema["type"]).collect::<Vec<_>>()[..] {
        ["string"] => "text",
        ["integer"] => "a whole number",
        ["number"] => "a number",
        ["boolean"] => "true or false",
        ["array"] => "a list",
        ["object"] => "a table",
        ["integer", "object"] => "a whole number or a table",
        _ => "a number, or text in quotes",
    };
    let is_bare = |text: &str| {
        DeValue::parse(text).is_ok_and(|bare| mismatch(bare.get_ref(), schema).is_none())
    };
    let hint = match value {
        DeValue::String(text) if text.len() < 40 && is_bare(text) => "; remove the quotes".into(),
        _ if allows_type(schema, "array") && mismatch(value, &schema["items"]).is_none() => {
            "; put it in [ ]".into()
        }
        DeValue::String(_) if allows_type(schema, "number") => {
            "; it cannot be an expression".into()
        }
        DeValue::Table(_) | DeValue::Array(_) if !allows_type(schema, "object") => String::new(),
        _ if allows_type(schema, "string") => "; put it in quotes".into(),
        _ if allows_type(schema, "object") => {
            match texts(&schema["required"]).collect::<Vec<_>>()[..] {
                [] if schema["properties"].is_null() => {
                    "; give each entry a name, as NAME = ...".into()
                }
                [] => String::new(),
                ref keys => format!("; write {{ {} = ... }}", keys.join(" = ..., ")),
            }
        }
        _ => String::new(),
    };
    (wanted, hint)
}

/// Returns a placeholder value that fits the schema. Nothing more is reported at its `span`.
fn placeholder<'a>(schema: &Value, span: &Span) -> Spanned<DeValue<'a>> {
    let value = match texts(&schema["type"]).next() {
        Some("object") => {
            let entry = |key: &str| {
                let value = placeholder(&schema["properties"][key], span);
                (Spanned::new(span.clone(), key.to_owned().into()), value)
            };
            DeValue::Table(texts(&schema["required"]).map(entry).collect())
        }
        Some("array") => DeValue::Array(DeArray::new()),
        Some("string") => DeValue::String("?".into()),
        Some("boolean") => DeValue::Boolean(true),
        _ => DeValue::parse("1").map_or(DeValue::Boolean(true), Spanned::into_inner),
    };
    Spanned::new(span.clone(), value)
}
