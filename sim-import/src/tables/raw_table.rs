//! Holds a table's cells as its file has them, and infers each column's name and type.

use std::collections::HashMap;

use super::cell::RawCell;
use super::sheet::{RowLocations, Sheet, SheetColumn, SheetColumnKind};
use crate::column_names::column_name;
use crate::context::{
    DecimalMark, MAX_BYTES, MAX_CELLS, MAX_COLUMNS, MAX_ROWS, ReadContext, ReadResult,
};
use crate::wording::{quoted, unknown};

pub(crate) struct RawTable {
    /// Each column is a header and its cells. A column that ends early has gaps in the remaining
    /// rows.
    pub(crate) columns: Vec<(String, Vec<RawCell>)>,
    pub(crate) locations: RowLocations,
    /// This is true if the format makes "1.234" ambiguous, as in a file with semicolons.
    pub(crate) points_are_ambiguous: bool,
    by_header: HashMap<String, usize>,
    bytes: u64,
}

impl RawTable {
    /// Creates an empty table. Messages call each of its rows a `noun`.
    pub(crate) fn new(noun: &'static str) -> Self {
        Self {
            columns: Vec::new(),
            locations: RowLocations { noun, numbers: Vec::new() },
            points_are_ambiguous: false,
            by_header: HashMap::new(),
            bytes: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.locations.numbers.len()
    }

    /// Returns the index of the column with this header, and adds the column if it is new.
    pub(crate) fn column(&mut self, header: &str) -> ReadResult<usize> {
        if let Some(&known) = self.by_header.get(header) {
            return Ok(known);
        } else if self.columns.len() == MAX_COLUMNS {
            return Err(format!("it has over {MAX_COLUMNS} columns, which is the limit"));
        }
        self.by_header.insert(header.into(), self.columns.len());
        self.columns.push((header.into(), Vec::new()));
        Ok(self.columns.len() - 1)
    }

    /// Adds a row, which has this `number` in its file. Each cell comes with its column's index.
    pub(crate) fn push(
        &mut self,
        number: usize,
        cells: impl Iterator<Item = (usize, RawCell)>,
    ) -> ReadResult<()> {
        let row = self.len();
        check_size(row + 1, self.columns.len())?;
        self.locations.numbers.push(number as u32);
        for (column, cell) in cells.filter(|(_, cell)| cell.is_filled()) {
            let (header, cells) = &mut self.columns[column];
            if cells.len() > row {
                return Err(format!(
                    "{} has {} twice",
                    self.locations.describe(row),
                    quoted(header)
                ));
            }
            self.bytes += cell.as_text().len() as u64;
            cells.resize(row, RawCell::Empty);
            cells.push(cell);
        }
        check_bytes(self.bytes)
    }

    /// Adds a row whose cells name their own columns.
    pub(crate) fn push_record(
        &mut self,
        number: usize,
        record: Vec<(String, RawCell)>,
    ) -> ReadResult<()> {
        let cells = record.into_iter().map(|(header, cell)| Ok((self.column(&header)?, cell)));
        let cells: Vec<_> = cells.collect::<ReadResult<_>>()?;
        self.push(number, cells.into_iter())
    }

    /// Pads every column to its full length, and empties the cells that hold a code for a gap. In a
    /// `no_gaps` column, empty cells become "none" instead.
    pub(crate) fn fill_gaps(&mut self, context: &ReadContext<'_>) {
        let rows = self.len();
        let codes = &context.options.missing;
        let codes: Vec<RawCell> = codes.iter().map(|code| RawCell::text(code)).collect();
        for (header, cells) in &mut self.columns {
            cells.resize(rows, RawCell::Empty);
            if context.options.has_no_gaps(header) {
                let blank = cells.iter_mut().filter(|cell| !cell.is_filled());
                blank.for_each(|cell| *cell = RawCell::text("none"));
                continue;
            }
            for cell in cells
                .iter_mut()
                .filter(|cell| codes.iter().any(|code| matches_gap_code(cell, code)))
            {
                *cell = RawCell::Empty;
            }
        }
    }

    /// Infers each column's type, parses its values, and names it.
    pub(crate) fn into_sheet(mut self, context: &mut ReadContext<'_>) -> ReadResult<Sheet> {
        self.fill_gaps(context);
        let columns =
            self.columns.iter_mut().filter(|(header, _)| !context.options.has_no_gaps(header));
        columns.for_each(|(_, cells)| drop_currency(cells));
        let marks: Vec<_> =
            self.columns.iter().map(|(_, cells)| find_decimal_marks(cells)).collect();
        let has_mark = [0, 1].map(|mark| marks.iter().flatten().any(|rows| rows[mark].is_some()));
        let default_mark = context.options.decimal.or(match has_mark {
            [true, false] => Some(DecimalMark::Point),
            [false, true] => Some(DecimalMark::Comma),
            _ => None,
        });
        let mut columns = Vec::new();
        for ((header, cells), marks) in std::mem::take(&mut self.columns).into_iter().zip(marks) {
            let place =
                |row| format!("{}, column {}", self.locations.describe(row), quoted(&header));
            let column = RawColumn { cells: &cells, place: &place };
            let (kind, values) = match marks {
                _ if context.options.has_no_gaps(&header) => {
                    let texts = SheetColumn::from_texts(
                        "",
                        cells.iter().map(|cell| Some(cell.to_string())),
                    );
                    (texts.kind, texts.values)
                }
                Some(marks) => (
                    SheetColumnKind::Number,
                    column.numbers(marks, default_mark, self.points_are_ambiguous, context)?,
                ),
                None => column.booleans_or_texts(context),
            };
            columns.push(SheetColumn { name: header, kind, values });
        }
        name_columns(Sheet { columns, locations: self.locations }, context)
    }
}

pub(crate) fn check_size(rows: usize, columns: usize) -> ReadResult<()> {
    let limits = [
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows.saturating_mul(columns), MAX_CELLS, "cells"),
    ];
    let exceeded = limits.into_iter().find(|(count, limit, _)| count > limit);
    exceeded.map_or(Ok(()), |(_, limit, what)| {
        Err(format!("it has over {limit} {what}, which is the limit"))
    })
}

