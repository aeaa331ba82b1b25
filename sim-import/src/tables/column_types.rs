//! Infers each column's type, and parses its values.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::cell::RawCell;
use super::headers::name_columns;
use super::raw_table::RawTable;
use super::sheet::{RowLocations, Sheet, SheetColumn, SheetColumnKind};
use crate::context::{DecimalMark, ReadContext, ReadOptions, ReadResult, Remarks};
use crate::wording::{counted, listed, quoted};

/// Returns the advice to list the codes that stand for a gap.
fn list_codes(options: &ReadOptions) -> String {
    format!("list any that stand for a gap in `{}`", options.key("missing"))
}

impl RawTable {
    /// Infers each column's type, parses its values, and names it.
    pub(crate) fn into_sheet(mut self, context: &mut ReadContext<'_>) -> ReadResult<Sheet> {
        self.mark_gaps(context.options);
        let label_warnings: Vec<_> = (0..self.columns.len())
            .map(|index| self.apply_labels(index, context.options))
            .collect();
        let columns =
            self.columns.iter_mut().filter(|(header, _)| !context.options.has_no_gaps(header));
        columns.for_each(|(_, cells)| drop_currency(cells));
        let mut marks: Vec<_> =
            self.columns.iter().map(|(_, cells)| find_decimal_marks(cells)).collect();
        let is_list = |(_, cells): &(String, Vec<RawCell>)| may_be_code_lists(cells);
        let has_decimal_commas = self.points_are_ambiguous
            || self
                .columns
                .iter()
                .zip(&marks)
                .any(|(column, marks)| matches!(marks, Some([_, Some(_)])) && !is_list(column));
        let has_decimal_commas =
            context.options.decimal.map_or(has_decimal_commas, |mark| mark == DecimalMark::Comma);
        let mut lists = Vec::new();
        for (column @ (header, cells), marks) in self.columns.iter().zip(&mut marks) {
            if context.options.needs_numbers(header) {
                continue;
            } else if !has_decimal_commas
                && matches!(marks, Some([None, Some(_)]))
                && is_list(column)
            {
                lists.push(quoted(header));
                *marks = None;
            } else if self.value_labels.contains_key(header)
                && cells.iter().any(|cell| cell.is_gap_among_numbers() && !cell.is_gap())
            {
                // A label such as "None" is an answer.
                *marks = None;
            }
        }
        if !lists.is_empty() && context.options.decimal.is_none() {
            context.warn(format!(
                "a value such as `1,2` is read as a list of codes, and kept as text, in {}; if it has \
                 a decimal comma, set `{} = \",\"`",
                listed(lists, 3),
                context.options.key("decimal")
            ));
        }
        let has_mark = [0, 1].map(|mark| marks.iter().flatten().any(|rows| rows[mark].is_some()));
        let default_mark = context.options.decimal.or(match has_mark {
            [true, false] => Some(DecimalMark::Point),
            [false, true] => Some(DecimalMark::Comma),
            _ => None,
        });
        let mut columns = Vec::new();
        let mut coded = Vec::new();
        let raw_columns = std::mem::take(&mut self.columns).into_iter().zip(marks);
        for (((header, cells), marks), label_warning) in raw_columns.zip(label_warnings) {
            let remarks = Remarks { notes: Vec::new(), warnings: Vec::from_iter(label_warning) };
            let locations = &self.locations;
            let mut column = RawColumn { header: &header, cells: &cells, locations, remarks };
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
                None => column.booleans_or_texts(&mut coded, context.options),
            };
            let remarks = column.remarks;
            columns.push(SheetColumn { name: header, kind, values, remarks });
        }
        // One line covers these columns, whether or not the world uses them.
        if let [first, others @ ..] = &coded[..] {
            let others = match others.len() {
                0 => String::new(),
                count => format!(", and so for {}", counted(count, "more column")),
            };
            context.warn(format!("{first}{others}; {}", list_codes(context.options)));
        }
        name_columns(Sheet { columns, locations: self.locations }, context)
    }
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

