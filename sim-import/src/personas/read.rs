//! Reads a file or a folder of people, in any format.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::tool_formats;
use crate::context::{ReadContext, ReadResult, check_bytes};
use crate::file_format::{FileFormat, read_unpacked};
use crate::graphs::graph::{ImportedEdge, ImportedGraph};
use crate::graphs::text_format::GraphFormat;
use crate::tables::json;
use crate::tables::raw_table::RawTable;
use crate::tables::read::{FileContents, read_contents, read_delimited};
use crate::tables::sheet::{Sheet, SheetColumn, SheetColumnKind};
use crate::wording::quoted;

const NAMES: [&str; 5] = ["name", "full_name", "fullname", "realname", "real_name"];
const FIRST_NAMES: [&str; 4] = ["first_name", "firstname", "given_name", "forename"];
const LAST_NAMES: [&str; 4] = ["last_name", "lastname", "family_name", "surname"];
const MAX_FILES: usize = 1_000_000;

/// Reads people, and puts their names, if any, in the column `name`. Also returns who follows whom,
/// if the file says so.
pub fn read_people(context: &mut ReadContext<'_>) -> ReadResult<(Sheet, Option<ImportedGraph>)> {
    let mut records = PeopleRecords { table: RawTable::new("record"), formats: Vec::new() };
    let contents = match context.path.is_dir() {
        true => None,
        false => Some(read_contents(read_unpacked(context.path)?, context)?),
    };
    let mut sheet = match contents {
        None => {
            context.check_sheet(false)?;
            records.read_folder(context).and_then(|()| records.into_sheet(context))
        }
        Some(FileContents::Stored(sheet)) => return Ok((sheet, None)),
        Some(FileContents::Table(sheet)) => Ok(sheet),
        Some(FileContents::Png(bytes)) => {
            records.read(bytes, context.path, context).and_then(|()| records.into_sheet(context))
        }
        Some(FileContents::Text(text)) if json::is_json(&text) => {
            records.add(&text, context.path).and_then(|()| records.into_sheet(context))
        }
        Some(FileContents::Text(text)) => match GraphFormat::detect(&text) {
            Ok(Some(format)) if format != GraphFormat::NetworkxText => {
                Err("it is not a table; a graph is read with --ties".into())
            }
            _ => read_delimited(text, context)?.into_sheet(context),
        },
    }?;
    if sheet.is_empty() || sheet.columns.is_empty() {
        return Err("it has no people".into());
    }
    if let (Some(events), Some(ids)) = (sheet.column("redcap_event_name"), sheet.columns.first())
        && ids.texts().collect::<HashSet<_>>().len() < sheet.len()
    {
        return Err(format!(
            "it has a row for each person and {}, so a person would come twice; export one event",
            quoted(&events.name)
        ));
    }
    let follows = convert_oasis(&mut sheet, context)?;
    join_names(&mut sheet);
    if let [column @ SheetColumn { name, kind: SheetColumnKind::Text(texts), .. }] =
        &sheet.columns[..]
        && texts.len() == sheet.len()
        && !(["name", "persona"].contains(&&**name) || column.is_identifier())
    {
        let name = quoted(name);
        context.warn(format!(
            "its one column is {name}; if it is a list of names, put `name` above them"
        ));
    }
    Ok((sheet, follows))
}

/// Collects people from JSON, and a description of each tool's format that was found.
struct PeopleRecords {
    table: RawTable,
    formats: Vec<&'static str>,
}

impl PeopleRecords {
    fn read_folder(&mut self, context: &mut ReadContext<'_>) -> ReadResult<()> {
        let folder = context.path;
        let files = persona_files(folder)?;
        let mut total_bytes = 0;
        if files.is_empty() {
            return Err("it is a folder with no personas: no JSON files, NAME/scratch.json or \
                        persona/NAME/profile"
                .into());
        }
        for file in files {
            let name = file.strip_prefix(folder).unwrap_or(&file).display();
            let name_file = |problem| format!("in {name}, {problem}");
            let bytes = read_unpacked(&file).map_err(name_file)?;
            total_bytes += bytes.len() as u64;
            check_bytes(total_bytes)?;
            self.read(bytes, &file, context).map_err(name_file)?;
        }
        Ok(())
    }

