//! Reads JSON and JSON Lines as records.

use serde_json::{Map, Value};

use super::cell::RawCell;
use crate::context::ReadResult;

pub(crate) type JsonObject = Map<String, Value>;
/// A record pairs each cell with its header.
pub(crate) type NamedCells = Vec<(String, RawCell)>;

pub(crate) fn is_json(text: &str) -> bool {
    let text = text[leading_comments_len(text)..].trim_start();
    let list = text.strip_prefix('[').map(str::trim_start);
    text.starts_with('{') || list.is_some_and(|rest| rest.starts_with(['{', '[', ']', '"']))
}

/// Returns the length in bytes of the comments and blank lines at the start of a text.
fn leading_comments_len(text: &str) -> usize {
    let is_comment =
        |line: &&str| line.trim().is_empty() || line.starts_with('#') || line.starts_with("//");
    text.split_inclusive('\n').take_while(is_comment).map(str::len).sum()
}

/// Visits each person's object. The objects may follow one another, be in a list, or be wrapped in
/// one outer object.
pub(crate) fn for_each_object(
    text: &str,
    visit: &mut dyn FnMut(JsonObject) -> ReadResult<()>,
) -> ReadResult<()> {
    // Blank lines replace the comments, so that an error reports the right line of the file.
    let (above, rest) = text.split_at(leading_comments_len(text));
    let text = if above.is_empty() { rest } else { &("\n".repeat(above.lines().count()) + rest) };
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>().peekable();
    let mut is_first = true;
    while let Some(value) = values.next() {
        let value = value.map_err(|error| format!("it is not valid JSON: {error}"))?;
        let is_only = std::mem::take(&mut is_first) && values.peek().is_none();
        let items = match value {
            Value::Array(items) => items,
            Value::Object(object) if is_only => extract_people(object)?,
            value => vec![value],
        };
        for item in items {
            match item {
                Value::Object(object) => visit(object)?,
                _ => {
                    return Err("each person must be an object, as in [{\"name\": \"Ada\"}]".into());
                }
            }
        }
    }
    Ok(())
}

/// Extracts the people from a file that holds a single object.
fn extract_people(mut object: JsonObject) -> ReadResult<Vec<Value>> {
    let holds_people = |value: &Value| value.get(0).is_some_and(Value::is_object);
    let lists: Vec<_> = object
        .iter()
        .filter(|(_, value)| holds_people(value))
        .map(|(key, _)| key.clone())
        .collect();
    let is_wrapper = |key: &str| {
        ["people", "agents", "personas", "users", "profiles", "data", "records", "rows"]
            .contains(&key)
    };
    if let [key] = &lists[..]
        && (is_wrapper(key) || !object.contains_key("name"))
    {
        return Ok(object
            .remove(key)
            .and_then(|list| serde_json::from_value(list).ok())
            .unwrap_or_default());
    }
    let is_by_row = |value: &Value| value.as_object().is_some_and(|rows| rows.contains_key("0"));
    // An object of objects may be keyed by person or by column. Nobody's name is a common header,
    // so such a key means columns.
    let is_header =
        |key: &String| ["age", "name", "id", "gender", "sex"].contains(&&*key.to_lowercase());
    let has_column_keys = object.values().all(Value::is_object) && object.keys().any(is_header);
    if object.values().all(|value| value.is_array() || is_by_row(value))
        || has_column_keys
        || object.contains_key("columns")
    {
        return Err("it holds columns, and not a list of people; in pandas, save it with \
                    to_json(orient=\"records\")"
            .into());
    } else if object.len() == 1 && object.contains_key("persona")
        || !object.values().all(Value::is_object)
    {
        return Ok(vec![Value::Object(object)]);
    }
    let with_key = |(key, mut person): (String, Value)| {
        let field = if person.get("name").is_some() { "id" } else { "name" };
        person.as_object_mut().map(|person| person.entry(field).or_insert(key.into()));
        person
    };
    Ok(object.into_iter().map(with_key).collect())
}

/// Flattens an object into a record. A nested key is appended to its parent's key, and a list
/// becomes one text.
pub(crate) fn flattened(object: JsonObject) -> NamedCells {
    let mut record = NamedCells::new();
    for (key, value) in object {
        match value {
            Value::Object(inner) => {
                record.extend(
                    flattened(inner)
                        .into_iter()
                        .map(|(inner_key, cell)| (format!("{key} {inner_key}"), cell)),
                );
            }
            value => record.push((key, cell(&value))),
        }
    }
    record
}

pub(crate) fn cell(value: &Value) -> RawCell {
    match value {
        Value::Bool(truth) => RawCell::Truth(*truth),
        Value::Number(number)
            if number.is_f64() || number.as_f64().is_some_and(|number| number.abs() < 1e15) =>
        {
            number.as_f64().map_or(RawCell::Empty, RawCell::number)
        }
        value => RawCell::text(&joined_text(value)),
    }
}

/// Joins everything in a value into one text.
pub(crate) fn joined_text(value: &Value) -> String {
    let parts: Vec<String> = match value {
        Value::Null => return String::new(),
        Value::String(text) => return text.trim().into(),
        Value::Array(items) => items.iter().map(joined_text).collect(),
        Value::Object(object) => object.values().map(joined_text).collect(),
        other => return other.to_string(),
    };
    let separator = if parts.iter().all(|part| part.ends_with('.')) { " " } else { ", " };
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}
