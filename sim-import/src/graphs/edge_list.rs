//! Reads ties from a table: an edge list, with or without a header, or an adjacency matrix.

use super::graph::{ImportedEdge, ImportedGraph};
use crate::column_names::column_name;
use crate::context::{ReadContext, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::delimited::DelimitedText;
use crate::tables::layout::{self, RawRow, RawRows, SAMPLE_ROWS, SkippedRows};
use crate::tables::raw_table::RawTable;
use crate::tables::sheet::SheetColumnKind;
use crate::wording::quoted;

/// These pairs of headers name the two ends of a tie. They are compared without spaces or `_`.
const END_HEADERS: [[&str; 2]; 14] = [
    ["source", "target"],
    ["from", "to"],
    ["src", "dst"],
    ["ego", "alter"],
    ["agent", "other"],
    ["sender", "receiver"],
    ["follower", "followee"],
    ["fromnodeid", "tonodeid"],
    ["sourceid", "targetid"],
    ["fromid", "toid"],
    ["node1", "node2"],
    ["id1", "id2"],
    ["name1", "name2"],
    ["person1", "person2"],
];

/// These ids mean "nobody", as the usual gaps do. Other spellings that are gaps among numbers, such
/// as "Na", are names here.
const NOBODY: [&str; 5] = ["none", "None", "-", "?", "."];

/// Reads NetworkX's edge list, in which each line ends with the tie's fields, as `{'weight': 3}`.
pub(crate) fn from_networkx_text(text: &str) -> ReadResult<ImportedGraph> {
    fn field(pair: &str) -> Option<(String, RawCell)> {
        let (name, value) = pair.trim_start().strip_prefix('\'')?.split_once("':")?;
        // NumPy's numbers are written as `np.float64(3.0)`.
        let value = value.rsplit('(').next()?.trim().trim_end_matches(')').trim_matches('\'');
        Some((name.into(), if value == "None" { RawCell::Empty } else { RawCell::text(value) }))
    }
    let halves = text.lines().map(|line| line.split_once('{').unwrap_or((line, "")));
    let (ends, fields): (Vec<_>, Vec<_>) = halves.unzip();
    let ends = ends.join("\n");
    let mut graph = ImportedGraph::default();
    for row in DelimitedText::new(&ends, &['#', '%']).or_spaces().rows() {
        let row = row?;
        let ends: Vec<String> = row.filled().map(RawCell::to_string).collect();
        let fields = fields[row.number - 1].trim_end().trim_end_matches('}').split(',');
        match &ends[..] {
            _ if row.is_comment => Ok(()),
            [from, to] => graph.connect([from, to], None, fields.filter_map(field).collect()),
            _ => Err("there must be two people before the `{`; write names with spaces with delimiter=\",\"".into()),
        }
        .map_err(|problem| format!("in row {}, {problem}", row.number))?;
    }
    Ok(graph)
}

/// Returns the source and target columns, if the headers name them.
fn find_end_columns<'a>(headers: impl Iterator<Item = &'a str>) -> Option<[usize; 2]> {
    let names: Vec<String> = headers.map(|header| column_name(header).replace('_', "")).collect();
    let position = |end: &str| names.iter().position(|name| name == end);
    END_HEADERS.iter().find_map(|[from, to]| Some([position(from)?, position(to)?]))
}

