//! Reads a list of ties, or of nominations, once its columns are known.

use std::borrow::Cow;
use std::collections::HashSet;

use super::graph::{ImportedEdge, ImportedGraph, node_id, person};
use super::tie_columns::TieColumns;
use crate::column_names::column_name;
use crate::context::{ReadContext, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::raw_table::RawTable;
use crate::tables::sheet::SheetColumnKind;
use crate::wording::quoted;

pub(crate) fn read(
    mut table: RawTable,
    columns: &TieColumns,
    context: &mut ReadContext<'_>,
) -> ReadResult<ImportedGraph> {
    let count = table.len();
    let mut graph = ImportedGraph::default();
    let mut take = |column: usize| {
        let (header, cells) = std::mem::take(&mut table.columns[column]);
        (column_name(&header), cells)
    };
    let (source_name, sources) = take(columns.source);
    let targets: Vec<_> =
        columns.targets.iter().map(|&column| take(column)).map(|(_, cells)| cells).collect();
    let has_lists = has_lists(&sources, &targets);
    let are_nominations = has_lists || targets.len() > 1;
    let is_one_way = are_nominations
        || ["follower", "sender", "nominator"].iter().any(|word| source_name.starts_with(word));

    let mut directions = Vec::new();
    for (column, (header, cells)) in std::mem::take(&mut table.columns).into_iter().enumerate() {
        let name = column_name(&header);
        let direction = |cell: &RawCell| match &*cell.as_text().to_lowercase() {
            "directed" => Some(true),
            "undirected" | "mutual" => Some(false),
            _ => cell.as_bool().filter(|_| name == "directed"),
        };
        if columns.weight == Some(column) {
            table.columns.push(("weight".into(), cells));
        } else if ImportedEdge::VALUES[1..].contains(&&*name) {
            table.columns.push((name, cells));
        } else if cells.is_empty() {
            continue;
        } else if cells.iter().all(|cell| direction(cell).is_some()) {
            directions = cells.iter().map(direction).collect();
        } else if !are_nominations {
            graph.record_unused(header);
        }
    }
    table.columns.retain(|(_, cells)| !cells.is_empty());
    let sheet = table.into_sheet(context)?;
    for column in
        sheet.columns.iter().filter(|column| matches!(column.kind, SheetColumnKind::Text(_)))
    {
        let is_word =
            |text: Option<String>| text.is_some_and(|text| !RawCell::text(&text).is_number());
        if let Some(row) =
            column.texts().position(is_word).or(column.texts().position(|text| text.is_some()))
        {
            let text = quoted(&column.text(row).unwrap_or_default());
            return Err(format!("{} has {text}, and not a plain number", sheet.place(row, column)));
        }
    }
    let value_columns = ImportedEdge::VALUES.map(|name| sheet.column(name));

    // Nominators come first, in the order of their rows.
    for id in sources.iter().filter(|_| are_nominations).filter_map(person) {
        graph.node(&id)?;
    }
    let may_have_codes = are_nominations || !context.options.missing.is_empty();
    let has_row: HashSet<_> =
        sources.iter().filter(|_| may_have_codes).filter_map(person).collect();
    let is_gap_code = context.options.gap_test();
    for row in 0..count {
        let place = || sheet.locations.describe(row);
        let source = sources.get(row).and_then(person);
        let from = graph.node(&source.ok_or_else(|| format!("{} has no source", place()))?)?;
        let mut values =
            value_columns.map(|column| column.map_or(f64::NAN, |column| column.values[row]));
        if columns.is_ticked && values[0].is_nan() {
            values[0] = 0.0;
        }
        let is_directed = directions.get(row).copied().flatten().or(is_one_way.then_some(true));
        // A row with no target lists someone who has no ties.
        for cell in targets.iter().filter_map(|cells| cells.get(row)) {
            let listed = has_lists.then(|| split_list(cell));
            for id in
                person(cell).filter(|_| !has_lists).into_iter().chain(listed.into_iter().flatten())
            {
                if may_have_codes && !has_row.contains(&id) {
                    if is_gap_code(&RawCell::text(&id)) {
                        continue;
                    } else if are_nominations && could_be_gap_code(&id) {
                        return Err(doubt_about_code(&place(), &id));
                    }
                }
                let to = graph.node(&id)?;
                graph.push(ImportedEdge { from, to, values, is_directed })?;
            }
        }
    }
    if are_nominations {
        context.note(format!("read as the nominations of each `{source_name}`"));
    }
    Ok(graph)
}

/// Returns whether an id is a number that surveys use for no answer, such as 0, -1 or 99.
pub(crate) fn could_be_gap_code(id: &str) -> bool {
    id.parse::<i64>()
        .is_ok_and(|number| number <= 0 || number > 9 && id.bytes().all(|digit| digit == b'9'))
}

pub(crate) fn doubt_about_code(place: &str, id: &str) -> String {
    format!(
        "{place} nominates {id}, who has no row; if that stands for nobody, list it in \
         `network.missing`, and otherwise give them a row"
    )
}

/// Returns whether cells list several people each, as in "Tom; Mia". A name such as "Moss, Ada" is
/// no list, since its parts have no rows.
fn has_lists(sources: &[RawCell], targets: &[Vec<RawCell>]) -> bool {
    let mut lists = targets
        .iter()
        .flatten()
        .filter(|cell| cell.as_text().contains([',', ';', '|', '[', ' ']))
        .peekable();
    if lists.peek().is_none() {
        return false;
    }
    let known: HashSet<_> = sources.iter().filter_map(person).collect();
    lists.any(|cell| {
        person(cell).is_some_and(|whole| !known.contains(&whole))
            && split_list(cell).iter().any(|id| known.contains(id))
    })
}

fn split_list(cell: &RawCell) -> Vec<Cow<'_, str>> {
    let RawCell::Text(text) = cell else { return Vec::from_iter(person(cell)) };
    let has_names = text.contains(char::is_alphabetic);
    let parts = text.split(|c| ",;|[]".contains(c) || c == ' ' && !has_names);
    let parts = parts.map(|part| part.trim().trim_matches(['\'', '"']));
    parts.filter(|part| person(&RawCell::text(part)).is_some()).map(node_id).collect()
}
