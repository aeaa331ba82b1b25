//! A file or a folder of people, in any format.

use std::path::{Path, PathBuf};

use super::tool_formats;
use crate::context::{FileFormat, MAX_BYTES, ReadContext, ReadResult};
use crate::decoding::read_up_to;
use crate::graphs::graph::{ImportedEdge, ImportedGraph};
use crate::tables::delimited::DelimitedText;
use crate::tables::raw_table::{RawTable, check_bytes, named};
use crate::tables::sheet::{Sheet, SheetColumn, SheetColumnKind};
use crate::tables::{json, layout, parquet, xlsx};
use crate::wording::quoted;

const NAMES: [&str; 5] = ["name", "full_name", "fullname", "realname", "real_name"];
const FIRST_NAMES: [&str; 4] = ["first_name", "firstname", "given_name", "forename"];
const LAST_NAMES: [&str; 4] = ["last_name", "lastname", "family_name", "surname"];
const MAX_FILES: usize = 1_000_000;

/// The people, with any names in the column `name`, and who follows whom if the file says so.
pub fn read_people(reading: &mut ReadContext<'_>) -> ReadResult<(Sheet, Option<ImportedGraph>)> {
    let mut records = PeopleRecords { draft: RawTable::new("record"), formats: Vec::new() };
    let bytes = match reading.path.is_dir() {
        true => None,
        false => Some(read_up_to(reading.path, MAX_BYTES)?),
    };
    let format = bytes.as_deref().map(FileFormat::of).transpose()?;
    reading.check_sheet(format.as_ref())?;
    let mut sheet = match bytes.zip(format) {
        None => records.read_folder(reading.path).and_then(|()| records.into_sheet(reading)),
        Some((bytes, FileFormat::Parquet)) => {
            let (draft, is_kept) = parquet::read_draft(bytes)?;
            match named(parquet::typed(draft, reading), reading) {
                Ok(sheet) if is_kept => return Ok((sheet, None)),
                sheet => sheet,
            }
        }
        Some((bytes, FileFormat::Xlsx)) => {
            layout::table(xlsx::rows(&bytes, reading)?, reading)?.into_sheet(reading)
        }
        Some((bytes, FileFormat::Png)) => {
            records.read(bytes, reading.path).and_then(|()| records.into_sheet(reading))
        }
        Some((bytes, FileFormat::Text)) => match reading.text(bytes)? {
            text if json::is_json(&text) => {
                records.add(&text, reading.path).and_then(|()| records.into_sheet(reading))
            }
            text => read_delimited(text, reading)?.into_sheet(reading),
        },
    }?;
    if sheet.is_empty() || sheet.columns.is_empty() {
        return Err("it has no people".into());
    }
    let follows = oasis(&mut sheet, reading)?;
    join_names(&mut sheet);
    if let [column @ SheetColumn { name, kind: SheetColumnKind::Text(texts), .. }] =
        &sheet.columns[..]
        && texts.len() == sheet.len()
        && !(["name", "persona"].contains(&&**name) || column.is_identifier())
    {
        let name = quoted(name);
        reading.warn(format!(
            "its one column is {name}; if it is a list of names, put `name` above them"
        ));
    }
    Ok((sheet, follows))
}

fn read_delimited(text: String, reading: &mut ReadContext<'_>) -> ReadResult<RawTable> {
    if text.trim_start().starts_with('<') || crate::graphs::gml::is_gml(&text) {
        return Err("it is not a table; a graph is read with --ties".into());
    }
    let delimited = DelimitedText::new(&text, &['#']);
    let mut draft = layout::table(delimited.rows(), reading)?;
    draft.doubts_points = delimited.separator == Some(b';');
    if let [(header, cells)] = &draft.columns[..]
        && let words @ 2.. = header.split_whitespace().count()
        && cells
            .iter()
            .any(|it| it.as_text().split_whitespace().any(|it| it.parse::<f64>().is_ok()))
        && cells.iter().all(|cell| cell.as_text().split_whitespace().count() >= words)
    {
        return Err(format!(
            "its columns, {}, are set apart by spaces; use commas or tabs",
            quoted(header)
        ));
    }
    Ok(draft)
}

/// People from JSON, and the tools' formats that were met.
struct PeopleRecords {
    draft: RawTable,
    formats: Vec<&'static str>,
}

impl PeopleRecords {
    fn read_folder(&mut self, folder: &Path) -> ReadResult<()> {
        let (files, mut total) = (persona_files(folder)?, 0);
        if files.is_empty() {
            return Err("it is a folder with no personas: no JSON files, NAME/scratch.json or \
                        persona/NAME/profile"
                .into());
        }
        for file in files {
            let name = file.strip_prefix(folder).unwrap_or(&file).display();
            let within = |problem| format!("in {name}, {problem}");
            let bytes = read_up_to(&file, MAX_BYTES).map_err(within)?;
            total += bytes.len() as u64;
            check_bytes(total)?;
            self.read(bytes, &file).map_err(within)?;
        }
        Ok(())
    }

    fn read(&mut self, mut bytes: Vec<u8>, path: &Path) -> ReadResult<()> {
        if let FileFormat::Png = FileFormat::of(&bytes)? {
            bytes = tool_formats::card_in_png(&bytes)?;
        }
        self.add(&crate::decoding::decode(bytes, "", &mut Vec::new())?, path)
    }

