//! Finds the table among a file's rows: its header, and what is only a title, a comment or a footer.

use super::cell::RawCell;
use super::raw_table::RawTable;
use crate::column_names::column_name;
use crate::context::{ReadContext, ReadResult};
use crate::wording::{counted, listed, quoted};

/// The rows that a file's layout is judged by.
pub(crate) const SAMPLE: usize = 200;
/// No title is one of these alone.
const USUAL_HEADERS: [&str; 6] = ["name", "full_name", "id", "age", "persona", "source"];
const TOTALS: [&str; 9] =
    ["total", "totals", "subtotal", "grand_total", "sum", "mean", "average", "median", "sd"];

/// One that has a filled cell.
#[derive(Clone)]
pub(crate) struct RawRow {
    pub(crate) number: usize,
    pub(crate) cells: Vec<RawCell>,
    pub(crate) follows_blank: bool,
    pub(crate) is_comment: bool,
}

impl RawRow {
    pub(crate) fn filled(&self) -> impl Iterator<Item = &RawCell> {
        self.cells.iter().filter(|cell| cell.is_filled())
    }

    fn fills(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(RawCell::is_filled)
    }

    /// As the header that a comment may be.
    pub(crate) fn uncommented(mut self) -> Self {
        let rest = self.cells[0].as_text().trim_start_matches(['#', '%']);
        self.cells[0] = RawCell::text(rest);
        Self { is_comment: false, ..self }
    }
}

pub(crate) type RawRows<'a> = Box<dyn Iterator<Item = ReadResult<RawRow>> + 'a>;

/// The rows that are no part of the table, for a note.
#[derive(Default)]
pub(crate) struct SkippedRows(pub(crate) Vec<usize>);

impl SkippedRows {
    pub(crate) fn report(mut self, reading: &mut ReadContext<'_>) {
        self.0.sort_unstable();
        if !self.0.is_empty() {
            let (rows, list) = (counted(self.0.len(), "row"), self.0.iter().map(usize::to_string));
            reading
                .note(format!("skipped {rows} as a title, comment or footer: {}", listed(list, 8)));
        }
    }
}

pub(crate) fn table(mut rows: RawRows<'_>, reading: &mut ReadContext<'_>) -> ReadResult<RawTable> {
    let mut first: Vec<RawRow> = rows.by_ref().take(SAMPLE).collect::<ReadResult<_>>()?;
    let at = find_header(&first).ok_or("it has no rows")?;
    let mut skipped = SkippedRows(first.drain(..at).map(|row| row.number).collect());
    let header = first.remove(0);
    let header = if header.is_comment { header.uncommented() } else { header };
    // Below its header, Qualtrics has each question's text, and then its id.
    if first.get(1).is_some_and(|row| row.cells[0].as_text().starts_with("{\"ImportId\"")) {
        skipped.0.extend(first.drain(..2).map(|row| row.number));
    }
    let mut table = TableBuilder::new(header)?;
    // Rows that are a footer unless more of the table follows.
    let mut doubtful: Vec<RawRow> = Vec::new();
    for row in first.into_iter().map(Ok).chain(rows) {
        let row = row?;
        if row.is_comment || table.continues_header(&row) {
            let is_whole = row.is_comment && row.cells.len() == table.columns.len().max(2);
            table.commented_out = table.commented_out.or(is_whole.then_some(row.number));
            skipped.0.push(row.number);
        } else if table.may_be_footer(&row, !doubtful.is_empty()) {
            doubtful.push(row);
        } else {
            let total = || doubtful.iter().find(|it| table.is_total(it)).map(|it| it.number);
            table.kept_total = table.kept_total.or_else(total);
            doubtful.drain(..).chain([row]).try_for_each(|row| table.push(row))?;
        }
    }
    skipped.0.extend(doubtful.iter().map(|row| row.number));
    skipped.report(reading);
    table.finish(reading)
}

