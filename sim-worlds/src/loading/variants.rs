//! Makes variants of a world from the tables of another file, such as an experiment's arms.

use sim_import::wording::unknown;
use toml_edit::{DocumentMut, Item, TableLike, Value};

use super::overrides;
use crate::config::{AnyValue, Named, is_top_level, top_level_keys};
use crate::diagnostics::{Diagnostics, LoadError};
use crate::layers::merge;
use crate::layers::world_text::{Layer, LayerAuthor, LayerOrigin, WorldText};

impl WorldText {
    /// Applies the changes in the table at `within` of another file, whose entries are `keys`. A
    /// key that is not one of a world's top-level keys is a parameter.
    pub fn changed_by_table(
        mut self,
        source: &WorldText,
        within: &[&str],
        keys: &Named<AnyValue>,
    ) -> Result<WorldText, LoadError> {
        let document = source.document()?;
        let mut base = self.document()?;
        let mut changes = DocumentMut::new();
        let table = within.iter().try_fold(document.as_table() as &dyn TableLike, |table, key| {
            table.get(key)?.as_table_like()
        });
        let mut diagnostics = Diagnostics::new(source);
        let mut parameters = Vec::new();
        for (key, item) in keys.keys().filter_map(|key| Some((key, table?.get(key.get_ref())?))) {
            let outcome = match (key.get_ref().as_str(), item) {
                ("format" | "extends", _) => Err("only a world's own file has this key".into()),
                ("remove", _) => {
                    let listed = item.as_array().and_then(|array| {
                        array.iter().map(Value::as_str).collect::<Option<Vec<_>>>()
                    });
                    let listed = listed.ok_or("this must be a list of keys in quotes".to_owned());
                    let remove = |key: &&str| merge::remove(&mut base, &merge::parts(key)?);
                    listed.and_then(|keys| keys.iter().try_for_each(remove))
                }
                (name, _) if is_top_level(name) => {
                    changes.insert(name, item.clone());
                    Ok(())
                }
                (name, Item::Value(value)) if name.contains('.') || !value.is_inline_table() => {
                    parameters.push((key, value.clone()));
                    Ok(())
                }
                (name, _) => Err(unknown("key of a world named", name, top_level_keys())),
            };
            outcome.unwrap_or_else(|problem| diagnostics.error(key.span(), problem));
        }
        merge::extend(&mut base, changes);
        for (key, value) in parameters {
            if let Err(problem) = overrides::set_key(&mut base, &dotted(key.get_ref()), value) {
                diagnostics.error(key.span(), problem);
            }
        }
        diagnostics.finish()?;
        self.layers.push(Layer {
            within: within.iter().map(|&key| key.into()).collect(),
            ..source.layers[0].clone()
        });
        Ok(WorldText { text: base.to_string(), ..self })
    }

    /// Returns the value of a key as it is written, apart from its layout.
    pub fn value_at(&self, path: &[String]) -> Option<toml::Value> {
        let whole = toml::Value::Table(self.text.parse().ok()?);
        path.iter().try_fold(&whole, |value, key| value.get(key)).cloned()
    }

    /// Returns the path of each key that a flag has set.
    pub fn keys_set_by_flags(&self) -> impl Iterator<Item = &[String]> {
        self.layers.iter().filter_map(|layer| match &layer.origin {
            LayerOrigin::Flag(key) => Some(&key[..]),
            LayerOrigin::File(_) => None,
        })
    }
}

/// Collects several settings into one new layer of a world.
pub struct LayerBuilder<'a> {
    world: &'a WorldText,
    document: DocumentMut,
    /// The layer's text, which messages point into.
    lines: String,
}

impl<'a> LayerBuilder<'a> {
    pub fn new(world: &'a WorldText) -> Result<Self, LoadError> {
        Ok(Self { world, document: world.document()?, lines: String::new() })
    }

    /// Sets a parameter or a dotted key, and returns the key's whole path.
    pub fn set(&mut self, key: &str, value: &Value) -> Result<Vec<String>, String> {
        let value = value.clone().decorated(" ", "");
        let (path, line) = overrides::set_key(&mut self.document, &dotted(key), value)?;
        self.lines += &line;
        Ok(path)
    }

    /// Returns the changed world. Messages call the layer `origin`, and its paths start from the
    /// folder of `source`.
    pub fn finish(self, origin: String, source: &WorldText) -> WorldText {
        let layer = Layer::new(LayerOrigin::File(origin), self.lines, LayerAuthor::Anyone);
        let mut world = self.world.clone();
        world.layers.push(Layer { folder: source.layers[0].folder.clone(), ..layer });
        world.text = self.document.to_string();
        world
    }
}

/// Quotes the parts of a key where TOML needs it. A key that was written in quotes may itself be
/// dotted, as in an experiment's grid.
fn dotted(key: &str) -> String {
    key.split('.').map(|part| toml_edit::Key::new(part).to_string()).collect::<Vec<_>>().join(".")
}
