//! Decides which fields a request has: the usual ones, less what the server rejects, with the
//! user's own.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::Error;
use crate::chat_format::date::DATE_STRING;
use crate::chat_format::jinja::THINKING_SWITCHES;

/// The one field that is never dropped.
const LIMIT: &str = "max_tokens";

/// What is done to a field that a server rejects.
#[derive(Clone)]
enum FieldChange {
    Renamed(&'static str),
    Replaced(Value),
    Dropped,
}

/// Lists the optional fields, each with what is tried before it is dropped. Where a server takes
/// either of two fields and not both, it gets the earlier.
fn optional_fields() -> [(&'static str, Vec<FieldChange>); 13] {
    use FieldChange::{Renamed, Replaced};
    [
        ("provider", vec![]),
        ("reasoning_effort", vec![Replaced("minimal".into()), Replaced("low".into())]),
        ("chat_template_kwargs", vec![]),
        ("response_format", vec![Replaced(json!({ "type": "json_object" }))]),
        ("temperature", vec![]),
        ("seed", vec![Renamed("random_seed")]),
        ("top_p", vec![]),
        ("top_k", vec![Replaced(0.into())]),
        ("min_p", vec![]),
        ("repetition_penalty", vec![]),
        ("repeat_penalty", vec![]),
        ("presence_penalty", vec![]),
        ("frequency_penalty", vec![]),
    ]
}

/// Builds the settings for sampling. None is left out, since servers fill gaps with their own
/// defaults or the model's.
pub(super) fn sampling(max_tokens: usize, temperature: f32, min_p: f32, seed: u32) -> Value {
    // A 32-bit number would be written with a long tail of digits.
    let rounded = |number: f32| (f64::from(number) * 1e4).round() / 1e4;
    json!({
        LIMIT: max_tokens, "temperature": rounded(temperature), "min_p": rounded(min_p),
        "seed": seed, "top_p": 1, "top_k": -1, "presence_penalty": 0, "frequency_penalty": 0,
        // llama-server and Ollama know this by the second name.
        "repetition_penalty": 1, "repeat_penalty": 1,
    })
}

/// Returns the variables that a server passes to its chat template.
pub(super) fn template_variables() -> Value {
    let mut variables = json!({ "date_string": DATE_STRING });
    THINKING_SWITCHES.into_iter().for_each(|name| variables[name] = false.into());
    variables
}

/// The changes that are made to each request for text.
#[derive(Default)]
pub(super) struct RequestFields {
    changes: BTreeMap<&'static str, FieldChange>,
    /// The user's fields, as a JSON merge patch.
    pub(super) own: Map<String, Value>,
}

impl RequestFields {
    pub(super) fn new(own: Map<String, Value>) -> Self {
        Self { own, ..Self::default() }
    }

    pub(super) fn apply(&self, mut body: Value) -> Value {
        for (&name, change) in &self.changes {
            let Some(value) = body.as_object_mut().and_then(|body| body.shift_remove(name)) else {
                continue;
            };
            match change {
                FieldChange::Renamed(new_name) => body[new_name] = value,
                FieldChange::Replaced(new_value) => body[name] = new_value.clone(),
                FieldChange::Dropped => {}
            }
        }
        merge(&mut body, &self.own);
        body
    }

    /// Finds the changes with which `send` accepts the `sample` request, and returns its reply.
    ///
    /// Servers word their errors in many ways, and some name no field. So if the whole sample is
    /// rejected, the fields are added to a bare request one at a time.
    pub(super) fn negotiate<T>(
        &mut self,
        sample: &Value,
        mut send: impl FnMut(Value) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut send = |fields: &Self| match send(fields.apply(sample.clone())) {
            Err(error) if !error.is_refusal() => Err(error),
            outcome => Ok(outcome),
        };
        if let Ok(reply) = send(self)? {
            return Ok(reply);
        }
        let is_usual = |name: &str| sample.get(name).is_some() && !self.own.contains_key(name);
        let fields: Vec<_> =
            optional_fields().into_iter().filter(|(name, _)| is_usual(name)).collect();
        self.changes = fields.iter().map(|&(name, _)| (name, FieldChange::Dropped)).collect();
        let mut reply = match send(self)? {
            Ok(reply) => reply,
            Err(first_error) => {
                self.changes.insert(LIMIT, FieldChange::Renamed("max_completion_tokens"));
                // The cause is not the limit if one of the two errors does not name it.
                let is_about_limit = first_error.to_string().contains(LIMIT);
                send(self)?.map_err(|error| if is_about_limit { error } else { first_error })?
            }
        };
        for (name, alternatives) in fields {
            self.changes.remove(name);
            for next in alternatives.into_iter().chain([FieldChange::Dropped]) {
                if let Ok(accepted) = send(self)? {
                    reply = accepted;
                    break;
                }
                self.changes.insert(name, next);
            }
        }
        Ok(reply)
    }

    /// Says what is done to each field that is not sent in the usual way. The value of a field that
    /// is unknown here is left out, since it may be a secret.
    pub(super) fn describe(&self) -> BTreeMap<String, String> {
        let changed = self.changes.iter().map(|(&name, change)| {
            let description = match change {
                FieldChange::Renamed(new_name) => format!("sent as {new_name}"),
                FieldChange::Replaced(value) => format!("changed to {value}"),
                FieldChange::Dropped => "dropped".into(),
            };
            (name.into(), description)
        });
        let own = self.own.iter().map(|(name, value)| {
            let is_known =
                name == LIMIT || optional_fields().iter().any(|(known, _)| known == name);
            let value = if is_known { format!(" to {value}") } else { String::new() };
            (name.clone(), format!("set{value} by the user"))
        });
        changed.chain(own).collect()
    }
}

/// Applies a JSON merge patch: objects are merged, and `null` removes a field.
pub(super) fn merge(target: &mut Value, patch: &Map<String, Value>) {
    for (name, value) in patch {
        match value {
            Value::Null => drop(target.as_object_mut().map(|fields| fields.shift_remove(name))),
            Value::Object(inner) if target[name].is_object() => merge(&mut target[name], inner),
            _ => target[name] = value.clone(),
        }
    }
}
