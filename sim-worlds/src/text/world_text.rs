//! A world's text. It is built from layers: a file, those that it extends, and flags. Their merge is
//! what is loaded and what a run keeps, and messages point into the layer that a key came from.

use std::path::PathBuf;

use xxhash_rust::xxh3::Xxh3Default;

#[derive(Clone, Debug)]
pub struct WorldText {
    /// "world", unless it is another sort of file with the same syntax.
    pub(crate) noun: &'static str,
    /// What messages call it.
    pub(crate) origin: String,
    pub(crate) text: String,
    /// A later one overrides an earlier.
    pub(crate) layers: Vec<Layer>,
    /// What its author should know of how it was read.
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub(crate) origin: LayerOrigin,
    pub(crate) text: String,
    /// What its paths start from.
    pub(crate) folder: PathBuf,
    pub(crate) author: LayerAuthor,
    /// The table of its text that holds the world's keys, in a file of another sort.
    pub(crate) within: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LayerAuthor {
    Anyone,
    /// A run or an experiment, which keeps what its user gave.
    Populace,
    /// In a flag.
    User,
}

#[derive(Clone, Debug)]
pub(crate) enum LayerOrigin {
    File(String),
    /// With the parts of the key that it set.
    Flag(Vec<String>),
}

impl Layer {
    pub(crate) fn new(origin: LayerOrigin, text: String, author: LayerAuthor) -> Self {
        Self { origin, text, folder: "".into(), author, within: Vec::new() }
    }
}

impl WorldText {
    /// `origin` is what messages call it.
    pub fn new(origin: &str, text: &str) -> Self {
        let layer = Layer::new(LayerOrigin::File(origin.into()), text.into(), LayerAuthor::Anyone);
        let (origin, text) = (origin.into(), text.into());
        Self { noun: "world", origin, text, layers: vec![layer], warnings: Vec::new() }
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// With all that it extends, and every setting, written in.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the two differ in no more than comments, layout and the models' names.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.fingerprint().is_some_and(|own| Some(own) == other.fingerprint())
    }

    /// A hash of what it says, which is the same if [`says_the_same_as`](Self::says_the_same_as) holds.
    pub fn fingerprint(&self) -> Option<String> {
        let mut table: toml::Table = self.text.parse().ok()?;
        let mind = table.remove("mind").and_then(|mind| mind.try_into().ok());
        let mut mind: std::collections::BTreeMap<String, toml::Value> = mind.unwrap_or_default();
        mind.remove("model");
        let groups =
            table.get_mut("minds").and_then(toml::Value::as_table_mut).into_iter().flatten();
        groups
            .filter_map(|it| it.1.as_table_mut())
            .for_each(|it| it.retain(|key, _| key != "model"));
        // The order of a world's keys counts, but not that of the mind's.
        let mut hasher = Xxh3Default::new();
        [table, toml::Table::from_iter(mind)]
            .into_iter()
            .for_each(|it| hash(&it.into(), &mut hasher));
        Some(format!("{:032x}", hasher.digest128()))
    }

    /// An intervention's keys, and the values of the parameters that they name.
    pub(crate) fn definition(&self, intervention: &str) -> String {
        let table: toml::Table = self.text.parse().unwrap_or_default();
        let own = table.get("interventions").and_then(|all| all.get(intervention));
        let own = own.map(ToString::to_string).unwrap_or_default();
        let words = own.split(|c: char| !c.is_alphanumeric() && c != '_');
        let values =
            words.filter_map(|word| table.get("params")?.get(word)).map(|it| format!(" {it}"));
        own.clone() + &values.collect::<String>()
    }
}

/// Experiments store this, so it must not depend on how a library prints.
fn hash(value: &toml::Value, hasher: &mut Xxh3Default) {
    let mut write = |tag: u8, number: u64, bytes: &[u8]| {
        hasher.update(&[&[tag], &number.to_le_bytes()[..], bytes].concat());
    };
    match value {
        toml::Value::String(text) => write(b's', text.len() as u64, text.as_bytes()),
        toml::Value::Integer(number) => write(b'i', *number as u64, &[]),
        toml::Value::Float(number) => write(b'f', number.to_bits(), &[]),
        toml::Value::Boolean(truth) => write(b'b', (*truth).into(), &[]),
        // No key takes one.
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
            |text| WorldText::new("", "a = 1\nb = 2").says_the_same_as(&WorldText::new("", text));
        assert!(is_same("# A note.\na=1\n\nb = 2\n[mind]\nmodel = 'x'"));
        assert!(!is_same("b = 2\na = 1") && !is_same("a = 1\nb = 2\nmind.budget = 3"));
    }
}
