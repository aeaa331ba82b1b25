//! Decides how a plain table lays out its ties, and refuses one that has two readings.

use super::graph::{ImportedGraph, WEIGHTS};
use super::matrix::{Matrix, MatrixEvidence, resembles_roster};
use super::tie_columns::{end_columns, nomination_groups};
use super::{adjacency_list, columns_by_header, columns_by_position, edge_list};
use crate::column_names::column_name;
use crate::context::{ReadContext, ReadOptions, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::layout::{self, SAMPLE_ROWS, SkippedRows};
use crate::tables::raw_row::{RawRow, RawRows};
use crate::tables::raw_table::{RawTable, check_size};
use crate::tie_options::{TieLayout, TieOptions};

/// A header is looked for among this many rows.
const HEADER_ROWS: usize = 20;
/// A row that starts with one of these words is a header.
const FIRST_HEADERS: [&str; 7] =
    ["name", "id", "ego", "person", "respondent", "student", "timestamp"];

/// Reads the rows of a text file or a sheet, which may or may not have a header.
pub(crate) fn read_rows(
    rows: RawRows<'_>,
    points_are_ambiguous: bool,
    context: &mut ReadContext<'_>,
) -> ReadResult<ImportedGraph> {
    let options = &context.options.ties;
    let (comments, mut rows) = split_comments(rows)?;
    let preamble = Preamble::of(&comments, rows.first().ok_or("it has no ties")?)?;
    let mut skipped = SkippedRows::default();
    let names_ends = |row: &RawRow| options.header != Some(false) && names_ends(row, options);
    let commented_header = preamble.header.filter(names_ends);
    rows.splice(..0, commented_header);
    let header = rows.iter().take(HEADER_ROWS).position(names_ends);
    let is_list = options.layout == Some(TieLayout::AdjacencyList)
        || options.layout.is_none() && header.is_none() && adjacency_list::is_certain(&rows);
    let start = match header {
        _ if is_list => usize::from(options.header == Some(true)),
        Some(header) => header,
        None => rows
            .iter()
            .position(|row| row.width() > 1)
            .ok_or("it has no ties: no row has two cells")?,
    };
    skipped.numbers.extend(rows.drain(..start).map(|row| row.number));

    let has_header = options.header.or(header.map(|_| true));
    let mut graph = if is_list {
        context.note("read as an adjacency list".into());
        adjacency_list::read(&rows, context.options)?
    } else if let Some(matrix) =
        find_matrix(&rows, header.is_some() || preamble.is_konect, context.options)?
    {
        skipped.report(context);
        matrix.into_graph(context)?
    } else {
        let is_unnamed = !options.names_columns() && drop_default_header(&mut rows);
        let has_header = !is_unnamed && has_header.unwrap_or_else(|| looks_like_header(&rows));
        let mut table = match has_header {
            true => layout::read_below(
                rows.remove(0),
                Box::new(rows.into_iter().map(Ok)),
                skipped,
                context,
            )?,
            false => {
                skipped.report(context);
                numbered_columns(rows)?
            }
        };
        table.points_are_ambiguous = points_are_ambiguous;
        let columns = match has_header {
            true => columns_by_header::find(&table, options)?,
            false => columns_by_position::find(&table, preamble.is_konect, options)?,
        };
        edge_list::read(table, &columns, context)?
    };
    if let Some(is_directed) = preamble.is_directed {
        graph.edges.iter_mut().for_each(|edge| _ = edge.is_directed.get_or_insert(is_directed));
    }
    Ok(graph)
}

/// Reads a table whose format names its columns, such as Parquet.
pub(crate) fn read_columns(
    mut table: RawTable,
    context: &mut ReadContext<'_>,
) -> ReadResult<ImportedGraph> {
    let options = &context.options.ties;
    // pandas puts its index last.
    if let Some(last) = table.columns.pop_if(|(header, _)| header == "__index_level_0__") {
        let (_, cells) = last;
        table.columns.insert(0, (String::new(), cells));
    }
    let headers = table.columns.iter().map(|(header, _)| RawCell::text(header));
    let header = RawRow { cells: headers.collect(), ..RawRow::default() };
    let is_list = options.layout == Some(TieLayout::AdjacencyList);
    if is_list || options.layout == Some(TieLayout::Matrix) || table.len() <= table.columns.len() {
        let row = |row: usize| {
            let cell =
                |(_, cells): &(_, Vec<RawCell>)| cells.get(row).cloned().unwrap_or(RawCell::Empty);
            RawRow {
                number: row + 1,
                cells: table.columns.iter().map(cell).collect(),
                ..RawRow::default()
            }
        };
        let has_ends = names_ends(&header, options);
        let rows: Vec<RawRow> = [header].into_iter().chain((0..table.len()).map(row)).collect();
        if is_list {
            return adjacency_list::read(&rows[1..], context.options);
        } else if let Some(matrix) = find_matrix(&rows, has_ends, context.options)? {
            return matrix.into_graph(context);
        }
    }
    let columns = columns_by_header::find(&table, options)?;
    edge_list::read(table, &columns, context)
}

/// Returns the comments above the first row, and the rows that are no comments.
fn split_comments(all: RawRows<'_>) -> ReadResult<(Vec<RawRow>, Vec<RawRow>)> {
    let mut comments = Vec::new();
    let mut rows = Vec::new();
    for row in all {
        let row = row?;
        check_size(rows.len(), 1)?;
        match row.is_comment {
            true => comments
                .extend(Some(row).filter(|_| rows.is_empty() && comments.len() < SAMPLE_ROWS)),
            false => rows.push(row),
        }
    }
    Ok((comments, rows))
}

/// What the comments above a table say of it.
struct Preamble {
    is_directed: Option<bool>,
    /// KONECT's files start with `% sym` or `% asym`, and have a source, a target, a weight and a
    /// time.
    is_konect: bool,
    /// The last comment, if it is as wide as the table.
    header: Option<RawRow>,
}

impl Preamble {
    fn of(comments: &[RawRow], first_row: &RawRow) -> ReadResult<Self> {
        let words = |row: &RawRow| {
            let text =
                column_name(&row.filled().map(RawCell::to_string).collect::<Vec<_>>().join(" "));
            text.split('_').map(String::from).collect::<Vec<_>>()
        };
        let opening = comments.first().map(words).unwrap_or_default();
        let konect = match opening.first().map(String::as_str) {
            Some("sym") => Some(false),
            Some("asym") => Some(true),
            Some("bip") => {
                return Err(
                    "it is a two-mode network, whose two columns number different things; \
                            make a list of the people who share one"
                        .into(),
                );
            }
            _ => None,
        };
        let all: Vec<String> = comments.iter().flat_map(words).collect();
        let direction = |(index, word): (usize, &String)| {
            let is_denied = index > 0 && ["not", "non"].contains(&&*all[index - 1])
                || all.get(index + 1).is_some_and(|next| ["false", "no", "0"].contains(&&**next));
            ["undirected", "directed"]
                .iter()
                .position(|known| known == word)
                .map(|kind| (kind == 1) != is_denied)
        };
        let header = comments.last().cloned().map(RawRow::uncommented).map(|mut header| {
            // Among spaces, the comment's mark is a cell of its own.
            if !header.fills(0) && header.width() > first_row.width() {
                header.cells.remove(0);
            }
            header
        });
        Ok(Self {
            is_directed: konect.or(all.iter().enumerate().find_map(direction)),
            is_konect: konect.is_some(),
            header: header.filter(|header| header.width() == first_row.width()),
        })
    }
}

/// Returns whether a row is a header that names a tie's ends, by their usual names or the world's.
fn names_ends(row: &RawRow, options: &TieOptions) -> bool {
    let names = names_of(row);
    let mut keys =
        options.source.iter().chain(&options.targets).filter(|key| key.parse::<usize>().is_err());
    keys.any(|key| names.contains(&column_name(key))) || end_columns(&names).is_some()
}

/// Returns the rows as a matrix, if that is their only reading or the one that the world names.
fn find_matrix(
    rows: &[RawRow],
    is_list: bool,
    options: &ReadOptions,
) -> ReadResult<Option<Matrix>> {
    // `id1` and `id2` head a list of pairs, but with `id3` they may head a matrix.
    let is_list =
        is_list && nomination_groups(&names_of(&rows[0])).iter().all(|group| group.len() < 3);
    match options.ties.layout {
        Some(TieLayout::Matrix) => Matrix::find(rows, options).map(|(matrix, _)| Some(matrix)),
        None if !is_list && !options.ties.names_columns() => match Matrix::find(rows, options) {
            Ok((matrix, MatrixEvidence::Certain)) => Ok(Some(matrix)),
            Ok((_, MatrixEvidence::Possible)) => Err("it could be an adjacency matrix or a list; set `network.layout` to \"matrix\", \
                 \"edge_list\" or \"nominations\", and `network.header` to whether the first row has labels"
                .into()),
            Err(problem) if resembles_roster(rows) => Err(format!("it looks like a matrix, but {problem}")),
            _ => Ok(None),
        },
        _ => Ok(None),
    }
}

fn names_of(row: &RawRow) -> Vec<String> {
    row.cells.iter().map(|cell| column_name(cell.as_text())).collect()
}

/// Removes R's header `V1`, `V2` and `V3`, which says nothing, and any row names beside it. Returns
/// whether it was there.
fn drop_default_header(rows: &mut Vec<RawRow>) -> bool {
    let names = names_of(&rows[0]);
    let is_default = rows.len() > 1
        && names.ends_with(&["v1", "v2", "v3"].map(String::from))
        && names[..names.len() - 3].iter().all(String::is_empty);
    if is_default {
        rows.remove(0);
        let row_names = rows[0].cells.len().saturating_sub(3);
        rows.iter_mut().for_each(|row| drop(row.cells.drain(..row_names.min(row.cells.len()))));
    }
    is_default
}

/// Returns whether the first row is a header, though it does not name the two ends.
fn looks_like_header(rows: &[RawRow]) -> bool {
    let [top, below @ ..] = rows else { return false };
    let below = &below[..below.len().min(SAMPLE_ROWS)];
    // A word above a column of numbers, or of yes and no, is a header, whatever the word is.
    let is_value = |cell: &RawCell| cell.is_number() || cell.as_bool().is_some();
    let is_above_values = |(column, word): (usize, &RawCell)| {
        let cells = below.iter().filter_map(|row| row.cells.get(column));
        let mut cells = cells.filter(|cell| !cell.is_gap_among_numbers()).peekable();
        !is_value(word)
            && !word.is_gap_among_numbers()
            && cells.peek().is_some()
            && cells.all(is_value)
    };
    let names = names_of(top);
    let recurs = |cell: &RawCell| below.iter().any(|row| row.cells.contains(cell));
    !top.filled().any(RawCell::is_number)
        && (!top.fills(0)
            || FIRST_HEADERS.contains(&&*names[0]) && !top.filled().any(recurs)
            || top.cells.iter().enumerate().any(is_above_values)
            || names.iter().skip(2).any(|name| WEIGHTS.contains(&&**name))
            || names.len() > 2
                && !nomination_groups(&names).is_empty()
                && !top.filled().any(recurs))
}

/// Makes a table whose headers are the columns' positions.
fn numbered_columns(rows: Vec<RawRow>) -> ReadResult<RawTable> {
    let mut table = RawTable::new("row");
    let width = rows.iter().map(RawRow::width).max().unwrap_or(0);
    (1..=width).try_for_each(|position| table.add_column(&position.to_string()).map(drop))?;
    rows.into_iter()
        .try_for_each(|row| table.push(row.number, row.cells.into_iter().enumerate()))?;
    Ok(table)
}
