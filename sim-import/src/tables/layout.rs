//! Finds the table among a file's rows: it locates the header, and skips titles, comments and
//! footers.

use super::cell::RawCell;
use super::raw_row::{RawRow, RawRows};
use super::raw_table::RawTable;
use super::survey_headers;
use crate::column_names::column_name;
use crate::context::{MAX_COLUMNS, ReadContext, ReadResult};
use crate::wording::{counted, listed, quoted};

/// A file's layout is detected from this many rows at its start.
pub(crate) const SAMPLE_ROWS: usize = 200;
/// A cell that holds only one of these words is a header, and not a title.
const COMMON_HEADERS: [&str; 6] = ["name", "full_name", "id", "age", "persona", "source"];
const TOTALS: [&str; 9] =
    ["total", "totals", "subtotal", "grand_total", "sum", "mean", "average", "median", "sd"];

/// Collects the rows that are not part of the table, so that a note can list them.
#[derive(Default)]
pub(crate) struct SkippedRows {
    pub(crate) numbers: Vec<usize>,
}

impl SkippedRows {
    pub(crate) fn report(mut self, context: &mut ReadContext<'_>) {
        self.numbers.sort_unstable();
        if !self.numbers.is_empty() {
            let rows = counted(self.numbers.len(), "row");
            let list = self.numbers.iter().map(usize::to_string);
            context
                .note(format!("skipped {rows} as a title, comment or footer: {}", listed(list, 8)));
        }
    }
}

/// Reads the header and the rows below it, without any titles, comments or footers.
pub(crate) fn read_table(
    mut rows: RawRows<'_>,
    context: &mut ReadContext<'_>,
) -> ReadResult<RawTable> {
    let mut sample: Vec<RawRow> = rows.by_ref().take(SAMPLE_ROWS).collect::<ReadResult<_>>()?;
    let mut tool = survey_headers::merge(&mut sample);
    let header_index = tool.map(|_| 0).or_else(|| find_header(&sample)).ok_or("it has no rows")?;
    let skipped =
        SkippedRows { numbers: sample.drain(..header_index).map(|row| row.number).collect() };
    tool = tool.or_else(|| survey_headers::merge(&mut sample));
    let header = sample.remove(0);
    let header = if header.is_comment { header.uncommented() } else { header };
    let rows = Box::new(sample.into_iter().map(Ok).chain(rows));
    let mut table = read_below(header, rows, skipped, context)?;
    if let Some(tool) = tool {
        context.note(format!("read as an export of {tool}"));
        let names = table.columns.iter_mut().filter(|(header, _)| header == "Name");
        let cells = names.flat_map(|(_, cells)| cells);
        cells.filter(|cell| cell.as_text() == "Anonymous").for_each(|cell| *cell = RawCell::Empty);
    }
    Ok(table)
}

/// Reads the rows below a header, without any comments or footers.
pub(crate) fn read_below(
    mut header: RawRow,
    mut rows: RawRows<'_>,
    mut skipped: SkippedRows,
    context: &mut ReadContext<'_>,
) -> ReadResult<RawTable> {
    let sample: Vec<RawRow> = rows.by_ref().take(SAMPLE_ROWS).collect::<ReadResult<_>>()?;
    if has_row_names(&header, &sample) {
        header.cells.insert(0, RawCell::Empty);
    }
    let mut builder = TableBuilder::new(header)?;
    // These rows are a footer, unless more of the table follows them.
    let mut possible_footer: Vec<RawRow> = Vec::new();
    for row in sample.into_iter().map(Ok).chain(rows) {
        let row = row?;
        if row.is_comment || builder.continues_header(&row) {
            let is_whole = row.is_comment && row.cells.len() == builder.columns.len().max(2);
            builder.first_commented_row =
                builder.first_commented_row.or(is_whole.then_some(row.number));
            skipped.numbers.push(row.number);
        } else if builder.may_be_footer(&row, !possible_footer.is_empty()) {
            possible_footer.push(row);
        } else {
            let total =
                || possible_footer.iter().find(|row| builder.is_total(row)).map(|row| row.number);
            builder.first_kept_total = builder.first_kept_total.or_else(total);
            possible_footer.drain(..).chain([row]).try_for_each(|row| builder.push(row))?;
        }
    }
    let people = possible_footer.iter().take_while(|row| builder.is_no_average(row)).count();
    possible_footer.drain(..people).try_for_each(|row| builder.push(row))?;
    skipped.numbers.extend(possible_footer.iter().map(|row| row.number));
    skipped.report(context);
    builder.finish(context)
}

/// Returns whether each row starts with a name that the header has no cell for, as R's `write.table`
/// leaves it. A stray separator also makes a row longer, so the names must be in quotes or count up.
fn has_row_names(header: &RawRow, rows: &[RawRow]) -> bool {
    let width = header.cells.len() + 1;
    let is_named = |(number, row): (u32, &RawRow)| {
        let is_counted = row.cells[0].as_plain_number() == Some(number.into());
        row.cells.len() == width && (is_counted || header.is_quoted && row.is_quoted)
    };
    rows.iter().any(|row| row.width() == width) && (1..).zip(rows).all(is_named)
}