/// Reads rows as an adjacency matrix or as an edge list, whichever the first rows look like.
pub(crate) fn from_rows(
    mut rows: RawRows<'_>,
    points_are_ambiguous: bool,
    context: &mut ReadContext<'_>,
) -> ReadResult<ImportedGraph> {
    let mut sample: Vec<RawRow> = rows.by_ref().take(SAMPLE_ROWS).collect::<ReadResult<_>>()?;
    let is_header =
        |row: &RawRow| find_end_columns(row.cells.iter().map(RawCell::as_text)).is_some();
    let is_data = |row: &RawRow| !row.is_comment && row.filled().count() > 1;
    let header = sample.iter().take(20).position(|row| is_header(row) && !row.is_comment);
    let start = header.or(sample.iter().position(is_data)).ok_or("it has no ties")?;
    let mut skipped =
        SkippedRows { numbers: sample.drain(..start).map(|row| row.number).collect() };
    let is_matrix = header.is_none() && is_matrix(&sample);
    // A word above a column of numbers is a header, whatever the word is.
    let has_word_above_numbers = |column: usize| {
        let mut below = sample[1..]
            .iter()
            .filter(|row| !row.is_comment)
            .filter_map(|row| row.cells.get(column))
            .peekable();
        let is_word =
            sample[0].cells.get(column).is_some_and(|cell| !cell.is_number() && !cell.is_gap());
        is_word && below.peek().is_some() && below.all(RawCell::is_number)
    };
    let has_index =
        !sample[0].cells[0].is_filled() && sample[0].filled().all(|cell| !cell.is_number());
    let has_header = header.is_some()
        || has_index
        || has_word_above_numbers(2)
        || has_word_above_numbers(0) && has_word_above_numbers(1);
    let rows = Box::new(sample.into_iter().map(Ok).chain(rows));
    if is_matrix {
        skipped.report(context);
        return from_matrix(
            rows.filter(|row| !row.as_ref().is_ok_and(|row| row.is_comment))
                .collect::<ReadResult<_>>()?,
            context,
        );
    }
    let mut table = if has_header {
        layout::read_table(rows, context)
    } else {
        read_without_header(rows, &mut skipped)
    }?;
    skipped.report(context);
    table.points_are_ambiguous = points_are_ambiguous;
    let first_row = table.locations.describe(0);
    let graph = from_table(table, context)?;
    let avoids_first_two_nodes = |edge: &ImportedEdge| edge.from > 1 && edge.to > 1;
    if let (false, [_, rest @ ..]) = (has_header, &graph.edges[..])
        && !rest.is_empty()
        && rest.iter().all(avoids_first_two_nodes)
        && graph.keys().take(2).any(|(id, _)| id.parse::<f64>().is_err())
    {
        context.warn(format!(
            "{first_row} is read as a tie, though its two people have no other; if it is a header, \
             make it `source` and `target`"
        ));
    }
    Ok(graph)
}

/// Reads rows that have no header as a source, a target and an optional weight.
fn read_without_header(rows: RawRows<'_>, skipped: &mut SkippedRows) -> ReadResult<RawTable> {
    let mut table = RawTable::new("row");
    ["source", "target", "weight"].into_iter().try_for_each(|name| table.column(name).map(drop))?;
    let mut first_row_and_width = None;
    for row in rows {
        let row = row?;
        let count = row.cells.iter().rposition(RawCell::is_filled).map_or(0, |last| last + 1);
        let &mut (first, width) = first_row_and_width.get_or_insert((row.number, count));
        if row.is_comment {
            skipped.numbers.push(row.number);
        } else if count > 3 || count > 1 && count != width {
            let others = if row.number == first {
                String::new()
            } else {
                format!(", and row {first} has {width}")
            };
            return Err(format!(
                "row {} has {count} values{others}; without a header, each row is a source, a target \
                 and perhaps a weight, and a name with spaces needs quotes",
                row.number
            ));
        } else if count == 3 && !row.cells[2].is_number() && !row.cells[2].is_gap_among_numbers() {
            return Err(format!(
                "row {} ends with {}, which is no weight; if the file has a header, call its two \
                 ends `source` and `target`",
                row.number,
                quoted(&row.cells[2].to_string())
            ));
        } else {
            table.push(row.number, row.cells.into_iter().enumerate())?;
        }
    }
    Ok(table)
}

/// Reads a table as an edge list. The source and target are the first two columns after any index,
/// unless the headers say otherwise.
pub(crate) fn from_table(
    mut table: RawTable,
    context: &mut ReadContext<'_>,
) -> ReadResult<ImportedGraph> {
    if table.columns.len() < 2 {
        return Err("it needs two columns, `source` and `target`".into());
    }
    let count = table.len();
    let mut graph = ImportedGraph::default();
    let (first_header, _) = &table.columns[0];
    let first = usize::from(table.columns.len() > 2 && first_header.is_empty());
    let [from, to] = find_end_columns(table.columns.iter().map(|(header, _)| &**header))
        .unwrap_or([first, first + 1]);
    let (source_header, _) = &table.columns[from];
    let is_one_way = ["follower", "sender"].contains(&&*column_name(source_header));
    let (_, sources) = std::mem::take(&mut table.columns[from]);
    let (_, targets) = std::mem::take(&mut table.columns[to]);
    table.columns.retain(|(_, cells)| !cells.is_empty());
    let mut directions = Vec::new();
    for (header, cells) in std::mem::take(&mut table.columns) {
        let direction = |cell: &RawCell| match &*cell.as_text().to_lowercase() {
            "directed" => Some(true),
            "undirected" | "mutual" => Some(false),
            _ => cell.as_bool().filter(|_| column_name(&header) == "directed"),
        };
        match column_name(&header) {
            name if ImportedEdge::slot(&name).is_some() => table.columns.push((header, cells)),
            _ if cells.iter().all(|cell| direction(cell).is_some()) => {
                directions = cells.iter().map(direction).collect()
            }
            name => graph.record_unused(name),
        }
    }
    let sheet = table.into_sheet(context)?;
    let mut columns = [None; 3];
    for column in &sheet.columns {
        if let SheetColumnKind::Text(_) = column.kind
            && let Some(row) = column
                .texts()
                .position(|text| text.is_some_and(|text| !RawCell::text(&text).is_number()))
                .or(column.texts().position(|text| text.is_some()))
        {
            let text = quoted(&column.text(row).unwrap_or_default());
            return Err(format!("{} has {text}, and not a plain number", sheet.place(row, column)));
        }
        let slot = &mut columns[ImportedEdge::slot(&column.name).unwrap_or(0)];
        *slot = slot.filter(|_| column.name != "weight").or(Some(column));
    }
    for row in 0..count {
        let mut node = |cells: &[RawCell]| {
            cells
                .get(row)
                .filter(|cell| !cell.is_gap() && !NOBODY.contains(&cell.as_text()))
                .map(|id| graph.node(&id.to_string()))
                .transpose()
        };
        match (node(&sources)?, node(&targets)?) {
            (Some(from), Some(to)) => {
                let values =
                    columns.map(|column| column.map_or(f64::NAN, |column| column.values[row]));
                graph.push(ImportedEdge {
                    from,
                    to,
                    values,
                    is_directed: directions
                        .get(row)
                        .copied()
                        .flatten()
                        .or(is_one_way.then_some(true)),
                })?;
            }
            // A row with no target lists someone who has no ties.
            (Some(_), None) => {}
            (None, _) => return Err(format!("{} has no source", sheet.locations.describe(row))),
        }
    }
    Ok(graph)
}