pub(crate) fn check_bytes(bytes: u64) -> ReadResult<()> {
    match bytes {
        ..=MAX_BYTES => Ok(()),
        _ => Err(format!("it unpacks to over {} MiB, which is the limit", MAX_BYTES >> 20)),
    }
}

fn matches_gap_code(cell: &RawCell, code: &RawCell) -> bool {
    cell == code || code.as_numbers()[0].is_some_and(|code| cell.as_numbers().contains(&Some(code)))
}

/// Turns a column of amounts in one currency into a column of numbers.
fn drop_currency(cells: &mut [RawCell]) {
    let mut amounts = cells.iter().filter(|cell| !cell.is_number() && !cell.is_gap_among_numbers());
    let sign = |cell: &RawCell| cell.as_money().map(|(sign, _)| sign);
    if amounts
        .next()
        .and_then(sign)
        .is_some_and(|first| amounts.all(|cell| sign(cell) == Some(first)))
    {
        for cell in cells {
            if let Some((_, number)) = cell.as_money() {
                *cell = number;
            }
        }
    }
}

/// Finds the first row that needs a decimal point, and the first that needs a decimal comma.
/// Returns `None` if the column is not numeric.
fn find_decimal_marks(cells: &[RawCell]) -> Option<[Option<usize>; 2]> {
    let mut marks = [None; 2];
    let mut has_number = false;
    for (row, cell) in cells.iter().enumerate() {
        match cell.as_numbers() {
            [None, None] if cell.is_gap_among_numbers() => continue,
            [None, None] => return None,
            _ if cell.is_code() => return None,
            [Some(_), Some(_)] => {}
            [point, _] => _ = marks[usize::from(point.is_none())].get_or_insert(row),
        }
        has_number = true;
    }
    has_number.then_some(marks)
}

