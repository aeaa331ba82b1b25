//! A table as it was spelt, and how its columns get their names and types.

use std::collections::HashMap;

use super::cell::RawCell;
use super::sheet::{RowLocations, Sheet, SheetColumn, SheetColumnKind};
use crate::column_names::column_name;
use crate::context::{
    DecimalMark, MAX_BYTES, MAX_CELLS, MAX_COLUMNS, MAX_ROWS, ReadContext, ReadResult,
};
use crate::wording::{quoted, unknown};

pub(crate) struct RawTable {
    /// Each with its header. One that ends early has gaps from there.
    pub(crate) columns: Vec<(String, Vec<RawCell>)>,
    pub(crate) places: RowLocations,
    /// Whether its format leaves "1.234" in doubt, as that of a file with semicolons does.
    pub(crate) doubts_points: bool,
    by_header: HashMap<String, usize>,
    bytes: u64,
}

impl RawTable {
    /// `noun` is what messages call one of its rows.
    pub(crate) fn new(noun: &'static str) -> Self {
        let (columns, doubts_points, by_header, bytes) = Default::default();
        Self {
            columns,
            places: RowLocations { noun, numbers: Vec::new() },
            doubts_points,
            by_header,
            bytes,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.places.numbers.len()
    }

    /// The column with this header, which is added if it is new.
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

    /// Adds the row that is `number` in its file. Each cell comes with its column.
    pub(crate) fn push(
        &mut self,
        number: usize,
        cells: impl Iterator<Item = (usize, RawCell)>,
    ) -> ReadResult<()> {
        let row = self.len();
        check_size(row + 1, self.columns.len())?;
        self.places.numbers.push(number as u32);
        for (column, cell) in cells.filter(|(_, cell)| cell.is_filled()) {
            let (header, cells) = &mut self.columns[column];
            if cells.len() > row {
                return Err(format!("{} has {} twice", self.places.of(row), quoted(header)));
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

    /// Gives every column its full length, and empties the cells that hold a code for a gap.
    pub(crate) fn fill_gaps(&mut self, reading: &ReadContext<'_>) {
        let (rows, codes) = (self.len(), &reading.dialect.missing);
        let codes: Vec<RawCell> = codes.iter().map(|code| RawCell::text(code)).collect();
        for (header, cells) in &mut self.columns {
            cells.resize(rows, RawCell::Empty);
            if reading.dialect.has_no_gaps(header) {
                let blank = cells.iter_mut().filter(|cell| !cell.is_filled());
                blank.for_each(|cell| *cell = RawCell::text("none"));
                continue;
            }
            for cell in cells.iter_mut().filter(|cell| codes.iter().any(|code| is_code(cell, code)))
            {
                *cell = RawCell::Empty;
            }
        }
    }

    pub(crate) fn into_sheet(mut self, reading: &mut ReadContext<'_>) -> ReadResult<Sheet> {
        self.fill_gaps(reading);
        let columns = self.columns.iter_mut().filter(|it| !reading.dialect.has_no_gaps(&it.0));
        columns.for_each(|(_, cells)| drop_currency(cells));
        let marks: Vec<_> = self.columns.iter().map(|(_, cells)| marks(cells)).collect();
        let shown = [0, 1].map(|mark| marks.iter().flatten().any(|its| its[mark].is_some()));
        let usual = reading.dialect.decimal.or(match shown {
            [true, false] => Some(DecimalMark::Point),
            [false, true] => Some(DecimalMark::Comma),
            _ => None,
        });
        let mut columns = Vec::new();
        for ((header, cells), marks) in std::mem::take(&mut self.columns).into_iter().zip(marks) {
            let place = |row| format!("{}, column {}", self.places.of(row), quoted(&header));
            let spelt = RawColumn { cells: &cells, place: &place };
            let (kind, values) = match marks {
                _ if reading.dialect.has_no_gaps(&header) => {
                    let texts =
                        SheetColumn::of_texts("", cells.iter().map(|it| Some(it.to_string())));
                    (texts.kind, texts.values)
                }
                Some(marks) => (
                    SheetColumnKind::Number,
                    spelt.numbers(marks, usual, self.doubts_points, reading)?,
                ),
                None => spelt.truths_or_texts(reading),
            };
            columns.push(SheetColumn { name: header, kind, values });
        }
        named(Sheet { columns, places: self.places }, reading)
    }
}

pub(crate) fn check_size(rows: usize, columns: usize) -> ReadResult<()> {
    let limits = [
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows.saturating_mul(columns), MAX_CELLS, "cells"),
    ];
    let passed = limits.into_iter().find(|(count, most, _)| count > most);
    passed.map_or(Ok(()), |(_, most, what)| {
        Err(format!("it has over {most} {what}, which is the limit"))
    })
}

pub(crate) fn check_bytes(bytes: u64) -> ReadResult<()> {
    match bytes {
        ..=MAX_BYTES => Ok(()),
        _ => Err(format!("it unpacks to over {} MiB, which is the limit", MAX_BYTES >> 20)),
    }
}

fn is_code(cell: &RawCell, code: &RawCell) -> bool {
    cell == code || code.readings()[0].is_some_and(|code| cell.readings().contains(&Some(code)))
}

/// A column of sums in one currency becomes one of numbers.
fn drop_currency(cells: &mut [RawCell]) {
    let mut sums = cells.iter().filter(|it| !it.is_number() && !it.is_gap_among_numbers());
    let sign = |cell: &RawCell| Some(cell.sum()?.0);
    if sums.next().and_then(sign).is_some_and(|first| sums.all(|it| sign(it) == Some(first))) {
        for cell in cells {
            if let Some((_, number)) = cell.sum() {
                *cell = number;
            }
        }
    }
}

/// Of a column of numbers: the first row that must have a decimal point, and the first with a comma.
fn marks(cells: &[RawCell]) -> Option<[Option<usize>; 2]> {
    let (mut marks, mut has_number) = ([None; 2], false);
    for (row, cell) in cells.iter().enumerate() {
        match cell.readings() {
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

/// One column's cells.
struct RawColumn<'a> {
    cells: &'a [RawCell],
    place: &'a dyn Fn(usize) -> String,
}

impl RawColumn<'_> {
    fn shown(&self, row: usize) -> String {
        format!("{} has {}", (self.place)(row), quoted(&self.cells[row].to_string()))
    }

    fn numbers(
        &self,
        marks: [Option<usize>; 2],
        usual: Option<DecimalMark>,
        doubts_points: bool,
        reading: &mut ReadContext<'_>,
    ) -> ReadResult<Vec<f64>> {
        let mark = match (marks, reading.dialect.decimal) {
            ([Some(point), Some(comma)], _) => {
                let (point, comma) = (self.shown(point), self.shown(comma));
                return Err(format!("{point}, but {comma}; use one decimal mark"));
            }
            ([Some(row), _], Some(DecimalMark::Comma))
            | ([_, Some(row)], Some(DecimalMark::Point)) => {
                return Err(format!("{}, which `population.decimal` rules out", self.shown(row)));
            }
            ([Some(_), _], _) => Some(DecimalMark::Point),
            ([_, Some(_)], _) => Some(DecimalMark::Comma),
            _ => usual,
        };
        if let ([_, Some(row)], false, None) = (marks, doubts_points, reading.dialect.decimal) {
            reading
                .note(format!("{}, so that column is read with decimal commas", self.shown(row)));
        }
        // "52.000" is 52 only on another column's word, or beside whole numbers such as "950".
        let has_whole =
            || self.cells.iter().any(|it| it.as_text().parse::<u32>().is_ok_and(|it| it > 1));
        let is_fraction = |cell: &RawCell| match (cell.as_text().contains(','), mark) {
            (true, mark) => mark == Some(DecimalMark::Comma),
            (false, Some(DecimalMark::Comma)) => false,
            (false, mark) if doubts_points => mark.is_some(),
            (false, _) => cell.as_text().ends_with('0'),
        };
        let is_doubtful =
            |cell: &RawCell| cell.readings()[0] != cell.readings()[1] && is_fraction(cell);
        if let ([None, None], None) = (marks, reading.dialect.decimal)
            && let Some(row) = self.cells.iter().position(is_doubtful)
            && (doubts_points || mark == Some(DecimalMark::Comma) || has_whole())
        {
            reading.warn(format!(
                "{}, which is read as having three decimals; if the mark sets thousands apart, take \
                 it out, or name the other one in `population.decimal`",
                self.shown(row)
            ));
        }
        let value = |(row, cell): (usize, &RawCell)| match (cell.readings(), mark) {
            ([_, comma], Some(DecimalMark::Comma)) => Ok(comma.unwrap_or(f64::NAN)),
            ([Some(point), Some(comma)], None)
                if point != comma && (doubts_points || cell.as_text().contains(',')) =>
            {
                Err(format!(
                    "{}, which could be {point} or {comma}; say which mark is the decimal one, \
                     with --set population.decimal=. or --set population.decimal=,",
                    self.shown(row)
                ))
            }
            ([point, _], _) => Ok(point.unwrap_or(f64::NAN)),
        };
        self.cells.iter().enumerate().map(value).collect()
    }

    fn truths_or_texts(&self, reading: &mut ReadContext<'_>) -> (SheetColumnKind, Vec<f64>) {
        let given = self.cells.iter().filter(|cell| !cell.is_gap_among_numbers());
        let mut truths = given.clone().map(RawCell::truth).peekable();
        if truths.peek().is_some() && truths.all(|truth| truth.is_some()) {
            let value = |cell: &RawCell| cell.truth().map_or(f64::NAN, f64::from);
            return (SheetColumnKind::Truth, self.cells.iter().map(value).collect());
        }
        let is_number = |cell: &RawCell| cell.is_number() || cell.sum().is_some();
        let is_odd = |cell: &RawCell| !is_number(cell) && !cell.is_gap_among_numbers();
        if let Some(row) = self.cells.iter().position(is_odd)
            && given.clone().filter(|cell| is_number(cell)).count() * 2 > given.count()
        {
            reading.warn(format!(
                "{} among numbers, so the whole column is text; if that stands for a gap, list it \
                 in `population.missing`",
                self.shown(row)
            ));
        }
        let texts = self.cells.iter().map(|cell| (!cell.is_gap()).then(|| cell.to_string()));
        let SheetColumn { kind, values, .. } = SheetColumn::of_texts("", texts);
        if let SheetColumnKind::Text(texts) = &kind
            && texts.len() < values.len().min(1000)
        {
            let mut seen = HashMap::new();
            let twin = texts.iter().enumerate().find_map(|(at, text)| {
                Some((seen.insert(text.trim_end_matches('.').to_lowercase(), text)?, at))
            });
            if let Some((first, at)) = twin {
                let row = values.iter().position(|&value| value == at as f64).unwrap_or(0);
                reading.warn(format!(
                    "{}, and an earlier row {}; spell them alike if they are one value",
                    self.shown(row),
                    quoted(first)
                ));
            }
        }
        (kind, values)
    }
}

/// Puts a name in the place of each header.
pub(crate) fn named(mut sheet: Sheet, reading: &mut ReadContext<'_>) -> ReadResult<Sheet> {
    let headers: Vec<String> = sheet.columns.iter().map(|column| column.name.clone()).collect();
    let mut names: Vec<String> = headers.iter().map(|header| column_name(header)).collect();
    let usual = names.clone();
    for (name, header) in &reading.dialect.columns {
        let exact = headers.iter().position(|known| known == header.trim());
        let at = exact.or_else(|| usual.iter().position(|known| *known == column_name(header)));
        let at = at.ok_or_else(|| unknown("column", header, headers.iter().map(String::as_str)))?;
        names[at] = column_name(name);
    }
    if let Some(name) = reading.dialect.no_gaps.iter().find(|it| !usual.contains(&column_name(it)))
    {
        return Err(unknown("column", name, headers.iter().map(String::as_str)));
    }
    // An index that pandas or R wrote says nothing, if it only counts the rows.
    let counts_rows = |column: &SheetColumn| {
        [0, 1]
            .into_iter()
            .any(|first| (first..).zip(&column.values).all(|(n, &it)| f64::from(n) == it))
            && column.kind == SheetColumnKind::Number
    };
    let mut kept: Vec<(SheetColumn, &String)> = Vec::new();
    for ((mut column, name), header) in sheet.columns.into_iter().zip(&names).zip(&headers) {
        let is_index = ["", "unnamed_0", "index_level_0"].contains(&&**name);
        column.name = match name {
            _ if is_index && counts_rows(&column) => continue,
            _ if is_index && kept.is_empty() && !names.iter().any(|it| it == "id") => "id".into(),
            _ if is_index => format!("column_{}", kept.len() + 1),
            name => name.clone(),
        };
        if let Some((_, first)) = kept.iter().find(|(other, _)| other.name == column.name) {
            let (first, second, name) = (quoted(first), quoted(header), quoted(&column.name));
            return Err(format!(
                "the columns {first} and {second} would both be {name}; rename one"
            ));
        }
        kept.push((column, header));
    }
    sheet.columns = kept.into_iter().map(|(column, _)| column).collect();
    Ok(sheet)
}
