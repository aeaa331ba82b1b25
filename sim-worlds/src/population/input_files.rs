//! Reads the files of people and ties that a world names.

use std::sync::Arc;

use sim_import::{
    ImportedGraph, ReadContext, ReadOptions, Sheet, TextEncoding, TieOptions, WeightField,
    column_name, read_graph, read_people,
};

use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::{Code, NetworkConfig, Spanned, Text, WorldConfig};

/// The contents of a file, with the path that messages use for it.
pub(crate) struct LoadedFile<T> {
    pub(crate) path: String,
    pub(crate) contents: T,
}

#[derive(Default)]
pub(crate) struct InputFiles {
    pub(crate) people: Option<LoadedFile<Arc<Sheet>>>,
    pub(crate) ties: Option<LoadedFile<ImportedGraph>>,
    /// Each node's row among the people, if the people and the ties came from the same file.
    pub(crate) rows: Option<Vec<Option<u32>>>,
}

impl InputFiles {
    pub(crate) fn read(compiler: &mut Compiler<'_>, world: &WorldConfig) -> Self {
        let population = &world.population;
        let network = world.network.as_ref();
        let ties = network.and_then(|network| network.file.as_ref());
        let options = read_options(compiler, world, ties.is_some());
        let mut files = Self::default();
        if let Some(LoadedFile { path, contents: (sheet, follows) }) =
            population.file.as_ref().and_then(|path| open(compiler, path, &options, read_people))
        {
            if let Some(graph) = follows {
                if ties.is_some() || population.size.is_some() {
                    compiler.diagnostics.note(format!(
                        "{path}: with other ties or another size, who follows whom is not used"
                    ));
                } else {
                    files.rows = Some(
                        (0..graph.keys().len())
                            .map(|row| (row < sheet.len()).then_some(row as u32))
                            .collect(),
                    );
                    files.ties = Some(LoadedFile { path: path.clone(), contents: graph });
                }
            }
            files.people = Some(LoadedFile { path, contents: Arc::new(sheet) });
        }
        let Some((ties, config)) = ties.zip(network) else { return files };
        let graph_options =
            ReadOptions { decimal: options.decimal, ..tie_options(compiler, config) };
        files.ties = open(compiler, ties, &graph_options, read_graph);
        let has_own_people = population.file.is_none() && config.matched_by.is_none();
        if let Some(LoadedFile { contents: graph, .. }) =
            files.ties.as_ref().filter(|_| has_own_people)
            && let Some(LoadedFile { path, contents: (sheet, rows) }) =
                open(compiler, ties, &options, |context| graph.people(context))
        {
            files.people = Some(LoadedFile { path, contents: Arc::new(sheet) });
            files.rows = Some(rows);
        }
        files
    }

    pub(crate) fn sheet(&self) -> Option<Arc<Sheet>> {
        self.people.as_ref().map(|people| people.contents.clone())
    }
}