/// Parses one column's cells. `place` describes a row's location for messages.
struct RawColumn<'a> {
    cells: &'a [RawCell],
    place: &'a dyn Fn(usize) -> String,
}

impl RawColumn<'_> {
    fn describe_cell(&self, row: usize) -> String {
        format!("{} has {}", (self.place)(row), quoted(&self.cells[row].to_string()))
    }

    /// Parses a numeric column. `default_mark` applies if no cell shows which decimal mark it uses.
    fn numbers(
        &self,
        marks: [Option<usize>; 2],
        default_mark: Option<DecimalMark>,
        points_are_ambiguous: bool,
        context: &mut ReadContext<'_>,
    ) -> ReadResult<Vec<f64>> {
        let mark = match (marks, context.options.decimal) {
            ([Some(point), Some(comma)], _) => {
                let point = self.describe_cell(point);
                let comma = self.describe_cell(comma);
                return Err(format!("{point}, but {comma}; use one decimal mark"));
            }
            ([Some(row), _], Some(DecimalMark::Comma))
            | ([_, Some(row)], Some(DecimalMark::Point)) => {
                return Err(format!(
                    "{}, which `population.decimal` rules out",
                    self.describe_cell(row)
                ));
            }
            ([Some(_), _], _) => Some(DecimalMark::Point),
            ([_, Some(_)], _) => Some(DecimalMark::Comma),
            _ => default_mark,
        };
        if let ([_, Some(row)], false, None) =
            (marks, points_are_ambiguous, context.options.decimal)
        {
            context.note(format!(
                "{}, so that column is read with decimal commas",
                self.describe_cell(row)
            ));
        }
        // Reading "52.000" as 52 deserves a warning if the mark was inferred from another column,
        // or if this column also has whole numbers such as "950".
        let has_whole = || {
            self.cells
                .iter()
                .any(|cell| cell.as_text().parse::<u32>().is_ok_and(|number| number > 1))
        };
        let is_fraction = |cell: &RawCell| match (cell.as_text().contains(','), mark) {
            (true, mark) => mark == Some(DecimalMark::Comma),
            (false, Some(DecimalMark::Comma)) => false,
            (false, mark) if points_are_ambiguous => mark.is_some(),
            (false, _) => cell.as_text().ends_with('0'),
        };
        let is_ambiguous =
            |cell: &RawCell| cell.as_numbers()[0] != cell.as_numbers()[1] && is_fraction(cell);
        if let ([None, None], None) = (marks, context.options.decimal)
            && let Some(row) = self.cells.iter().position(is_ambiguous)
            && (points_are_ambiguous || mark == Some(DecimalMark::Comma) || has_whole())
        {
            context.warn(format!(
                "{}, which is read as having three decimals; if the mark sets thousands apart, take \
                 it out, or name the other one in `population.decimal`",
                self.describe_cell(row)
            ));
        }
        let value = |(row, cell): (usize, &RawCell)| match (cell.as_numbers(), mark) {
            ([_, comma], Some(DecimalMark::Comma)) => Ok(comma.unwrap_or(f64::NAN)),
            ([Some(point), Some(comma)], None)
                if point != comma && (points_are_ambiguous || cell.as_text().contains(',')) =>
            {
                Err(format!(
                    "{}, which could be {point} or {comma}; say which mark is the decimal one, \
                     with --set population.decimal=. or --set population.decimal=,",
                    self.describe_cell(row)
                ))
            }
            ([point, _], _) => Ok(point.unwrap_or(f64::NAN)),
        };
        self.cells.iter().enumerate().map(value).collect()
    }

    fn booleans_or_texts(&self, context: &mut ReadContext<'_>) -> (SheetColumnKind, Vec<f64>) {
        let present = self.cells.iter().filter(|cell| !cell.is_gap_among_numbers());
        let mut booleans = present.clone().map(RawCell::as_bool).peekable();
        if booleans.peek().is_some() && booleans.all(|truth| truth.is_some()) {
            let value = |cell: &RawCell| cell.as_bool().map_or(f64::NAN, f64::from);
            return (SheetColumnKind::Truth, self.cells.iter().map(value).collect());
        }
        let is_number = |cell: &RawCell| cell.is_number() || cell.as_money().is_some();
        let is_text = |cell: &RawCell| !is_number(cell) && !cell.is_gap_among_numbers();
        if let Some(row) = self.cells.iter().position(is_text)
            && present.clone().filter(|cell| is_number(cell)).count() * 2 > present.count()
        {
            context.warn(format!(
                "{} among numbers, so the whole column is text; if that stands for a gap, list it \
                 in `population.missing`",
                self.describe_cell(row)
            ));
        }
        let texts = self.cells.iter().map(|cell| (!cell.is_gap()).then(|| cell.to_string()));
        let SheetColumn { kind, values, .. } = SheetColumn::from_texts("", texts);
        if let SheetColumnKind::Text(texts) = &kind
            && texts.len() < values.len().min(1000)
        {
            let mut seen = HashMap::new();
            let near_duplicate = texts.iter().enumerate().find_map(|(index, text)| {
                Some((seen.insert(text.trim_end_matches('.').to_lowercase(), text)?, index))
            });
            if let Some((first, index)) = near_duplicate {
                let row = values.iter().position(|&value| value == index as f64).unwrap_or(0);
                context.warn(format!(
                    "{}, and an earlier row {}; spell them alike if they are one value",
                    self.describe_cell(row),
                    quoted(first)
                ));
            }
        }
        (kind, values)
    }
}

