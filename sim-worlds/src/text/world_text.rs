//! A world's text. It is built from layers: a file, those that it extends, and flags. Their merge is
//! what is loaded and what a run keeps, and messages point into the layer that a key came from.

use std::path::{Path, PathBuf};

use sim_import::{decode, read_up_to};
use toml_edit::{DocumentMut, Item, Key, Value};
use xxhash_rust::xxh3::Xxh3Default;

use super::merge;
use crate::diagnostics::collector::{Diagnostics, LoadError, Span, one, unknown};

/// The worlds in the binary, by name.
pub const BUILT_IN: [(&str, &str); 16] = [
    ("town", include_str!("../../worlds/town.toml")),
    ("campus", include_str!("../../worlds/campus.toml")),
    ("house", include_str!("../../worlds/house.toml")),
    ("office", include_str!("../../worlds/office.toml")),
    ("fishery", include_str!("../../worlds/fishery.toml")),
    ("kuhn", include_str!("../../worlds/kuhn.toml")),
    ("contact", include_str!("../../worlds/contact.toml")),
    ("rumour", include_str!("../../worlds/rumour.toml")),
    ("feed", include_str!("../../worlds/feed.toml")),
    ("trust", include_str!("../../worlds/trust.toml")),
    ("ultimatum", include_str!("../../worlds/ultimatum.toml")),
    ("dictator", include_str!("../../worlds/dictator.toml")),
    ("commons", include_str!("../../worlds/commons.toml")),
    ("avalon", include_str!("../../worlds/avalon.toml")),
    ("werewolf", include_str!("../../worlds/werewolf.toml")),
    ("scenes", include_str!("../../worlds/scenes.toml")),
];

/// The version of the file format that this build reads.
const FORMAT: i64 = 1;
const MAX_BYTES: u64 = 4 << 20;
/// The most files in a chain of `extends`.
const MAX_CHAIN: usize = 16;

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
    pub(crate) origin: Origin,
    pub(crate) text: String,
    /// What its paths start from.
    pub(crate) folder: PathBuf,
    pub(crate) author: Author,
    /// The table of its text that holds the world's keys, in a file of another sort.
    pub(crate) within: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Author {
    Anyone,
    /// A run or an experiment, which keeps what its user gave.
    Populace,
    /// In a flag.
    User,
}

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    File(String),
    /// With the parts of the key that it set.
    Flag(Vec<String>),
}

impl Layer {
    pub(crate) fn new(origin: Origin, text: String, author: Author) -> Self {
        Self { origin, text, folder: "".into(), author, within: Vec::new() }
    }
}