/// Returns whether a column could be the ticked boxes of a question, as "1", "1,2" and "2,10" are:
/// some cells have one code, and the others have codes in rising order.
fn may_be_code_lists(cells: &[RawCell]) -> bool {
    let answers = || cells.iter().filter(|cell| !cell.is_gap_among_numbers()).map(RawCell::as_text);
    let is_list = |text: &str| {
        let codes =
            text.split(',').map(|code| code.parse::<u8>().ok().filter(|_| !code.starts_with('0')));
        codes.collect::<Option<Vec<u8>>>().is_some_and(|codes| codes.is_sorted_by(|a, b| a < b))
    };
    answers().all(is_list) && answers().any(|text| !text.contains(','))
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

/// Parses one column's cells, and collects the remarks about them.
struct RawColumn<'a> {
    header: &'a str,
    cells: &'a [RawCell],
    locations: &'a RowLocations,
    remarks: Remarks,
}

impl RawColumn<'_> {
    fn describe_cell(&self, row: usize) -> String {
        let cell = quoted(&self.cells[row].to_string());
        format!("{}, column {} has {cell}", self.locations.describe(row), quoted(self.header))
    }

    /// Parses a numeric column. `default_mark` applies if no cell shows which decimal mark it uses.
    fn numbers(
        &mut self,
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
                    "{}, which `{}` rules out",
                    self.describe_cell(row),
                    context.options.key("decimal")
                ));
            }
            ([Some(_), _], _) => Some(DecimalMark::Point),
            ([_, Some(_)], _) => Some(DecimalMark::Comma),
            _ => default_mark,
        };
        if let ([_, Some(row)], false, None) =
            (marks, points_are_ambiguous, context.options.decimal)
        {
            self.remarks.notes.push(format!(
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
                 it out, or name the other one in `{}`",
                self.describe_cell(row),
                context.options.key("decimal")
            ));
        }
        let key = context.options.key("decimal");
        let flag = if key.starts_with("--") { key } else { format!("--set {key}") };
        let value = |(row, cell): (usize, &RawCell)| match (cell.as_numbers(), mark) {
            ([_, comma], Some(DecimalMark::Comma)) => Ok(comma.unwrap_or(f64::NAN)),
            ([Some(point), Some(comma)], None)
                if point != comma && (points_are_ambiguous || cell.as_text().contains(',')) =>
            {
                Err(format!(
                    "{}, which could be {point} or {comma}; say which mark is the decimal one, \
                     with {flag}=. or {flag}=,",
                    self.describe_cell(row)
                ))
            }
            ([point, _], _) => Ok(point.unwrap_or(f64::NAN)),
        };
        self.cells.iter().enumerate().map(value).collect()
    }

    /// Parses a column that is not numeric. If a survey's codes for a gap are what keep it from
    /// being so, a phrase about them goes to `coded`.
    fn booleans_or_texts(
        &mut self,
        coded: &mut Vec<String>,
        options: &ReadOptions,
    ) -> (SheetColumnKind, Vec<f64>) {
        let present = self.cells.iter().filter(|cell| !cell.is_gap_among_numbers());
        let mut booleans = present.clone().map(RawCell::as_bool).peekable();
        if booleans.peek().is_some() && booleans.all(|truth| truth.is_some()) {
            let value = |cell: &RawCell| cell.as_bool().map_or(f64::NAN, f64::from);
            return (SheetColumnKind::Truth, self.cells.iter().map(value).collect());
        }
        let is_number = |cell: &RawCell| cell.is_number() || cell.as_money().is_some();
        let is_text = |cell: &RawCell| !is_number(cell) && !cell.is_gap_among_numbers();
        if let numbers @ 1.. = present.clone().filter(|cell| is_number(cell)).count()
            && let codes = present.clone().filter(|cell| cell.is_nonresponse()).count()
            && (numbers + codes) * 2 > present.count()
            && self.cells.iter().any(is_text)
        {
            let mut first_rows = IndexMap::new();
            for (row, cell) in self.cells.iter().enumerate().filter(|(_, cell)| is_text(cell)) {
                first_rows.entry(cell.to_string()).or_insert(row);
            }
            let texts = first_rows
                .iter()
                .map(|(text, &row)| format!("{} ({})", quoted(text), self.locations.describe(row)));
            let header = quoted(self.header);
            let phrase =
                format!("{header} is text, since it has {} among numbers", listed(texts, 4));
            self.remarks.warnings.push(format!("{phrase}; {}", list_codes(options)));
            coded.extend((codes > 0).then_some(phrase));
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
                self.remarks.warnings.push(format!(
                    "{}, and an earlier row {}; spell them alike if they are one value",
                    self.describe_cell(row),
                    quoted(first)
                ));
            }
        }
        (kind, values)
    }
}
