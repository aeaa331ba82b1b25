//! Says how a file of people was read. It waits until the world is compiled, and then speaks only of
//! the columns that the world uses.

use sim_core::Attribute;
use sim_import::wording::{counted, listed, quoted};
use sim_import::{Remarks, SheetColumnKind};

use crate::compile::Compiler;

pub(crate) struct FileReport {
    pub(crate) path: String,
    pub(crate) rows: usize,
    /// The world's attributes that the file does not have.
    pub(crate) lacking: Vec<String>,
    pub(crate) columns: Vec<ColumnReport>,
    /// The report goes after this many of the world's notes.
    pub(crate) notes_before: usize,
}

pub(crate) struct ColumnReport {
    pub(crate) name: String,
    /// The column's name in the file, if the world has another use for that.
    pub(crate) renamed_from: Option<String>,
    /// Whether the column is the people's names, or one of the world's attributes or stats.
    pub(crate) is_declared: bool,
    pub(crate) kind: SheetColumnKind,
    pub(crate) gaps: usize,
    pub(crate) remarks: Remarks,
}

impl FileReport {
    /// Adds the notes and warnings. Call it once every expression and sentence is compiled.
    pub(crate) fn write(&self, compiler: &mut Compiler<'_>) {
        let is_used = |column: &&ColumnReport| {
            column.is_declared
                || column.name == Attribute::PERSONA
                || compiler.names.is_used(&column.name)
        };
        let used: Vec<&ColumnReport> = self.columns.iter().filter(is_used).collect();
        let list = |describe: &dyn Fn(&ColumnReport) -> Option<String>| {
            listed(used.iter().filter_map(|column| describe(column)), 20)
        };
        let stays_gap = |column: &ColumnReport| {
            let attributes = &compiler.catalog.attributes;
            attributes.iter().any(|attribute| attribute.name == column.name && attribute.has_gaps)
        };
        let gaps = |column: &ColumnReport| {
            (column.gaps > 0).then(|| format!("`{}` ({})", column.name, column.gaps))
        };
        let with_kind = |column: &ColumnReport| {
            let kind = match column.kind {
                SheetColumnKind::Number => "numbers",
                SheetColumnKind::Truth => "true or false",
                SheetColumnKind::Text(_) => "text",
            };
            (!column.is_declared).then(|| format!("`{}` ({kind})", column.name))
        };
        // The world uses these names, so a reader could take it to use the columns.
        let renamed = self.columns.iter().filter_map(|column| {
            Some(format!("`{}` as `{}`", column.renamed_from.as_ref()?, column.name))
        });
        let unused = self.columns.len() - used.len();
        let lists = [
            (
                "it gives the world's",
                list(&|column| {
                    (column.is_declared && column.name != "name").then(|| quoted(&column.name))
                }),
            ),
            (
                "sampled, since it lacks them:",
                listed(self.lacking.iter().map(|name| quoted(name)), 20),
            ),
            ("the world has other uses for some names, so it keeps", listed(renamed, 12)),
            ("the world also uses", list(&with_kind)),
            (
                "gaps are filled as the world says in",
                list(&|column| gaps(column).filter(|_| !stays_gap(column))),
            ),
            ("gaps stay gaps in", list(&|column| gaps(column).filter(|_| stays_gap(column)))),
            (
                "kept in `agents`, and not used by the world:",
                if unused > 0 { counted(unused, "column") } else { String::new() },
            ),
        ];
        let lists = lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(start, list)| format!("{start} {list}"));
        let notes = [counted(self.rows, "person")].into_iter().chain(lists);
        let notes = notes.chain(used.iter().flat_map(|column| column.remarks.notes.clone()));
        let about = |remark: String| format!("{}: {remark}", self.path);
        let warnings = used.iter().flat_map(|column| column.remarks.warnings.clone());
        let diagnostics = &mut compiler.diagnostics;
        diagnostics.remarks.notes.splice(self.notes_before..self.notes_before, notes.map(about));
        warnings.map(about).for_each(|warning| diagnostics.warn_of_cause(warning));
    }
}