impl WorldText {
    /// `origin` is what messages call it.
    pub fn new(origin: &str, text: &str) -> Self {
        let layer = Layer::new(Origin::File(origin.into()), text.into(), Author::Anyone);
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

    /// `world` is a path or a built-in name. A file wins over a name.
    pub fn read(world: &str) -> Result<Self, LoadError> {
        match built_in(world).filter(|_| !Path::new(world).is_file()) {
            Some(text) => Ok(text),
            None if Path::new(world).exists() => Self::read_file(Path::new(world)),
            None => Err(LoadError(format!(
                "cannot read the world `{world}`: {}",
                no_such_world(world, Path::new(world))
            ))),
        }
    }

    pub fn read_file(path: &Path) -> Result<Self, LoadError> {
        Self::read_chain(path, path.parent().unwrap_or(path), &mut Vec::new())
    }

    /// One that a run or an experiment keeps, and whose paths start from its `folder`.
    pub fn read_kept(path: &Path, folder: &Path) -> Result<Self, LoadError> {
        let mut world = Self::read_chain(path, folder, &mut Vec::new())?;
        world.layers.last_mut().into_iter().for_each(|own| own.author = Author::Populace);
        Ok(world)
    }

    /// With the changes in a file, which is written as one that extends it, but for `extends`.
    pub fn changed_by(self, path: &Path) -> Result<Self, LoadError> {
        let mut own = Self::read_as("file of changes", path)?;
        own.layers[0].folder = path.parent().unwrap_or(path).into();
        if own.document()?.contains_key("extends") {
            let diagnostics = Diagnostics::new(&own);
            let (span, message) =
                (diagnostics.key("extends"), "it changes the run's own world; remove this");
            return Err(diagnostics.single(Some(span), message));
        }
        self.extended_by(&own)
    }

    /// `name` is a path, or one of these texts. A file wins over a name.
    pub(crate) fn read_or_find(
        noun: &'static str,
        name: &str,
        built_in: &[(&str, &str)],
    ) -> Result<Self, LoadError> {
        match built_in.iter().find(|it| it.0 == name) {
            Some(found) if !Path::new(name).is_file() => {
                Ok(Self { noun, ..Self::new(name, found.1) })
            }
            _ if Path::new(name).exists() => Self::read_as(noun, Path::new(name)),
            _ => {
                let names = built_in.iter().map(|it| it.0).collect::<Vec<_>>().join(", ");
                Err(LoadError(format!(
                    "cannot read the {noun} `{name}`: there is no such file, and the built-in ones are: {names}"
                )))
            }
        }
    }

    /// The file alone, whatever it extends.
    pub(crate) fn read_as(noun: &'static str, path: &Path) -> Result<Self, LoadError> {
        let (name, mut warnings) = (&path.display().to_string(), Vec::new());
        let text = read_up_to(path, MAX_BYTES).and_then(|bytes| decode(bytes, name, &mut warnings));
        let text = text
            .map_err(|problem| LoadError(format!("cannot read the {noun} `{name}`: {problem}")));
        Ok(Self { noun, warnings, ..Self::new(name, &text?) })
    }

    /// `chain` has the files that extend this one.
    fn read_chain(path: &Path, folder: &Path, chain: &mut Vec<PathBuf>) -> Result<Self, LoadError> {
        let mut own = Self::read_as("world", path)?;
        own.layers[0].folder = folder.into();
        // Whoever loads or edits it is told of its mistakes.
        let Ok(table) = toml::de::DeTable::parse(&own.text) else { return Ok(own) };
        let Some(extends) = table.get_ref().get("extends") else { return Ok(own) };
        let refuse = |message: &str| Diagnostics::new(&own).single(Some(extends.span()), message);
        let name = extends.get_ref().as_str();
        let name =
            name.ok_or_else(|| refuse("this must be one world's name or path, in quotes"))?;
        own.check_syntax()?;

        chain.push(path.canonicalize().unwrap_or(path.into()));
        let path = folder.join(name);
        let base = match built_in(name).filter(|_| !path.is_file()) {
            Some(base) => base,
            None if !path.is_file() => return Err(refuse(&no_such_world(name, &path))),
            None if path.canonicalize().is_ok_and(|path| chain.contains(&path)) => {
                return Err(refuse("a world cannot extend itself, even by way of others"));
            }
            None if chain.len() == MAX_CHAIN => {
                return Err(refuse(&format!(
                    "a chain of `extends` may have {MAX_CHAIN} files at most"
                )));
            }
            None => Self::read_chain(&path, path.parent().unwrap_or(&path), chain)?,
        };
        base.extended_by(&own)
    }

    fn extended_by(mut self, own: &Self) -> Result<Self, LoadError> {
        let (mut base, mut changes) = (self.document()?, own.document()?);
        let mut diagnostics = Diagnostics::new(own);
        for (span, key) in own.removals(&mut diagnostics) {
            if let Err(problem) = parts(&key).and_then(|parts| merge::remove(&mut base, &parts)) {
                diagnostics
                    .error(span, format!("cannot remove this from `{}`: {problem}", self.origin));
            }
        }
        diagnostics.finish()?;
        changes.retain(|key, _| !["extends", "remove"].contains(&key));
        merge::extend(&mut base, changes);
        self.layers.extend(own.layers.iter().cloned());
        self.warnings.extend(own.warnings.iter().cloned());
        Ok(Self { origin: own.origin.clone(), text: base.to_string(), ..self })
    }

    fn removals(&self, diagnostics: &mut Diagnostics<'_>) -> Vec<(Span, String)> {
        #[derive(serde::Deserialize)]
        struct Removals {
            #[serde(default)]
            remove: Vec<toml::Spanned<String>>,
        }
        let keys = toml::from_str(&self.text).map(|Removals { remove }| remove);
        let keys = keys.unwrap_or_else(|error| {
            diagnostics
                .error(error.span().unwrap_or_default(), "this must be a list of keys in quotes");
            Vec::new()
        });
        keys.into_iter().map(|key| (key.span(), key.into_inner())).collect()
    }

    /// Fails unless it is TOML, of this format. A newer file's other keys would only confuse.
    pub(crate) fn check_syntax(&self) -> Result<(), LoadError> {
        let (table, errors) = toml::de::DeTable::parse_recoverable(&self.text);
        let mut diagnostics = Diagnostics::new(self);
        diagnostics.syntax_errors(&errors);
        if errors.is_empty() {
            match table.get_ref().get("format") {
                None => diagnostics
                    .error(0..0, format!("{} starts with `format = {FORMAT}`", one(self.noun))),
                Some(format) if self.text[format.span()] != FORMAT.to_string() => diagnostics
                    .error(
                        format.span(),
                        match format.get_ref().is_integer() {
                            true => format!("this version of populace reads format {FORMAT}; a later one may read this"),
                            false => format!("this must be a whole number, without quotes: {FORMAT}"),
                        },
                    ),
                Some(_) => {}
            }
        }
        diagnostics.finish().map(drop)
    }

    pub(crate) fn document(&self) -> Result<DocumentMut, LoadError> {
        self.check_syntax()?;
        self.text.parse().map_err(|error: toml_edit::TomlError| {
            Diagnostics::new(self).single(error.span(), error.message())
        })
    }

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
        self.layers.push(Layer::new(Origin::Flag(path), text, Author::User));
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

pub(crate) fn built_in(name: &str) -> Option<WorldText> {
    BUILT_IN.iter().find(|its| its.0 == name).map(|(name, text)| WorldText::new(name, text))
}

pub(crate) fn no_such_world(name: &str, path: &Path) -> String {
    if path.with_extension("toml").is_file() {
        return format!("there is no such file; did you mean `{name}.toml`?");
    }
    let names = BUILT_IN.map(|(name, _)| name).join(", ");
    format!("there is no such file, and the built-in worlds are: {names}")
}

pub(crate) fn parts(key: &str) -> Result<Vec<String>, String> {
    let keys = Key::parse(key).map_err(|_| "it is not a dotted key")?;
    Ok(keys.iter().map(|key| key.get().into()).collect())
}

/// The whole key that a flag means. A parameter must be one that the world declares, and keep its type.
fn aim(world: &DocumentMut, path: Vec<String>, value: &Value) -> Result<Vec<String>, String> {
    let params = world.get("params").and_then(Item::as_table_like);
    let name = match &path[..] {
        [table, name] if table == "params" => name,
        [key] if ["format", "extends", "remove"].contains(&&**key) => {
            return Err("only a file can".into());
        }
        [name] if !crate::diagnostics::schema_check::is_top_level(name) => name,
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
    fn comments_do_not_change_what_a_world_says_and_order_does() {
        let is_same =
            |text| WorldText::new("", "a = 1\nb = 2").says_the_same_as(&WorldText::new("", text));
        assert!(is_same("# A note.\na=1\n\nb = 2\n[mind]\nmodel = 'x'"));
        assert!(!is_same("b = 2\na = 1") && !is_same("a = 1\nb = 2\nmind.budget = 3"));
    }

    #[test]
    fn setting_a_key_keeps_the_comments() {
        let mut world = WorldText::new("", "format = 1\n# Days.\nticks = 1\n");
        world.set("ticks", "5").unwrap();
        world.set("mind.model", "a/b").unwrap();
        assert_eq!(world.text, "format = 1\n# Days.\nticks = 5\n\n[mind]\nmodel = \"a/b\"\n");
        assert!(world.set("ticks.x", "1").unwrap_err().to_string().contains("not a table"));
    }
}
