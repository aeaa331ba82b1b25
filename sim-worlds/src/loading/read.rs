//! Reads a world from a file or by its built-in name, and follows its chain of `extends`.

use std::path::{Path, PathBuf};

use sim_import::{decode, read_up_to};

use crate::config::Span;
use crate::diagnostics::{Diagnostics, LoadError};
use crate::text::built_in::{built_in, no_such_world};
use crate::text::merge;
use crate::text::merge::parts;
use crate::text::world_text::{LayerAuthor, WorldText};

const MAX_BYTES: u64 = 4 << 20;
/// The most files in a chain of `extends`.
const MAX_CHAIN: usize = 16;

impl WorldText {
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
        world.layers.last_mut().into_iter().for_each(|own| own.author = LayerAuthor::Populace);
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
    pub fn read_or_find(
        noun: &'static str,
        name: &str,
        built_in: &[(&str, &str)],
    ) -> Result<Self, LoadError> {
        match built_in.iter().find(|it| it.0 == name) {
            Some(found) if !Path::new(name).is_file() => {
                Ok(Self { noun, ..Self::new(name, found.1) })
            }
            _ if Path::new(name).exists() => {
                let path = Path::new(name);
                let mut source = Self::read_as(noun, path)?;
                source.layers[0].folder = path.parent().unwrap_or(path).into();
                Ok(source)
            }
            _ => {
                let names = built_in.iter().map(|it| it.0).collect::<Vec<_>>().join(", ");
                Err(LoadError(format!(
                    "cannot read the {noun} `{name}`: there is no such file, and the built-in ones are: {names}"
                )))
            }
        }
    }

    /// The file alone, whatever it extends.
    pub fn read_as(noun: &'static str, path: &Path) -> Result<Self, LoadError> {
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
}
