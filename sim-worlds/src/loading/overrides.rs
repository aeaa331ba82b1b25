//! Sets and removes keys of a world's text, as `--set` does.

use sim_import::wording::unknown;
use toml_edit::{DocumentMut, Item, Key, Value};

use crate::config::is_top_level;
use crate::diagnostics::LoadError;
use crate::layers::merge;
use crate::layers::world_text::{Layer, LayerAuthor, LayerOrigin, WorldText};

impl WorldText {
    /// Sets a parameter or a dotted key, and keeps the rest of the text and its comments. A value
    /// that is not TOML is taken as a string. The key is checked only when the world loads.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), LoadError> {
        self.set_value(key, value.trim().parse().unwrap_or_else(|_| value.into()))
    }

    /// Sets a key to a string, even if the text looks like another TOML value.
    pub fn set_text(&mut self, key: &str, text: &str) -> Result<(), LoadError> {
        self.set_value(key, text.into())
    }

    /// Sets a dotted key to true. The text need not be a world's.
    pub fn switch_on(&mut self, key: &str) -> Result<(), LoadError> {
        self.text = self.rewritten(&[(key, Some(true.into()))])?;
        Ok(())
    }

    /// Removes a dotted key, if it is there.
    pub fn unset(&mut self, key: &str) -> Result<(), LoadError> {
        self.text = self.rewritten(&[(key, None)])?;
        Ok(())
    }

    fn set_value(&mut self, key: &str, value: Value) -> Result<(), LoadError> {
        let mut document = self.document()?;
        let (path, text) = set_key(&mut document, key, value)
            .map_err(|problem| LoadError(format!("cannot set `{key}`: {problem}")))?;
        self.layers.push(Layer::new(LayerOrigin::Flag(path), text, LayerAuthor::User));
        self.text = document.to_string();
        Ok(())
    }

    /// Returns the text with these dotted keys set or removed, and no other key changed.
    pub(crate) fn rewritten(&self, edits: &[(&str, Option<Value>)]) -> Result<String, LoadError> {
        let mut document = self.document()?;
        for (key, value) in edits {
            let path: Vec<String> = key.split('.').map(Into::into).collect();
            match value {
                Some(value) => {
                    merge::put(&mut document, &path, value.clone()).map_err(LoadError)?
                }
                None => drop(merge::remove(&mut document, &path)),
            }
        }
        Ok(document.to_string())
    }
}

/// Sets a key as a flag does. Returns the key's whole path, and the setting as a line of TOML.
pub(crate) fn set_key(
    world: &mut DocumentMut,
    key: &str,
    value: Value,
) -> Result<(Vec<String>, String), String> {
    let path = resolve_path(world, merge::parts(key)?, &value)?;
    let dotted: Vec<_> = path.iter().map(|part| Key::new(part).to_string()).collect();
    let line = format!("{} = {}\n", dotted.join("."), value.to_string().trim());
    merge::set(world, &path, value).map(|()| (path, line))
}

/// Returns the whole path of the key that a flag means. A parameter must be one that the world
/// declares, and must keep its type.
fn resolve_path(
    world: &DocumentMut,
    path: Vec<String>,
    value: &Value,
) -> Result<Vec<String>, String> {
    let params = world.get("params").and_then(Item::as_table_like);
    let name = match &path[..] {
        [table, name] if table == "params" => name,
        [key] if ["format", "extends", "remove"].contains(&&**key) => {
            return Err("only a file can".into());
        }
        [name] if !is_top_level(name) => name,
        _ => return Ok(path),
    };
    let Some(old) = params.and_then(|params| params.get(name)?.as_value()) else {
        let known = params.into_iter().flat_map(|params| params.iter().map(|(name, _)| name));
        return Err(unknown("parameter", name, known.chain(["ticks", "sample_every", "setting"])));
    };
    let kind = |value: &Value| match value {
        Value::Integer(_) | Value::Float(_) => "a number",
        Value::Boolean(_) => "true or false",
        _ => "text",
    };
    if kind(old) != kind(value) {
        return Err(format!("this parameter is {}", kind(old)));
    }
    Ok(vec!["params".into(), name.clone()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setting_a_key_keeps_the_comments() {
        let mut world = WorldText::new("", "format = 1\n# Days.\nticks = 1\n");
        world.set("ticks", "5").unwrap();
        world.set("mind.model", "a/b").unwrap();
        assert_eq!(world.text, "format = 1\n# Days.\nticks = 5\n\n[mind]\nmodel = \"a/b\"\n");
        assert!(world.set("ticks.x", "1").unwrap_err().to_string().contains("not a table"));
    }
}
