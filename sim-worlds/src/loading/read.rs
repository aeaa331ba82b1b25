//! Reads a world from a file or by its built-in name, and follows its chain of `extends`.

use std::path::{Path, PathBuf};

use sim_import::{DecodedText, decode, read_up_to};

use crate::config::Span;
use crate::diagnostics::{Diagnostics, LoadError};
use crate::layers::built_in::{built_in, no_such_world};
use crate::layers::merge;
use crate::layers::world_text::{LayerAuthor, WorldText};

const MAX_BYTES: u64 = 4 << 20;
/// The largest number of files in a chain of `extends`.
const MAX_CHAIN: usize = 16;

impl WorldText {
    /// Reads a world by its path or its built-in name. A file wins over a name.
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

    /// Reads a world's file, and merges it with the worlds that it extends.
    pub fn read_file(path: &Path) -> Result<Self, LoadError> {
        Self::read_chain(path, path.parent().unwrap_or(path), &mut Vec::new())
    }

    /// Reads a world that a run or an experiment has stored. Its paths start from `folder`.
    pub fn read_stored(
        path: &Path,
        folder: &Path,
        is_first_format: bool,
    ) -> Result<Self, LoadError> {
        let mut world =
            Self { is_first_format, ..Self::read_chain(path, folder, &mut Vec::new())? };
        world.layers.last_mut().into_iter().for_each(|layer| layer.author = LayerAuthor::Populace);
        Ok(world)
    }

    /// Applies the changes in a file. The file is written like a world that extends this one, but
    /// without `extends`.
    pub fn changed_by(self, path: &Path) -> Result<Self, LoadError> {
        let mut changes = Self::read_as("file of changes", path)?;
        changes.layers[0].folder = path.parent().unwrap_or(path).into();
        if changes.document()?.contains_key("extends") {
            let diagnostics = Diagnostics::new(&changes);
            let span = diagnostics.key("extends");
            let message = "it changes the run's own world; remove this";
            return Err(diagnostics.single(Some(span), message));
        }
        self.extended_by(&changes)
    }

    /// Reads the file at the path `name`, or else finds the `built_in` text of that name. `noun`
    /// says in messages what kind of file it is.
    pub fn read_or_find(
        noun: &'static str,
        name: &str,
        built_in: &[(&str, &str)],
    ) -> Result<Self, LoadError> {
        match built_in.iter().find(|&&(known, _)| known == name) {
            Some((_, text)) if !Path::new(name).is_file() => {
                Ok(Self { noun, ..Self::new(name, text) })
            }
            _ if Path::new(name).exists() => {
                let path = Path::new(name);
                let mut source = Self::read_as(noun, path)?;
                source.layers[0].folder = path.parent().unwrap_or(path).into();
                Ok(source)
            }
            _ => {
                let names = built_in.iter().map(|&(known, _)| known).collect::<Vec<_>>().join(", ");
                Err(LoadError(format!(
                    "cannot read the {noun} `{name}`: there is no such file, and the built-in ones are: {names}"
                )))
            }
        }
    }

    /// Reads one file, without following `extends`. `noun` says in messages what kind of file it
    /// is.
    pub fn read_as(noun: &'static str, path: &Path) -> Result<Self, LoadError> {
        let name = &path.display().to_string();
        let decoded = read_up_to(path, MAX_BYTES).and_then(|bytes| {
            decode(&bytes, None).map_err(|problem| format!("{problem}; save it as UTF-8"))
        });
        let DecodedText { text, guess } = decoded
            .map_err(|problem| LoadError(format!("cannot read the {noun} `{name}`: {problem}")))?;
        let warning =
            |guess| format!("{name} is not UTF-8, so it is read as {guess}, which is a guess");
        Ok(Self { noun, warnings: Vec::from_iter(guess.map(warning)), ..Self::new(name, &text) })
    }

    /// Reads a file and the worlds that it extends. `chain` holds the files that extend this one.
    fn read_chain(path: &Path, folder: &Path, chain: &mut Vec<PathBuf>) -> Result<Self, LoadError> {
        let mut world = Self::read_as("world", path)?;
        world.layers[0].folder = folder.into();
        // Syntax errors are reported later, when the text is loaded or edited.
        let Ok(table) = toml::de::DeTable::parse(&world.text) else { return Ok(world) };
        let Some(extends) = table.get_ref().get("extends") else { return Ok(world) };
        let refuse = |message: &str| Diagnostics::new(&world).single(Some(extends.span()), message);
        let name = extends.get_ref().as_str();
        let name =
            name.ok_or_else(|| refuse("this must be one world's name or path, in quotes"))?;
        world.check_syntax()?;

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
        base.extended_by(&world)
    }

    /// Applies the `remove` list of `extension` to this text, and then merges its keys in.
    fn extended_by(mut self, extension: &Self) -> Result<Self, LoadError> {
        let mut base = self.document()?;
        let mut changes = extension.document()?;
        let mut diagnostics = Diagnostics::new(extension);
        for (span, key) in extension.removals(&mut diagnostics) {
            if let Err(problem) =
                merge::parts(&key).and_then(|parts| merge::remove(&mut base, &parts))
            {
                diagnostics
                    .error(span, format!("cannot remove this from `{}`: {problem}", self.origin));
            }
        }
        diagnostics.finish()?;
        changes.retain(|key, _| !["extends", "remove"].contains(&key));
        merge::extend(&mut base, changes);
        self.layers.extend(extension.layers.iter().cloned());
        self.warnings.extend(extension.warnings.iter().cloned());
        Ok(Self { origin: extension.origin.clone(), text: base.to_string(), ..self })
    }

    /// Returns the dotted keys in the `remove` list, with their spans.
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