    fn read(
        &mut self,
        mut bytes: Vec<u8>,
        path: &Path,
        context: &mut ReadContext<'_>,
    ) -> ReadResult<()> {
        if let FileFormat::Png = FileFormat::detect(&bytes)? {
            bytes = tool_formats::card_in_png(&bytes)?;
        }
        self.add(&context.decode(bytes)?, path)
    }

    fn add(&mut self, text: &str, path: &Path) -> ReadResult<()> {
        let year = path
            .file_stem()
            .and_then(|stem| stem.to_str()?.strip_prefix("year=")?.parse::<i32>().ok());
        json::for_each_object(text, &mut |object| {
            let (record, format) = tool_formats::to_record(object, year.map(f64::from));
            self.formats.extend(format.filter(|format| !self.formats.contains(format)));
            self.table.push_record(self.table.len() + 1, record)
        })
    }

    fn into_sheet(self, context: &mut ReadContext<'_>) -> ReadResult<Sheet> {
        self.formats.iter().for_each(|format| context.note(format!("read as {format}")));
        self.table.into_sheet(context)
    }
}

/// Lists the persona files in a folder, one for each person, sorted by path.
fn persona_files(folder: &Path) -> ReadResult<Vec<PathBuf>> {
    let entries = |folder: &Path| -> ReadResult<Vec<PathBuf>> {
        let paths = folder.read_dir().and_then(|listing| {
            listing.take(MAX_FILES + 1).map(|entry| Ok(entry?.path())).collect()
        });
        let mut paths: Vec<PathBuf> =
            paths.map_err(|error| format!("cannot list {}: {error}", folder.display()))?;
        if paths.len() > MAX_FILES {
            return Err(format!("it has over {MAX_FILES} files, which is the limit"));
        }
        paths.retain(|path| {
            path.file_name().is_some_and(|name| !name.to_string_lossy().starts_with('.'))
        });
        paths.sort();
        Ok(paths)
    };
    let is_persona = |path: &PathBuf| {
        path.extension().is_some_and(|extension| {
            ["json", "jsonl", "png"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        })
    };
    let persona_file = |person: &Path| match (person.join("scratch.json"), person.join("profile")) {
        (answers, _) if answers.is_file() => Ok(Some(answers)),
        // Agentopia has a profile for each year, and the first is used.
        (_, years) if years.is_dir() => Ok(entries(&years)?.into_iter().find(is_persona)),
        _ => Ok::<_, String>(None),
    };
    if let Some(file) = persona_file(folder)? {
        return Ok(vec![file]);
    }
    let paths = entries(
        &Some(folder.join("persona")).filter(|personas| personas.is_dir()).unwrap_or(folder.into()),
    )?;
    let file_of_entry = |path: PathBuf| match path.is_dir() {
        true => persona_file(&path).transpose(),
        false => Some(path).filter(is_persona).map(Ok),
    };
    paths.into_iter().filter_map(file_of_entry).collect()
}

/// Gives OASIS's columns the usual names, and reads its lists of who is followed.
fn convert_oasis(
    sheet: &mut Sheet,
    context: &mut ReadContext<'_>,
) -> ReadResult<Option<ImportedGraph>> {
    let has = |sheet: &Sheet, names: &[&str]| names.iter().all(|name| sheet.column(name).is_some());
    if has(sheet, &["realname", "username", "persona"]) {
        context.note("read as OASIS's Reddit profiles".into());
        if let Some(column) =
            (!has(sheet, &["occupation"])).then(|| sheet.take(&["profession"])).flatten()
        {
            sheet.put(SheetColumn { name: "occupation".into(), ..column });
        }
    }
    if !has(sheet, &["user_char", "username"]) || has(sheet, &["persona"]) {
        return Ok(None);
    }
    context.note(
        "read as OASIS's Twitter profiles: the persona is `user_char`, or else `description`"
            .into(),
    );
    let parts = [sheet.take(&["user_char"]), sheet.take(&["description"])];
    sheet.take(&["previous_tweets"]);
    let texts = (0..sheet.len()).map(|row| parts.iter().flatten().find_map(|part| part.text(row)));
    sheet.put(SheetColumn::from_texts("persona", texts));
    let Some(lists) = sheet.take(&["following_agentid_list"]) else { return Ok(None) };
    let mut graph = ImportedGraph::default();
    for row in 0..sheet.len() {
        graph.node(&row.to_string())?;
    }
    for (row, list) in lists.texts().enumerate() {
        let list = list.unwrap_or_default();
        for id in list.split(['[', ']', ',', ' ', '\'', '"']).filter(|id| !id.is_empty()) {
            let problem = || {
                format!("{} has {}, which is no row's number", sheet.place(row, &lists), quoted(id))
            };
            let to = graph.node(&id.parse::<u32>().map_err(|_| problem())?.to_string())?;
            graph.push(ImportedEdge {
                is_directed: Some(true),
                ..ImportedEdge::new(row as u32, to)
            })?;
        }
    }
    Ok(Some(graph))
}

/// Combines the columns of full, first and last names into `name`, which becomes the first column.
fn join_names(sheet: &mut Sheet) {
    let has_first = FIRST_NAMES.iter().any(|name| sheet.column(name).is_some());
    let parts = match sheet.take(&NAMES) {
        // If there is a column of first names, `name` may hold only the last name.
        Some(name) if has_first && name.texts().flatten().all(|text| !text.contains(' ')) => {
            [sheet.take(&FIRST_NAMES), sheet.take(&LAST_NAMES).or(Some(name))]
        }
        Some(name) if !has_first && name.texts().flatten().all(|text| !text.contains(' ')) => {
            [Some(name), sheet.take(&LAST_NAMES)]
        }
        Some(name) => [Some(name), None],
        None if has_first => [sheet.take(&FIRST_NAMES), sheet.take(&LAST_NAMES)],
        None => [gephi_labels(sheet), None],
    };
    let is_tidy = |text: &String| {
        text.split(' ').all(|word| !word.is_empty() && !word.contains(char::is_whitespace))
    };
    match parts {
        [None, None] => return,
        [Some(SheetColumn { kind: SheetColumnKind::Text(ref texts), .. }), None]
            if texts.iter().all(is_tidy) =>
        {
            let names = parts.into_iter().flatten();
            sheet
                .columns
                .splice(..0, names.map(|names| SheetColumn { name: "name".into(), ..names }));
            return;
        }
        _ => {}
    }
    let name = |row| {
        let parts: Vec<String> = parts.iter().flatten().filter_map(|part| part.text(row)).collect();
        Some(parts.iter().flat_map(|part| part.split_whitespace()).collect::<Vec<_>>().join(" "))
    };
    let mut names = SheetColumn::from_texts("name", (0..sheet.len()).map(name));
    names
        .remarks
        .warnings
        .extend(parts.into_iter().flatten().flat_map(|part| part.remarks.warnings));
    sheet.columns.insert(0, names);
}

/// Returns the names in Gephi's table of nodes, which starts with `Id` and `Label`. A `label` whose
/// values repeat much is a class, and no name.
fn gephi_labels(sheet: &Sheet) -> Option<SheetColumn> {
    let [id, label @ SheetColumn { kind: SheetColumnKind::Text(texts), .. }, ..] =
        &sheet.columns[..]
    else {
        return None;
    };
    let are_names = texts.len() * 10 >= label.given().count() * 8;
    (id.name == "id" && label.name == "label" && are_names).then(|| label.clone())
}
