//! A world's text, which is built from layers: a file, the files that it extends, and flags. The
//! merged text is what is loaded and what a run stores. Messages point into the layer that a key
//! came from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use xxhash_rust::xxh3::Xxh3Default;

/// The TOML text of a world, or of another input file with the same syntax.
#[derive(Clone, Debug)]
pub struct WorldText {
    /// The word that messages use for this kind of file, such as "world".
    pub(crate) noun: &'static str,
    /// The name that messages use for the file.
    pub(crate) origin: String,
    pub(crate) text: String,
    /// The layers of the text. A later one overrides an earlier one.
    pub(crate) layers: Vec<Layer>,
    /// The warnings that came from reading the files.
    pub(crate) warnings: Vec<String>,
    /// Whether the world belongs to a run or an experiment in the first format. Their rows were
    /// made with every gap filled and every zero a tie, so they can only go on that way.
    pub is_first_format: bool,
}

/// One file or flag that contributes to a world's text.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub(crate) origin: LayerOrigin,
    pub(crate) text: String,
    /// The folder that the layer's paths start from.
    pub(crate) folder: PathBuf,
    pub(crate) author: LayerAuthor,
    /// The path of the table that holds the world's keys, if the layer is another kind of file.
    pub(crate) within: Vec<String>,
}

/// The author of a layer, which decides how far the layer is trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LayerAuthor {
    /// The layer is a file, which anyone may have written.
    Anyone,
    /// The layer was stored by a run or an experiment, and holds what its user gave.
    Populace,
    /// The user gave the layer in a flag.
    User,
}

#[derive(Clone, Debug)]
pub(crate) enum LayerOrigin {
    File(String),
    /// The layer is a flag, which set the key with these parts.
    Flag(Vec<String>),
}

impl Layer {
    pub(crate) fn new(origin: LayerOrigin, text: String, author: LayerAuthor) -> Self {
        Self { origin, text, folder: "".into(), author, within: Vec::new() }
    }
}

impl WorldText {
    /// Creates a text of one layer. `origin` is the name that messages use for it.
    pub fn new(origin: &str, text: &str) -> Self {
        let layer = Layer::new(LayerOrigin::File(origin.into()), text.into(), LayerAuthor::Anyone);
        let origin = origin.into();
        let text = text.into();
        Self {
            noun: "world",
            origin,
            text,
            layers: vec![layer],
            warnings: Vec::new(),
            is_first_format: false,
        }
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Returns the merged text, which includes every extended world and every setting.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns whether two worlds differ only in comments, layout and the models' names.
    pub fn is_equivalent_to(&self, other: &Self) -> bool {
        self.fingerprint().is_some_and(|own| Some(own) == other.fingerprint())
    }

    /// Returns a hash of the world's contents, or `None` if the text is not TOML. Two worlds have
    /// the same hash if one [`is_equivalent_to`](Self::is_equivalent_to) the other.
    pub fn fingerprint(&self) -> Option<String> {
        let mut table: toml::Table = self.text.parse().ok()?;
        let mind = table.remove("mind").and_then(|mind| mind.try_into().ok());
        let mut mind: BTreeMap<String, toml::Value> = mind.unwrap_or_default();
        mind.remove("model");
        let groups =
            table.get_mut("minds").and_then(toml::Value::as_table_mut).into_iter().flatten();
        groups
            .filter_map(|(_, group)| group.as_table_mut())
            .for_each(|group| group.retain(|key, _| key != "model"));
        // The order of a world's keys matters, except within `[mind]`.
        let mut hasher = Xxh3Default::new();
        [table, toml::Table::from_iter(mind)]
            .into_iter()
            .for_each(|table| hash(&table.into(), &mut hasher));
        Some(format!("{:032x}", hasher.digest128()))
    }

    /// Returns an intervention's keys, and the values of the parameters that they name, as text.
    pub(crate) fn definition(&self, intervention: &str) -> String {
        let table: toml::Table = self.text.parse().unwrap_or_default();
        let keys = table.get("interventions").and_then(|all| all.get(intervention));
        let keys = keys.map(ToString::to_string).unwrap_or_default();
        let words = keys.split(|character: char| !character.is_alphanumeric() && character != '_');
        let values = words
            .filter_map(|word| table.get("params")?.get(word))
            .map(|value| format!(" {value}"));
        keys.clone() + &values.collect::<String>()
    }
}

/// Hashes a TOML value. Experiments store the result, so it must not depend on how a library
/// prints.
fn hash(value: &toml::Value, hasher: &mut Xxh3Default) {
    let mut write = |tag: u8, number: u64, bytes: &[u8]| {
        hasher.update(&[&[tag], &number.to_le_bytes()[..], bytes].concat());
    };
    match value {
        toml::Value::String(text) => write(b's', text.len() as u64, text.as_bytes()),
        toml::Value::Integer(number) => write(b'i', *number as u64, &[]),
        toml::Value::Float(number) => write(b'f', number.to_bits(), &[]),
        toml::Value::Boolean(truth) => write(b'b', (*truth).into(), &[]),
        // No key of a world takes a date.
        toml::Value::Datetime(_) => write(b'd', 0, &[]),
        toml::Value::Array(items) => {
            write(b'a', items.len() as u64, &[]);
            items.iter().for_each(|item| hash(item, hasher));
        }
        toml::Value::Table(table) => {
            write(b't', table.len() as u64, &[]);
            for (key, item) in table {
                hash(&key.as_str().into(), hasher);
                hash(item, hasher);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_do_not_change_what_a_world_says_and_order_does() {
        let is_same =
            |text| WorldText::new("", "a = 1\nb = 2").is_equivalent_to(&WorldText::new("", text));
        assert!(is_same("# A note.\na=1\n\nb = 2\n[mind]\nmodel = 'x'"));
        assert!(!is_same("b = 2\na = 1") && !is_same("a = 1\nb = 2\nmind.budget = 3"));
    }
}