    fn add(&mut self, text: &str, path: &Path) -> ReadResult<()> {
        let year =
            path.file_stem().and_then(|it| it.to_str()?.strip_prefix("year=")?.parse::<i32>().ok());
        json::each_object(text, &mut |object| {
            let (record, format) = tool_formats::record(object, year.map(f64::from));
            self.formats.extend(format.filter(|format| !self.formats.contains(format)));
            self.draft.push_record(self.draft.len() + 1, record)
        })
    }

    fn into_sheet(self, reading: &mut ReadContext<'_>) -> ReadResult<Sheet> {
        self.formats.iter().for_each(|format| reading.note(format!("read as {format}")));
        self.draft.into_sheet(reading)
    }
}

/// One for each person, in the order of their paths.
fn persona_files(folder: &Path) -> ReadResult<Vec<PathBuf>> {
    let entries = |folder: &Path| -> ReadResult<Vec<PathBuf>> {
        let all = folder
            .read_dir()
            .and_then(|all| all.take(MAX_FILES + 1).map(|it| Ok(it?.path())).collect());
        let mut all: Vec<PathBuf> =
            all.map_err(|error| format!("cannot list {}: {error}", folder.display()))?;
        if all.len() > MAX_FILES {
            return Err(format!("it has over {MAX_FILES} files, which is the limit"));
        }
        all.retain(|path| {
            path.file_name().is_some_and(|it| !it.to_string_lossy().starts_with('.'))
        });
        all.sort();
        Ok(all)
    };
    let is_persona = |path: &PathBuf| {
        path.extension().is_some_and(|end| {
            ["json", "jsonl", "png"].iter().any(|it| end.eq_ignore_ascii_case(it))
        })
    };
    let own = |person: &Path| match (person.join("scratch.json"), person.join("profile")) {
        (answers, _) if answers.is_file() => Ok(Some(answers)),
        // The first year's.
        (_, years) if years.is_dir() => Ok(entries(&years)?.into_iter().find(is_persona)),
        _ => Ok::<_, String>(None),
    };
    if let Some(file) = own(folder)? {
        return Ok(vec![file]);
    }
    let all =
        entries(&Some(folder.join("persona")).filter(|it| it.is_dir()).unwrap_or(folder.into()))?;
    let each = |path: PathBuf| match path.is_dir() {
        true => own(&path).transpose(),
        false => Some(path).filter(is_persona).map(Ok),
    };
    all.into_iter().filter_map(each).collect()
}

/// Gives OASIS's columns the usual names, and reads its lists of who is followed.
fn oasis(sheet: &mut Sheet, reading: &mut ReadContext<'_>) -> ReadResult<Option<ImportedGraph>> {
    let has = |sheet: &Sheet, names: &[&str]| names.iter().all(|name| sheet.column(name).is_some());
    if has(sheet, &["realname", "username", "persona"]) {
        reading.note("read as OASIS's Reddit profiles".into());
        if let Some(column) =
            (!has(sheet, &["occupation"])).then(|| sheet.take(&["profession"])).flatten()
        {
            sheet.put(SheetColumn { name: "occupation".into(), ..column });
        }
    }
    if !has(sheet, &["user_char", "username"]) || has(sheet, &["persona"]) {
        return Ok(None);
    }
    reading.note(
        "read as OASIS's Twitter profiles: the persona is `user_char`, or else `description`"
            .into(),
    );
    let parts = [sheet.take(&["user_char"]), sheet.take(&["description"])];
    sheet.take(&["previous_tweets"]);
    let texts = (0..sheet.len()).map(|row| parts.iter().flatten().find_map(|it| it.text(row)));
    sheet.put(SheetColumn::of_texts("persona", texts));
    let Some(lists) = sheet.take(&["following_agentid_list"]) else { return Ok(None) };
    let mut graph = ImportedGraph::default();
    for row in 0..sheet.len() {
        graph.node(&row.to_string())?;
    }
    for (row, list) in lists.texts().enumerate() {
        let list = list.unwrap_or_default();
        for id in list.split(['[', ']', ',', ' ', '\'', '"']).filter(|id| !id.is_empty()) {
            let place = || {
                format!("{} has {}, which is no row's number", sheet.place(row, &lists), quoted(id))
            };
            let to = graph.node(&id.parse::<u32>().map_err(|_| place())?.to_string())?;
            graph.push(ImportedEdge {
                is_directed: Some(true),
                ..ImportedEdge::new(row as u32, to)
            })?;
        }
    }
    Ok(Some(graph))
}

fn join_names(sheet: &mut Sheet) {
    let has_first = FIRST_NAMES.iter().any(|name| sheet.column(name).is_some());
    let parts = match sheet.take(&NAMES) {
        // Beside a first name, `name` may be only the last.
        Some(name) if has_first && name.texts().flatten().all(|it| !it.contains(' ')) => {
            [sheet.take(&FIRST_NAMES), sheet.take(&LAST_NAMES).or(Some(name))]
        }
        Some(name) if !has_first && name.texts().flatten().all(|it| !it.contains(' ')) => {
            [Some(name), sheet.take(&LAST_NAMES)]
        }
        Some(name) => [Some(name), None],
        None if has_first => [sheet.take(&FIRST_NAMES), sheet.take(&LAST_NAMES)],
        None => return,
    };
    let name = |row| {
        let parts: Vec<String> = parts.iter().flatten().filter_map(|part| part.text(row)).collect();
        Some(parts.iter().flat_map(|part| part.split_whitespace()).collect::<Vec<_>>().join(" "))
    };
    let names = SheetColumn::of_texts("name", (0..sheet.len()).map(name));
    sheet.columns.insert(0, names);
}
