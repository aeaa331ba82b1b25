//! The files of people and ties that a world names.

use std::sync::Arc;

use sim_import::{ImportedGraph, ReadContext, ReadOptions, Sheet, read_graph, read_people};

use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::{PopulationConfig, Spanned, Text, WorldConfig};

/// What a file held, with the path that messages call it by.
pub(crate) struct LoadedFile<T> {
    pub(crate) path: String,
    pub(crate) contents: T,
}

#[derive(Default)]
pub(crate) struct InputFiles {
    pub(crate) people: Option<LoadedFile<Arc<Sheet>>>,
    pub(crate) ties: Option<LoadedFile<ImportedGraph>>,
    /// If the ties came with their people, each node's row among them.
    pub(crate) rows: Option<Vec<Option<u32>>>,
}

impl InputFiles {
    pub(crate) fn read(compiler: &mut Compiler<'_>, world: &WorldConfig) -> Self {
        let (population, network) = (&world.population, world.network.as_ref());
        let ties = network.and_then(|network| network.file.as_ref());
        let dialect = dialect(compiler, population, ties.is_some());
        let mut files = Self::default();
        if let Some(LoadedFile { path, contents: (sheet, follows) }) =
            population.file.as_ref().and_then(|path| open(compiler, path, &dialect, read_people))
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
        let Some(ties) = ties else { return files };
        let sheet = network.and_then(|it| it.sheet.as_ref()).map(Text::to_string);
        let plain = ReadOptions {
            block: "network",
            sheet,
            decimal: dialect.decimal,
            ..ReadOptions::default()
        };
        files.ties = open(compiler, ties, &plain, read_graph);
        let is_alone =
            population.file.is_none() && network.is_some_and(|it| it.matched_by.is_none());
        if let Some(LoadedFile { contents: graph, .. }) = files.ties.as_ref().filter(|_| is_alone)
            && let Some(LoadedFile { path, contents: (sheet, rows) }) =
                open(compiler, ties, &dialect, |it| graph.people(it))
        {
            (files.people, files.rows) =
                (Some(LoadedFile { path, contents: Arc::new(sheet) }), Some(rows));
        }
        files
    }

    pub(crate) fn sheet(&self) -> Option<Arc<Sheet>> {
        self.people.as_ref().map(|people| people.contents.clone())
    }
}

fn dialect(compiler: &mut Compiler<'_>, file: &PopulationConfig, has_ties: bool) -> ReadOptions {
    let of_any = [
        file.decimal.as_ref().map(Spanned::span),
        file.missing.as_ref().map(Spanned::span),
        file.no_gaps.as_ref().map(Spanned::span),
        file.columns.first().map(|it| it.0.span()),
        file.recode.first().map(|it| it.0.span()),
    ];
    let of_people =
        [file.sheet.as_ref().map(Spanned::span), file.weight_column.as_ref().map(Spanned::span)];
    let idle = of_any.into_iter().filter(|_| !has_ties).chain(of_people).chain([file
        .resample
        .as_ref()
        .map(Spanned::span)
        .filter(|_| !has_ties)]);
    for span in idle.flatten().filter(|_| file.file.is_none()) {
        compiler.diagnostics.error(span, "this key has no effect without a `file`, or --people");
    }
    let lists = [
        file.missing.as_ref().map(|it| (it.span(), it.get_ref().len())),
        file.no_gaps.as_ref().map(|it| (it.span(), it.get_ref().len())),
    ];
    for (span, _) in lists.into_iter().flatten().filter(|it| it.1 > MAX_ENTRIES) {
        compiler.diagnostics.error(span, format!("this may have at most {MAX_ENTRIES} entries"));
    }
    let codes = file.missing.iter().flat_map(Spanned::get_ref);
    let columns = compiler.entries(&file.columns).into_iter();
    ReadOptions {
        block: "population",
        no_gaps: file
            .no_gaps
            .iter()
            .flat_map(Spanned::get_ref)
            .take(MAX_ENTRIES)
            .map(Text::to_string)
            .collect(),
        sheet: file.sheet.as_ref().map(Text::to_string),
        decimal: file.decimal.as_ref().map(|mark| (*mark.get_ref()).into()),
        missing: codes.take(MAX_ENTRIES).map(|code| code.get_ref().text.clone()).collect(),
        columns: columns.map(|(name, header)| (name.to_string(), header.to_string())).collect(),
    }
}

fn open<T>(
    compiler: &mut Compiler<'_>,
    key: &Text,
    dialect: &ReadOptions,
    read: impl FnOnce(&mut ReadContext<'_>) -> Result<T, String>,
) -> Option<LoadedFile<T>> {
    let (path, diagnostics) = (&compiler.diagnostics.path(key), &mut compiler.diagnostics);
    let contents = read(&mut ReadContext { path, dialect, remarks: &mut diagnostics.remarks });
    let path = path.display().to_string();
    let contents = contents
        .map_err(|problem| diagnostics.unreadable(format!("cannot read {path}: {problem}")));
    Some(LoadedFile { contents: contents.ok()?, path })
}