/// Returns whether the rows are a matrix: either the first row and the first column have the same
/// labels, or the rows are a square of numbers.
fn is_matrix(rows: &[RawRow]) -> bool {
    let top = &rows[0].cells;
    let below = || rows[1..].iter().filter(|row| !row.is_comment);
    let Some(width) = below().next().map(|row| row.cells.len()) else { return false };
    let labels = &top[top.len().saturating_sub(width - 1)..];
    let is_square = |count: usize| {
        below().count() == count || rows.len() == SAMPLE_ROWS && count >= SAMPLE_ROWS
    };
    let is_labelled = (width > 3 || !top[0].is_filled())
        && is_square(width - 1)
        && below().all(|row| labels.contains(&row.cells[0]));
    is_labelled || width > 3 && is_square(width - 1) && top.iter().all(RawCell::is_number)
}

fn from_matrix(mut rows: Vec<RawRow>, context: &mut ReadContext<'_>) -> ReadResult<ImportedGraph> {
    let count = rows.len();
    let mut graph = ImportedGraph::default();
    let top = &rows[0].cells;
    let labels = top[top.len().saturating_sub(count - 1)..].to_vec();
    let label_index = |row: &RawRow| labels.iter().position(|label| *label == row.cells[0]);
    let is_labelled = (top.len() < count || !top[0].is_number())
        && rows[1..].iter().all(|row| label_index(row).is_some());
    if is_labelled {
        rows.remove(0);
        rows.sort_by_cached_key(label_index);
    }
    let count = rows.len();
    let mut weights = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        graph.declare(
            &if is_labelled { row.cells[0].to_string() } else { index.to_string() },
            Vec::new(),
        )?;
        let cells = &row.cells[usize::from(is_labelled)..];
        if cells.len() != count {
            return Err(format!(
                "it looks like a matrix of {count} people, but row {} has {} values",
                row.number,
                cells.len()
            ));
        }
        for cell in cells {
            weights.push(match cell.as_numbers() {
                _ if cell.is_gap_among_numbers() => 0.0,
                [Some(weight), _] if !cell.as_text().contains(',') => weight,
                [None, Some(weight)] => weight,
                _ => {
                    return Err(format!(
                        "row {} has {}, and not a plain number",
                        row.number,
                        quoted(&cell.to_string())
                    ));
                }
            });
        }
    }
    let pairs = || (0..count).flat_map(|from| (0..count).map(move |to| (from, to)));
    let is_directed =
        pairs().any(|(from, to)| weights[from * count + to] != weights[to * count + from]);
    let is_weighted = weights.iter().any(|weight| ![0.0, 1.0].contains(weight));
    for (from, to) in pairs().filter(|(from, to)| is_directed || from <= to) {
        let mut edge = ImportedEdge {
            is_directed: Some(is_directed),
            ..ImportedEdge::new(from as u32, to as u32)
        };
        if let weight = weights[from * count + to]
            && weight != 0.0
        {
            edge.values[0] = if is_weighted { weight } else { f64::NAN };
            graph.push(edge)?;
        }
    }
    context.note("read as an adjacency matrix, with ties from each row to the columns".into());
    Ok(graph)
}