/// Returns the index of the header, which is normally the first row to fill the columns that most
/// rows fill. The first column is ignored, because an index may have no header.
fn find_header(rows: &[RawRow]) -> Option<usize> {
    let non_comments = || rows.iter().enumerate().filter(|(_, row)| !row.is_comment);
    let width = non_comments().map(|(_, row)| row.cells.len()).max()?;
    if width > 2 && !rows[0].is_comment && has_row_names(&rows[0], &rows[1..]) {
        return Some(0);
    }
    let count = non_comments().count();
    let is_mostly_filled = |column: &usize| {
        let mut from_first = non_comments().skip_while(|(_, row)| !row.fills(*column));
        let filled = non_comments().filter(|(_, row)| row.fills(*column)).count();
        // A short table may have more rows of titles than of data.
        filled * 2 > count || filled > 1 && from_first.all(|(_, row)| row.fills(*column))
    };
    let common: Vec<usize> = (1..width.min(2 * MAX_COLUMNS)).filter(is_mostly_filled).collect();
    let fills_common = |row: &RawRow| common.iter().all(|&column| row.fills(column));
    let is_title = |row: &RawRow| match row.filled().count() {
        _ if row.filled().any(|cell| COMMON_HEADERS.contains(&&*column_name(cell.as_text()))) => {
            row.cells[0].as_text().ends_with(':')
        }
        _ if common.is_empty() => false,
        filled => filled <= 2 && !fills_common(row),
    };
    let (candidate, _) = non_comments().find(|(_, row)| !is_title(row))?;
    // A title may be as wide as the table, so look for a clearer header below it. One common header
    // word is not enough, because it may be a value, such as Idaho's "ID".
    let header_score = |cell: &RawCell| match &*column_name(cell.as_text()) {
        "name" | "full_name" | "first_name" => 2,
        name => u32::from(["id", "age", "gender", "sex"].contains(&name)),
    };
    let is_surely_header = |row: &RawRow| {
        row.filled().map(header_score).sum::<u32>() >= 2 && !row.filled().any(RawCell::is_number)
    };
    if let Some((below, _)) = non_comments()
        .skip_while(|&(index, _)| index <= candidate)
        .take(4)
        .find(|(_, row)| is_surely_header(row))
        && rows[candidate].filled().all(|cell| header_score(cell) == 0)
    {
        return Some(below);
    }
    // In a file with one column, a title is recognised only by a blank row or a common header below
    // it.
    let is_plainly_header = |row: &RawRow| {
        row.follows_blank || COMMON_HEADERS.contains(&&*column_name(row.cells[0].as_text()))
    };
    if common.is_empty()
        && !is_plainly_header(&RawRow { follows_blank: false, ..rows[candidate].clone() })
    {
        let below = non_comments().skip(1).take(3).find(|(_, row)| is_plainly_header(row));
        return Some(
            below
                .filter(|(_, row)| !row.cells[0].is_number())
                .map_or(candidate, |(index, _)| index),
        );
    }
    let comment =
        candidate.checked_sub(1).map(|above| &rows[above]).filter(|above| above.is_comment);
    let is_header = |comment: &RawRow| {
        let is_data =
            rows[candidate].filled().any(RawCell::is_number) || comment.cells[0].as_text() == "#";
        is_data && comment.cells.len() == rows[candidate].cells.len() && fills_common(comment)
    };
    Some(candidate - usize::from(comment.is_some_and(is_header)))
}

/// Returns whether a cell is a label such as "Total" or "Mean (n=9)".
pub(crate) fn is_total_label(cell: &RawCell) -> bool {
    let word = cell.as_text().split('(').next().unwrap_or_default();
    word.len() < 14 && !word.starts_with(char::is_numeric) && TOTALS.contains(&&*column_name(word))
}

struct TableBuilder {
    header: RawRow,
    /// Maps each cell of the header to its column in the table, if it has one.
    columns: Vec<Option<usize>>,
    table: RawTable,
    /// This is the first row that has fewer cells than the header.
    first_short_row: Option<usize>,
    /// This is the first comment that has as many cells as the header, and so may be data.
    first_commented_row: Option<usize>,
    /// This is the first row that looks like a total, but was kept because more rows follow.
    first_kept_total: Option<usize>,
}

impl TableBuilder {
    fn new(header: RawRow) -> ReadResult<Self> {
        let mut table = RawTable::new("row");
        let mut columns = Vec::new();
        let row = header.number;
        let numbers = header.filled().filter(|cell| cell.is_number()).count();
        let has_common_header =
            header.filled().any(|cell| COMMON_HEADERS.contains(&&*column_name(cell.as_text())));
        if let Some(number) = header.filled().find(|cell| cell.is_number())
            && (!has_common_header || numbers == header.filled().count())
        {
            return Err(format!(
                "row {row} should be the header, but it has the number {number}; add a row of \
                 column names above the values"
            ));
        }
        for (index, cell) in header.cells.iter().enumerate() {
            let is_column = index == 0 || cell.is_filled();
            columns.push(is_column.then(|| table.add_column(&cell.to_string())).transpose()?);
        }
        Ok(Self {
            header,
            columns,
            table,
            first_short_row: None,
            first_commented_row: None,
            first_kept_total: None,
        })
    }