/// Checks the keys that say how to read the people file, and returns them as options.
fn read_options(compiler: &mut Compiler<'_>, world: &WorldConfig, has_ties: bool) -> ReadOptions {
    let config = &world.population;
    let keys_for_any_file = [
        config.decimal.as_ref().map(Spanned::span),
        config.missing.as_ref().map(Spanned::span),
        config.no_gaps.as_ref().map(Spanned::span),
        config.columns.first().map(|(name, _)| name.span()),
        config.recode.first().map(|(name, _)| name.span()),
    ];
    let keys_for_people_file = [
        config.sheet.as_ref().map(Spanned::span),
        config.encoding.as_ref().map(Spanned::span),
        config.weight_column.as_ref().map(Spanned::span),
    ];
    let unused = keys_for_any_file
        .into_iter()
        .filter(|_| !has_ties)
        .chain(keys_for_people_file)
        .chain([config.resample.as_ref().map(Spanned::span).filter(|_| !has_ties)]);
    for span in unused.flatten().filter(|_| config.file.is_none()) {
        compiler.diagnostics.error(span, "this key has no effect without a `file`, or --people");
    }
    let columns = compiler.entries(&config.columns).into_iter();
    let numbers = config.attributes.iter().filter(|(_, attribute)| attribute.values.is_none());
    let numbers = numbers.map(|(name, _)| name).chain(world.stats.keys());
    ReadOptions {
        block: "population",
        no_gaps: texts(compiler, &config.no_gaps, Text::to_string),
        sheet: config.sheet.as_ref().map(Text::to_string),
        encoding: encoding(compiler, &config.encoding),
        decimal: config.decimal.as_ref().map(|mark| (*mark.get_ref()).into()),
        missing: texts(compiler, &config.missing, code_text),
        columns: columns.map(|(name, header)| (name.to_string(), header.to_string())).collect(),
        numbers: numbers.map(|name| column_name(name.get_ref())).collect(),
        ties: TieOptions::default(),
    }
}

/// Checks the keys that say how to read the file of ties, and returns them as options.
fn tie_options(compiler: &mut Compiler<'_>, config: &NetworkConfig) -> ReadOptions {
    let mut targets = texts(compiler, &config.targets, code_text);
    targets.extend(config.target.as_ref().map(code_text));
    let weight = match &config.weight {
        None => WeightField::Usual,
        Some(key) if key.get_ref().truth() == Some(false) => WeightField::Unweighted,
        Some(key) => WeightField::Named(code_text(key)),
    };
    ReadOptions {
        block: "network",
        sheet: config.sheet.as_ref().map(Text::to_string),
        encoding: encoding(compiler, &config.encoding),
        missing: texts(compiler, &config.missing, code_text),
        numbers: vec!["weight".into()],
        ties: TieOptions {
            layout: config.layout.as_ref().map(|layout| (*layout.get_ref()).into()),
            header: config.header.as_ref().map(|header| *header.get_ref()),
            source: config.source.as_ref().map(code_text),
            targets,
            weight,
            directed: config.directed.as_ref().map(|directed| *directed.get_ref()),
        },
        ..ReadOptions::default()
    }
}

pub(crate) fn code_text(code: &Code) -> String {
    code.get_ref().text.clone()
}

/// Returns the texts of a list, after checking its length.
pub(crate) fn texts<T>(
    compiler: &mut Compiler<'_>,
    list: &Option<Spanned<Vec<T>>>,
    text: fn(&T) -> String,
) -> Vec<String> {
    let Some(list) = list else { return Vec::new() };
    let message = format!("this may have at most {MAX_ENTRIES} entries");
    compiler.diagnostics.require(list.get_ref().len() <= MAX_ENTRIES, list.span(), message);
    list.get_ref().iter().take(MAX_ENTRIES).map(text).collect()
}

pub(crate) fn encoding(compiler: &mut Compiler<'_>, label: &Option<Text>) -> Option<TextEncoding> {
    let label = label.as_ref()?;
    TextEncoding::named(label.get_ref())
        .map_err(|problem| compiler.diagnostics.error(label.span(), problem))
        .ok()
}

/// Reads the file that `key` names, and reports any failure.
pub(crate) fn open<T>(
    compiler: &mut Compiler<'_>,
    key: &Text,
    options: &ReadOptions,
    read: impl FnOnce(&mut ReadContext<'_>) -> Result<T, String>,
) -> Option<LoadedFile<T>> {
    let path = &compiler.diagnostics.path(key);
    let diagnostics = &mut compiler.diagnostics;
    let contents = read(&mut ReadContext { path, options, remarks: &mut diagnostics.remarks });
    let path = path.display().to_string();
    let contents = contents
        .map_err(|problem| diagnostics.unreadable(format!("cannot read {path}: {problem}")));
    Some(LoadedFile { contents: contents.ok()?, path })
}
