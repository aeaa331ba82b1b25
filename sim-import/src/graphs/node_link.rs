//! Reads ties from JSON: node-link data, as NetworkX and D3 write it, or a list of records.

use std::collections::HashSet;

use serde_json::Value;

use super::graph::ImportedGraph;
use crate::context::ReadResult;
use crate::tables::json::{self, JsonObject, cell, flattened};
use crate::tables::raw_table::RawTable;

const EXPECTED: &str = "it is JSON, but neither node-link data, with `nodes` and `edges` or \
                        `links`, nor a list of ties such as [{\"source\": 1, \"target\": 2}]";

/// Returns whether a JSON text is one object, and not a list of records or a record to a line.
pub(crate) fn is_node_link(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    text.trim_start().starts_with('{') && values.nth(1).is_none() && text.contains('[')
}

pub(crate) fn read_records(text: &str) -> ReadResult<RawTable> {
    let mut table = RawTable::new("record");
    json::for_each_object(text, &mut |tie| table.push_record(table.len() + 1, flattened(tie)))
        .map_err(
            |problem| if problem.contains("valid JSON") { problem } else { EXPECTED.into() },
        )?;
    Ok(table)
}

pub(crate) fn read(text: &str, graph: &mut ImportedGraph) -> ReadResult<()> {
    let mut root: JsonObject =
        serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))?;
    let is_directed = root.get("directed").and_then(Value::as_bool);
    let mut objects = |keys: &[&str]| -> ReadResult<Vec<JsonObject>> {
        let list = keys.iter().find_map(|key| root.remove(*key)).ok_or(EXPECTED)?;
        serde_json::from_value(list).map_err(|_| EXPECTED.into())
    };
    let nodes = objects(&["nodes"])?;
    let edges = objects(&["edges", "links"])?;
    let mut ids = Vec::new();
    for (position, mut node) in nodes.into_iter().enumerate() {
        let id = node.shift_remove("id").or(node.get("name").cloned()).unwrap_or(position.into());
        ids.push(cell(&id).to_string());
        graph.declare(&ids[position], flattened(node))?;
    }
    // Older D3 gives a tie's ends as positions in the list of nodes.
    let ends = edges.iter().flat_map(|edge| ["source", "target"].map(|key| edge.get(key)));
    let numbers: Option<Vec<u64>> = ends.map(|end| end?.as_u64()).collect();
    let numbered: HashSet<u64> = ids.iter().filter_map(|id| id.parse().ok()).collect();
    let ends_are_positions = numbers.is_some_and(|numbers| {
        numbered.is_empty()
            || numbers.iter().any(|number| !numbered.contains(number))
                && numbers.iter().all(|&number| number < ids.len() as u64)
    });
    for (number, mut edge) in (1..).zip(edges) {
        let mut end = |key: &str| {
            let end = edge.shift_remove(key).ok_or(format!("tie {number} has no `{key}`"))?;
            match end.as_u64().filter(|_| ends_are_positions) {
                Some(position) => ids.get(position as usize).cloned(),
                None => Some(cell(end.get("id").unwrap_or(&end)).to_string()),
            }
            .ok_or(format!("the `{key}` of tie {number} is past the last node"))
        };
        let ends = [end("source")?, end("target")?];
        graph.connect([&ends[0], &ends[1]], is_directed, flattened(edge))?;
    }
    Ok(())
}
