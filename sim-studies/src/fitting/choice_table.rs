//! Reads a table of people's choices: whose each row is, and how much it counts.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use rand::seq::SliceRandom;
use sim_core::{RngDomain, RngKey};
use sim_import::wording::{counted, quoted, unknown};
use sim_import::{
    ReadContext, ReadOptions, Remarks, Sheet, SheetColumn, SheetColumnKind, TextEncoding,
    column_name, read_sheet,
};
use sim_worlds::WEIGHT_COLUMNS;

use super::options::TableOptions;

/// The usual names of a column that identifies people, with or without `_id` after them.
const PERSON_COLUMNS: [&str; 6] =
    ["person", "participant", "respondent", "subject", "id", "player"];

/// A column that tells fewer people apart than this is probably something else.
const FEW_PEOPLE: usize = 5;

/// A table of choices. Its errors are phrases that are written to follow the file's name.
pub(super) struct ChoiceTable {
    /// Every column but those of the people and the weights.
    pub(super) sheet: Sheet,
    /// The rows that are used: those of the sampled people, with a weight above 0.
    pub(super) rows: Vec<usize>,
    /// The number of each row's person, for every row of the sheet.
    pub(super) people: Vec<usize>,
    /// The name of the column that told the people apart.
    pub(super) person_column: Option<String>,
    /// Each person's weight, which is the mean of their rows'.
    pub(super) weights: Vec<f64>,
    pub(super) remarks: Remarks,
}

impl ChoiceTable {
    /// Reads the file. The world needs the columns `numbers` as numbers, and not as their labels.
    pub(super) fn read(
        path: &Path,
        options: &TableOptions,
        numbers: Vec<String>,
        seed: u64,
    ) -> Result<Self, String> {
        let read_options = ReadOptions {
            sheet: options.sheet.clone(),
            encoding: options.encoding.as_deref().map(TextEncoding::named).transpose()?,
            decimal: options.decimal,
            missing: options.missing.clone(),
            columns: options
                .columns
                .iter()
                .map(|(name, header)| (column_name(name), header.clone()))
                .collect(),
            numbers,
            ..ReadOptions::default()
        };
        let mut remarks = Remarks::default();
        let mut sheet =
            read_sheet(&mut ReadContext { path, options: &read_options, remarks: &mut remarks })?;
        recode(&mut sheet, &options.recode)?;
        let mut note = |note: String| remarks.notes.push(format!("{}: {note}", path.display()));

        let usual = PERSON_COLUMNS.iter().flat_map(|name| [name.to_string(), format!("{name}_id")]);
        let person_column = take_column(&mut sheet, &options.person, usual)?;
        let people = match &person_column {
            Some(column) => number_people(&sheet, column)?,
            None => (0..sheet.len()).collect(),
        };
        let count = people.iter().max().map_or(0, |last| last + 1);
        note(match &person_column {
            Some(column) => {
                format!("{} tells {} apart", quoted(&column.name), counted(count, "person"))
            }
            None => {
                "each row is taken for another person; --person names a column that says otherwise"
                    .into()
            }
        });

        let weight_column =
            take_column(&mut sheet, &options.weight, WEIGHT_COLUMNS.map(String::from).into_iter())?;
        let mut sums = vec![[0.0; 2]; count];
        for (row, &person) in people.iter().enumerate() {
            sums[person][0] +=
                weight_column.as_ref().map_or(Ok(1.0), |column| weight(&sheet, column, row))?;
            sums[person][1] += 1.0;
        }
        let weights: Vec<f64> = sums.iter().map(|[sum, rows]| sum / rows).collect();
        if let Some(column) = &weight_column {
            note(format!(
                "{} counts as a survey weight; --weight false turns that off",
                quoted(&column.name)
            ));
        }

        let mut kept: Vec<usize> = (0..count).filter(|&person| weights[person] > 0.0).collect();
        kept.shuffle(&mut RngKey::new(seed, RngDomain::new("fit sample"), 0).stream());
        let kept: IndexSet<_> =
            kept.into_iter().take(options.sample.unwrap_or(usize::MAX)).collect();
        let rows = (0..sheet.len()).filter(|&row| kept.contains(&people[row])).collect();
        let person_column = person_column.map(|column| column.name);
        if let Some(name) = person_column.as_ref().filter(|_| count < FEW_PEOPLE) {
            remarks.warnings.push(format!(
                "{}: `{name}` has only {}; if those are seats or roles, name the people's column with --person",
                path.display(),
                counted(count, "value")
            ));
        }
        Ok(Self { sheet, rows, people, person_column, weights, remarks })
    }
}

