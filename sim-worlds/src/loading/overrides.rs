//! Sets and removes keys of a world's text, as `--set` does.

use sim_import::wording::unknown;
use toml_edit::{DocumentMut, Item, Key, Value};

use crate::config::is_top_level;
use crate::diagnostics::LoadError;
use crate::text::merge;
use crate::text::merge::parts;
use crate::text::world_text::{Layer, LayerAuthor, LayerOrigin, WorldText};

impl WorldText {
    /// Sets a parameter or a dotted key, keeping the rest of the text and its comments. A value that
    /// is not TOML is taken as a string. Whether a key means anything is found when the world loads.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), LoadError> {
        self.put(key, value.trim().parse().unwrap_or_else(|_| value.into()))
    }

    /// Sets a key to a string, whatever it looks like.
    pub fn set_text(&mut self, key: &str, text: &str) -> Result<(), LoadError> {
        self.put(key, text.into())
    }

    /// Takes a dotted key out, if it is there.
    pub fn unset(&mut self, key: &str) -> Result<(), LoadError> {
        self.text = self.rewritten(&[(key, None)])?;
        Ok(())
    }

    fn put(&mut self, key: &str, value: Value) -> Result<(), LoadError> {
        let mut document = self.document()?;
        let put = put(&mut document, key, value);
        let (path, text) =
            put.map_err(|problem| LoadError(format!("cannot set `{key}`: {problem}")))?;
        self.layers.push(Layer::new(LayerOrigin::Flag(path), text, LayerAuthor::User));
        self.text = document.to_string();
        Ok(())
    }

    /// The text with these dotted keys set, or removed, and no other touched.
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

/// Returns the whole key that was set, and a line that says so.
pub(crate) fn put(
    world: &mut DocumentMut,
    key: &str,
    value: Value,
) -> Result<(Vec<String>, String), String> {
    let path = aim(world, parts(key)?, &value)?;
    let dotted: Vec<_> = path.iter().map(|part| Key::new(part).to_string()).collect();
    let line = format!("{} = {}\n", dotted.join("."), value.to_string().trim());
    merge::set(world, &path, value).map(|()| (path, line))
}

/// The whole key that a flag means. A parameter must be one that the world declares, and keep its type.
fn aim(world: &DocumentMut, path: Vec<String>, value: &Value) -> Result<Vec<String>, String> {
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