    /// Returns whether a row repeats the header, or gives units such as "(years)" right below it.
    fn continues_header(&self, row: &RawRow) -> bool {
        let is_unit = |cell: &RawCell| {
            cell.as_text() == "-"
                || cell.as_text().starts_with(['(', '[']) && cell.as_text().ends_with([')', ']'])
        };
        row.cells == self.header.cells
            || self.table.len() == 0 && !row.fills(0) && row.filled().all(is_unit)
    }

    fn may_be_footer(&self, row: &RawRow, follows_possible_footer: bool) -> bool {
        let label = row.filled().next().map_or("", RawCell::as_text);
        let is_apart = row.follows_blank || follows_possible_footer || row.cells.len() == 1;
        let is_remark = row.filled().count() == 1 && is_apart && self.header.filled().count() > 1;
        // A single word may be a person who has nothing but a name.
        let is_prose = label.contains(':') || label.split(' ').count() > 3 || row.follows_blank;
        is_remark && is_prose || self.is_total(row)
    }

    /// Returns whether a row is a label such as "Total (n=9)" followed only by numbers. A label
    /// that is also a value of its column does not count.
    fn is_total(&self, row: &RawRow) -> bool {
        let Some(index) = row.cells.iter().position(RawCell::is_filled) else { return false };
        let above =
            self.columns.get(index).copied().flatten().map(|column| &self.table.columns[column]);
        let is_figure = |cell: &RawCell| {
            cell.is_gap_among_numbers()
                || cell.as_text().is_empty()
                || cell.as_text().contains(|c: char| c.is_ascii_digit())
        };
        is_total_label(&row.cells[index])
            && row.cells[index + 1..].iter().all(is_figure)
            && !above.is_some_and(|(_, cells)| {
                cells.iter().take(SAMPLE_ROWS).any(|cell| *cell == row.cells[index])
            })
    }

    /// Returns whether "Average" in a row is someone's answer, since none of the row's numbers is
    /// the mean of its column.
    fn is_no_average(&self, row: &RawRow) -> bool {
        let is_mean = |(cell, column): (&RawCell, &Option<usize>)| {
            let (_, above) = &self.table.columns[(*column)?];
            let numbers = above.iter().filter_map(RawCell::as_plain_number);
            let mean = numbers.clone().sum::<f64>() / numbers.count() as f64;
            Some((cell.as_plain_number()? - mean).abs() <= 0.5)
        };
        let means: Vec<bool> = row.cells.iter().zip(&self.columns).filter_map(is_mean).collect();
        let is_average =
            |cell: &RawCell| ["average", "mean"].contains(&&*cell.as_text().to_lowercase());
        !row.follows_blank
            && row.filled().take(1).all(is_average)
            && !means.is_empty()
            && !means.contains(&true)
    }

    fn push(&mut self, row: RawRow) -> ReadResult<()> {
        let is_stray = |&(index, cell): &(usize, &RawCell)| {
            cell.is_filled() && self.columns.get(index).is_none_or(Option::is_none)
        };
        if let Some((index, cell)) = row.cells.iter().enumerate().find(is_stray) {
            return Err(format!(
                "row {}, column {} has {}, but the header in row {} names no such column; name \
                 it, or put quotes, with no space before them, around a value that holds the separator",
                row.number,
                index + 1,
                quoted(&cell.to_string()),
                self.header.number,
            ));
        }
        let is_short = self.columns.iter().skip(row.cells.len()).any(Option::is_some);
        self.first_short_row = self.first_short_row.or(is_short.then_some(row.number));
        let cells =
            self.columns.iter().zip(row.cells).filter_map(|(index, cell)| Some(((*index)?, cell)));
        self.table.push(row.number, cells)
    }

    fn finish(mut self, context: &mut ReadContext<'_>) -> ReadResult<RawTable> {
        if self.table.len() == 0 {
            return Err(format!("it has nothing below its header, in row {}", self.header.number));
        }
        if let Some(row) = self.first_short_row {
            context.warn(format!(
                "row {row} has fewer cells than the header, so its last columns are gaps"
            ));
        }
        if let Some(row) = self.first_kept_total {
            context
                .warn(format!("row {row} looks like a total, but more rows follow, so it is kept"));
        }
        if let Some(row) = self.first_commented_row {
            context.warn(format!("row {row} starts with `#`, so it is a comment; to keep it, put its first value in quotes"));
        }
        self.table.columns.retain(|(header, cells)| !header.is_empty() || !cells.is_empty());
        Ok(self.table)
    }
}
