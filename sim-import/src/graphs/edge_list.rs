//! Ties in a table: a list of pairs, with or without a header, or an adjacency matrix.

use super::graph::{ImportedEdge, ImportedGraph};
use crate::column_names::column_name;
use crate::context::{ReadContext, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::delimited::DelimitedText;
use crate::tables::layout;
use crate::tables::layout::{RawRow, RawRows, SAMPLE, SkippedRows};
use crate::tables::raw_table::RawTable;
use crate::tables::sheet::SheetColumnKind;
use crate::wording::quoted;

/// What headers call the two ends of a tie, without spaces or `_`.
const ENDS: [[&str; 2]; 14] = [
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

/// Besides the usual gaps. Others that are gaps among numbers, such as "Na", are names.
const NOBODY: [&str; 5] = ["none", "None", "-", "?", "."];

/// NetworkX ends each line with the tie's fields, as `{'weight': 3}`.
pub(crate) fn with_dictionaries(text: &str) -> ReadResult<ImportedGraph> {
    fn field(pair: &str) -> Option<(String, RawCell)> {
        let (name, value) = pair.trim_start().strip_prefix('\'')?.split_once("':")?;
        // NumPy's numbers are written as `np.float64(3.0)`.
        let value = value.rsplit('(').next()?.trim().trim_end_matches(')').trim_matches('\'');
        Some((name.into(), if value == "None" { RawCell::Empty } else { RawCell::text(value) }))
    }
    let halves = text.lines().map(|line| line.split_once('{').unwrap_or((line, "")));
    let (ends, fields): (Vec<_>, Vec<_>) = halves.unzip();
    let (ends, mut graph) = (ends.join("\n"), ImportedGraph::default());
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

fn ends<'a>(headers: impl Iterator<Item = &'a str>) -> Option<[usize; 2]> {
    let names: Vec<String> = headers.map(|header| column_name(header).replace('_', "")).collect();
    let at = |end: &str| names.iter().position(|name| name == end);
    ENDS.iter().find_map(|[from, to]| Some([at(from)?, at(to)?]))
}

pub(crate) fn of_rows(
    mut rows: RawRows<'_>,
    doubts_points: bool,
    reading: &mut ReadContext<'_>,
) -> ReadResult<ImportedGraph> {
    let mut first: Vec<RawRow> = rows.by_ref().take(SAMPLE).collect::<ReadResult<_>>()?;
    let is_header = |row: &RawRow| ends(row.cells.iter().map(RawCell::as_text)).is_some();
    let is_data = |row: &RawRow| !row.is_comment && row.filled().count() > 1;
    let header = first.iter().take(20).position(|row| is_header(row) && !row.is_comment);
    let start = header.or(first.iter().position(is_data)).ok_or("it has no ties")?;
    let mut skipped = SkippedRows(first.drain(..start).map(|row| row.number).collect());
    let is_matrix = header.is_none() && is_matrix(&first);
    // Words above numbers are a header, whatever they say.
    let is_worded = |column: usize| {
        let mut below = first[1..]
            .iter()
            .filter(|row| !row.is_comment)
            .filter_map(|row| row.cells.get(column))
            .peekable();
        let is_word = first[0].cells.get(column).is_some_and(|it| !it.is_number() && !it.is_gap());
        is_word && below.peek().is_some() && below.all(RawCell::is_number)
    };
    let has_index = !first[0].cells[0].is_filled() && first[0].filled().all(|it| !it.is_number());
    let has_header = header.is_some() || has_index || is_worded(2) || is_worded(0) && is_worded(1);
    let rows = Box::new(first.into_iter().map(Ok).chain(rows));
    if is_matrix {
        skipped.report(reading);
        return of_matrix(
            rows.filter(|row| !row.as_ref().is_ok_and(|it| it.is_comment))
                .collect::<ReadResult<_>>()?,
            reading,
        );
    }
    let mut draft =
        if has_header { layout::table(rows, reading) } else { headless(rows, &mut skipped) }?;
    skipped.report(reading);
    draft.doubts_points = doubts_points;
    let first_row = draft.places.of(0);
    let graph = of_draft(draft, reading)?;
    let is_alone = |edge: &ImportedEdge| edge.from > 1 && edge.to > 1;
    if let (false, [_, rest @ ..]) = (has_header, &graph.edges[..])
        && !rest.is_empty()
        && rest.iter().all(is_alone)
        && graph.keys().take(2).any(|(id, _)| id.parse::<f64>().is_err())
    {
        reading.warn(format!(
            "{first_row} is read as a tie, though its two people have no other; if it is a header, \
             make it `source` and `target`"
        ));
    }
    Ok(graph)
}

fn headless(rows: RawRows<'_>, skipped: &mut SkippedRows) -> ReadResult<RawTable> {
    let mut draft = RawTable::new("row");
    ["source", "target", "weight"].into_iter().try_for_each(|name| draft.column(name).map(drop))?;
    let mut usual = None;
    for row in rows {
        let row = row?;
        let count = row.cells.iter().rposition(RawCell::is_filled).map_or(0, |last| last + 1);
        let &mut (first, width) = usual.get_or_insert((row.number, count));
        if row.is_comment {
            skipped.0.push(row.number);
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
            draft.push(row.number, row.cells.into_iter().enumerate())?;
        }
    }
    Ok(draft)
}

/// The ends are the first two columns after any index, unless their headers say otherwise.
pub(crate) fn of_draft(
    mut draft: RawTable,
    reading: &mut ReadContext<'_>,
) -> ReadResult<ImportedGraph> {
    if draft.columns.len() < 2 {
        return Err("it needs two columns, `source` and `target`".into());
    }
    let (count, mut graph) = (draft.len(), ImportedGraph::default());
    let first = usize::from(draft.columns.len() > 2 && draft.columns[0].0.is_empty());
    let [from, to] = ends(draft.columns.iter().map(|it| &*it.0)).unwrap_or([first, first + 1]);
    let is_one_way = ["follower", "sender"].contains(&&*column_name(&draft.columns[from].0));
    let [from, to] = [from, to].map(|at| std::mem::take(&mut draft.columns[at]).1);
    draft.columns.retain(|(_, cells)| !cells.is_empty());
    let mut directions = Vec::new();
    for (header, cells) in std::mem::take(&mut draft.columns) {
        let direction = |cell: &RawCell| match &*cell.as_text().to_lowercase() {
            "directed" => Some(true),
            "undirected" | "mutual" => Some(false),
            _ => cell.truth().filter(|_| column_name(&header) == "directed"),
        };
        match column_name(&header) {
            name if ImportedEdge::slot(&name).is_some() => draft.columns.push((header, cells)),
            _ if cells.iter().all(|it| direction(it).is_some()) => {
                directions = cells.iter().map(direction).collect()
            }
            name => graph.leave_unused(name),
        }
    }
    let sheet = draft.into_sheet(reading)?;
    let mut columns = [None; 3];
    for column in &sheet.columns {
        if let SheetColumnKind::Text(_) = column.kind
            && let Some(row) = column
                .texts()
                .position(|it| it.is_some_and(|it| !RawCell::text(&it).is_number()))
                .or(column.texts().position(|it| it.is_some()))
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
        match (node(&from)?, node(&to)?) {
            (Some(from), Some(to)) => {
                let values = columns.map(|column| column.map_or(f64::NAN, |it| it.values[row]));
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
            // Someone with no ties.
            (Some(_), None) => {}
            (None, _) => return Err(format!("{} has no source", sheet.places.of(row))),
        }
    }
    Ok(graph)
}

/// Either its first row and column have the same labels, or it is a square of numbers.
fn is_matrix(rows: &[RawRow]) -> bool {
    let (top, below) = (&rows[0].cells, || rows[1..].iter().filter(|row| !row.is_comment));
    let Some(width) = below().next().map(|row| row.cells.len()) else { return false };
    let labels = &top[top.len().saturating_sub(width - 1)..];
    let is_square =
        |count: usize| below().count() == count || rows.len() == SAMPLE && count >= SAMPLE;
    let is_labelled = (width > 3 || !top[0].is_filled())
        && is_square(width - 1)
        && below().all(|row| labels.contains(&row.cells[0]));
    is_labelled || width > 3 && is_square(width - 1) && top.iter().all(RawCell::is_number)
}

fn of_matrix(mut rows: Vec<RawRow>, reading: &mut ReadContext<'_>) -> ReadResult<ImportedGraph> {
    let (count, mut graph) = (rows.len(), ImportedGraph::default());
    let top = &rows[0].cells;
    let labels = top[top.len().saturating_sub(count - 1)..].to_vec();
    let place = |row: &RawRow| labels.iter().position(|label| *label == row.cells[0]);
    let is_labelled = (top.len() < count || !top[0].is_number())
        && rows[1..].iter().all(|it| place(it).is_some());
    if is_labelled {
        rows.remove(0);
        rows.sort_by_cached_key(place);
    }
    let (count, mut weights) = (rows.len(), Vec::new());
    for (at, row) in rows.iter().enumerate() {
        graph.declare(
            &if is_labelled { row.cells[0].to_string() } else { at.to_string() },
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
            weights.push(match cell.readings() {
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
    reading.note("read as an adjacency matrix, with ties from each row to the columns".into());
    Ok(graph)
}