/// Finds a column by its header, as a user writes it.
pub(super) fn find_column<'a>(sheet: &'a Sheet, header: &str) -> Result<&'a SheetColumn, String> {
    let name = column_name(header);
    let known = sheet.columns.iter().map(|column| &*column.name);
    sheet.column(&name).ok_or_else(|| unknown("column", &name, known))
}

/// Removes the column that the user has `named`, or else the first with a `usual` name.
fn take_column(
    sheet: &mut Sheet,
    named: &Option<String>,
    mut usual: impl Iterator<Item = String>,
) -> Result<Option<SheetColumn>, String> {
    let name = match named.as_deref() {
        Some("false") => None,
        Some(header) => Some(find_column(sheet, header)?.name.clone()),
        None => usual.find(|name| sheet.column(name).is_some()),
    };
    Ok(name.and_then(|name| sheet.take(&[&name])))
}

/// Numbers the people from 0, in the order of their first rows.
fn number_people(sheet: &Sheet, column: &SheetColumn) -> Result<Vec<usize>, String> {
    let mut ids = IndexSet::new();
    let number = |row| match column.value(row) {
        Some(id) => Ok(ids.insert_full(id.to_bits()).0),
        None => Err(format!("{} is empty, so the row is nobody's", sheet.place(row, column))),
    };
    (0..sheet.len()).map(number).collect()
}

fn weight(sheet: &Sheet, column: &SheetColumn, row: usize) -> Result<f64, String> {
    let number = column.text(row).and_then(|text| text.parse().ok());
    number.filter(|weight| (0.0..1e15).contains(weight)).ok_or_else(|| {
        let text = column.text(row).map_or("empty".into(), |text| quoted(&text));
        format!("{} is {text}, and a weight is a number of at least 0; --weight names another column, or `false`", sheet.place(row, column))
    })
}

/// Replaces the values that `pairs` name, whatever their letter case. An empty one is a gap.
fn recode(sheet: &mut Sheet, pairs: &[(String, String)]) -> Result<(), String> {
    let mut by_column = IndexMap::<String, IndexMap<String, &String>>::new();
    for (key, new) in pairs {
        // Both a header and a value may have dots, so the longest header that fits is taken.
        let mut splits = key.rmatch_indices('.').map(|(dot, _)| (&key[..dot], &key[dot + 1..]));
        let fitting = splits.find(|(header, _)| find_column(sheet, header).is_ok());
        let (header, old) = fitting
            .or(key.rsplit_once('.'))
            .ok_or_else(|| format!("--recode takes COLUMN.VALUE=NEW, and not {}", quoted(key)))?;
        let column = find_column(sheet, header)?;
        // A column of `true` and `false` reads as `yes` and `no`.
        let old = match (&column.kind, &*old.to_lowercase()) {
            (SheetColumnKind::Truth, "true") => "yes".into(),
            (SheetColumnKind::Truth, "false") => "no".into(),
            (_, lower) => lower.to_owned(),
        };
        let texts: IndexSet<_> = column.texts().flatten().map(|text| text.to_lowercase()).collect();
        if !texts.contains(&old) {
            let problem = unknown("value", &old, texts.iter().map(String::as_str));
            return Err(format!("in the column {}, {problem}", quoted(&column.name)));
        }
        by_column.entry(column.name.clone()).or_default().insert(old, new);
    }
    for column in &mut sheet.columns {
        if let Some(changes) = by_column.get(&column.name) {
            let changed =
                |text: String| changes.get(&text.to_lowercase()).map_or(text, |&new| new.clone());
            let texts: Vec<_> = column.texts().map(|text| text.map(changed)).collect();
            *column = SheetColumn::from_texts(&column.name, texts.into_iter());
        }
    }
    Ok(())
}