/// Replaces each header with a column name, and applies the renamings in the options.
pub(crate) fn name_columns(mut sheet: Sheet, context: &mut ReadContext<'_>) -> ReadResult<Sheet> {
    let headers: Vec<String> = sheet.columns.iter().map(|column| column.name.clone()).collect();
    let mut names: Vec<String> = headers.iter().map(|header| column_name(header)).collect();
    let default_names = names.clone();
    for (name, header) in &context.options.columns {
        let exact = headers.iter().position(|known| known == header.trim());
        let index =
            exact.or_else(|| default_names.iter().position(|known| *known == column_name(header)));
        let index =
            index.ok_or_else(|| unknown("column", header, headers.iter().map(String::as_str)))?;
        names[index] = column_name(name);
    }
    if let Some(name) =
        context.options.no_gaps.iter().find(|name| !default_names.contains(&column_name(name)))
    {
        return Err(unknown("column", name, headers.iter().map(String::as_str)));
    }
    // An index that pandas or R wrote is dropped if it only counts the rows.
    let counts_rows = |column: &SheetColumn| {
        [0, 1]
            .into_iter()
            .any(|first| (first..).zip(&column.values).all(|(n, &value)| f64::from(n) == value))
            && column.kind == SheetColumnKind::Number
    };
    let mut kept: Vec<(SheetColumn, &String)> = Vec::new();
    for ((mut column, name), header) in sheet.columns.into_iter().zip(&names).zip(&headers) {
        let is_index = ["", "unnamed_0", "index_level_0"].contains(&&**name);
        column.name = match name {
            _ if is_index && counts_rows(&column) => continue,
            _ if is_index && kept.is_empty() && !names.iter().any(|name| name == "id") => {
                "id".into()
            }
            _ if is_index => format!("column_{}", kept.len() + 1),
            name => name.clone(),
        };
        if let Some((_, first)) = kept.iter().find(|(other, _)| other.name == column.name) {
            let first = quoted(first);
            let second = quoted(header);
            let name = quoted(&column.name);
            return Err(format!(
                "the columns {first} and {second} would both be {name}; rename one"
            ));
        }
        kept.push((column, header));
    }
    sheet.columns = kept.into_iter().map(|(column, _)| column).collect();
    Ok(sheet)
}