/// It is the first row to fill the columns that most rows fill, other than the first column, where
/// an index may have no header.
fn find_header(rows: &[RawRow]) -> Option<usize> {
    let plain = || rows.iter().enumerate().filter(|(_, row)| !row.is_comment);
    let (width, count) = (plain().map(|(_, row)| row.cells.len()).max()?, plain().count());
    let most_fill = |column: &usize| {
        let mut from_first = plain().skip_while(|(_, row)| !row.fills(*column));
        let filled = plain().filter(|(_, row)| row.fills(*column)).count();
        // A short table may have more rows of titles than of its own.
        filled * 2 > count || filled > 1 && from_first.all(|(_, row)| row.fills(*column))
    };
    let common: Vec<usize> =
        (1..width.min(2 * crate::context::MAX_COLUMNS)).filter(most_fill).collect();
    let fills_common = |row: &RawRow| common.iter().all(|&column| row.fills(column));
    let is_title = |row: &RawRow| match row.filled().count() {
        _ if row.filled().any(|it| USUAL_HEADERS.contains(&&*column_name(it.as_text()))) => {
            row.cells[0].as_text().ends_with(':')
        }
        _ if common.is_empty() => false,
        filled => filled <= 2 && !fills_common(row),
    };
    let at = plain().find(|(_, row)| !is_title(row))?.0;
    // A title may be as wide as the table. One usual word, such as Idaho's "ID", may be a value.
    let weight = |cell: &RawCell| match &*column_name(cell.as_text()) {
        "name" | "full_name" | "first_name" => 2,
        name => u32::from(["id", "age", "gender", "sex"].contains(&name)),
    };
    let is_surely_header = |row: &RawRow| {
        row.filled().map(weight).sum::<u32>() >= 2 && !row.filled().any(RawCell::is_number)
    };
    if let Some((below, _)) =
        plain().skip_while(|it| it.0 <= at).take(4).find(|it| is_surely_header(it.1))
        && rows[at].filled().all(|cell| weight(cell) == 0)
    {
        return Some(below);
    }
    // Above a single column, only a blank row or a header known by name shows a title to be one.
    let is_plainly_header = |row: &RawRow| {
        row.follows_blank || USUAL_HEADERS.contains(&&*column_name(row.cells[0].as_text()))
    };
    if common.is_empty() && !is_plainly_header(&RawRow { follows_blank: false, ..rows[at].clone() })
    {
        let below = plain().skip(1).take(3).find(|(_, row)| is_plainly_header(row));
        return Some(below.filter(|(_, row)| !row.cells[0].is_number()).map_or(at, |it| it.0));
    }
    let comment = at.checked_sub(1).map(|above| &rows[above]).filter(|above| above.is_comment);
    let is_header = |comment: &RawRow| {
        let is_data =
            rows[at].filled().any(RawCell::is_number) || comment.cells[0].as_text() == "#";
        is_data && comment.cells.len() == rows[at].cells.len() && fills_common(comment)
    };
    Some(at - usize::from(comment.is_some_and(is_header)))
}

struct TableBuilder {
    header: RawRow,
    /// For each of the header's cells, its column in the draft.
    columns: Vec<Option<usize>>,
    draft: RawTable,
    /// The first row of each sort.
    short: Option<usize>,
    commented_out: Option<usize>,
    kept_total: Option<usize>,
}

impl TableBuilder {
    fn new(header: RawRow) -> ReadResult<Self> {
        let (mut draft, mut columns, row) = (RawTable::new("row"), Vec::new(), header.number);
        let numbers = header.filled().filter(|cell| cell.is_number()).count();
        let has_usual =
            header.filled().any(|it| USUAL_HEADERS.contains(&&*column_name(it.as_text())));
        if let Some(number) = header.filled().find(|cell| cell.is_number())
            && (!has_usual || numbers == header.filled().count())
        {
            return Err(format!(
                "row {row} should be the header, but it has the number {number}; add a row of \
                 column names above the values"
            ));
        }
        for (at, cell) in header.cells.iter().enumerate() {
            let column = (at == 0 || cell.is_filled()).then(|| draft.column(&cell.to_string()));
            let column = column.transpose()?;
            if column.is_some() && columns.contains(&column) {
                return Err(format!(
                    "row {row} has the header {} twice",
                    quoted(&cell.to_string())
                ));
            }
            columns.push(column);
        }
        Ok(Self { header, columns, draft, short: None, commented_out: None, kept_total: None })
    }

    /// As a repeat of it does, or a row of units such as "(years)" right below it.
    fn continues_header(&self, row: &RawRow) -> bool {
        let is_unit = |cell: &RawCell| {
            cell.as_text() == "-"
                || cell.as_text().starts_with(['(', '[']) && cell.as_text().ends_with([')', ']'])
        };
        row.cells == self.header.cells
            || self.draft.len() == 0 && !row.fills(0) && row.filled().all(is_unit)
    }

    fn may_be_footer(&self, row: &RawRow, follows_doubt: bool) -> bool {
        let label = row.filled().next().map_or("", RawCell::as_text);
        let is_apart = row.follows_blank || follows_doubt || row.cells.len() == 1;
        let is_remark = row.filled().count() == 1 && is_apart && self.header.filled().count() > 1;
        // A single word may well be someone with nothing but a name.
        let is_prose = label.contains(':') || label.split(' ').count() > 3 || row.follows_blank;
        is_remark && is_prose || self.is_total(row)
    }

    /// A word such as "Total (n=9)" and then only numbers, unless the word is a value of its column.
    fn is_total(&self, row: &RawRow) -> bool {
        let Some(at) = row.cells.iter().position(RawCell::is_filled) else { return false };
        let word = row.cells[at].as_text().split('(').next().unwrap_or_default();
        let above = self.columns.get(at).copied().flatten().map(|it| &self.draft.columns[it].1);
        let is_figure = |cell: &RawCell| {
            cell.is_gap_among_numbers()
                || cell.as_text().is_empty()
                || cell.as_text().contains(|c: char| c.is_ascii_digit())
        };
        word.len() < 14
            && row.cells[at + 1..].iter().all(is_figure)
            && TOTALS.contains(&&*column_name(word))
            && !above.is_some_and(|cells| cells.iter().take(SAMPLE).any(|it| *it == row.cells[at]))
    }

    fn push(&mut self, row: RawRow) -> ReadResult<()> {
        let is_stray = |&(at, cell): &(usize, &RawCell)| {
            cell.is_filled() && self.columns.get(at).is_none_or(Option::is_none)
        };
        if let Some((at, cell)) = row.cells.iter().enumerate().find(is_stray) {
            return Err(format!(
                "row {}, column {} has {}, but the header in row {} names no such column; name \
                 it, or put quotes, with no space before them, around a value that holds the separator",
                row.number,
                at + 1,
                quoted(&cell.to_string()),
                self.header.number,
            ));
        }
        let is_short = self.columns.iter().skip(row.cells.len()).any(Option::is_some);
        self.short = self.short.or(is_short.then_some(row.number));
        let cells =
            self.columns.iter().zip(row.cells).filter_map(|(at, cell)| Some(((*at)?, cell)));
        self.draft.push(row.number, cells)
    }

    fn finish(mut self, reading: &mut ReadContext<'_>) -> ReadResult<RawTable> {
        if self.draft.len() == 0 {
            return Err(format!("it has nothing below its header, in row {}", self.header.number));
        }
        if let Some(row) = self.short {
            reading.warn(format!(
                "row {row} has fewer cells than the header, so its last columns are gaps"
            ));
        }
        if let Some(row) = self.kept_total {
            reading
                .warn(format!("row {row} looks like a total, but more rows follow, so it is kept"));
        }
        if let Some(row) = self.commented_out {
            reading.warn(format!("row {row} starts with `#`, so it is a comment; to keep it, put its first value in quotes"));
        }
        self.draft.columns.retain(|(header, cells)| !header.is_empty() || !cells.is_empty());
        Ok(self.draft)
    }
}
