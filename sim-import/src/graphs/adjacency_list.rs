//! Reads an adjacency list, in which each row is a person and then all whom they are tied to.

use std::collections::HashSet;

use super::edge_list::{could_be_gap_code, doubt_about_code};
use super::graph::{ImportedGraph, person};
use crate::context::{ReadOptions, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::raw_row::RawRow;

/// Returns whether the rows can only be an adjacency list: everyone has one row, and the rows'
/// lengths are not those of a list of pairs, with or without weights.
pub(crate) fn is_certain(rows: &[RawRow]) -> bool {
    let has_width = |is_wanted: fn(usize) -> bool| rows.iter().any(|row| is_wanted(row.width()));
    let is_ragged = rows.iter().any(|row| row.width() != rows[0].width());
    if !is_ragged || !has_width(|width| width == 1 || width > 3) {
        return false;
    }
    let heads: HashSet<_> = rows.iter().filter_map(|row| person(&row.cells[0])).collect();
    let mut others = rows.iter().flat_map(|row| &row.cells[1..]).filter_map(person);
    heads.len() == rows.len() && others.all(|other| heads.contains(&other))
}

pub(crate) fn read(rows: &[RawRow], options: &ReadOptions) -> ReadResult<ImportedGraph> {
    let mut graph = ImportedGraph::default();
    let head = |row: &RawRow| {
        let id = person(&row.cells[0])
            .ok_or_else(|| format!("row {} starts with nobody", row.number))?;
        graph.node(&id)
    };
    let heads: Vec<u32> = rows.iter().map(head).collect::<ReadResult<_>>()?;
    let is_gap_code = options.gap_test();
    let has_row: HashSet<_> = rows.iter().filter_map(|row| person(&row.cells[0])).collect();
    for (from, row) in heads.into_iter().zip(rows) {
        for other in row.cells[1..].iter().filter_map(person) {
            if !has_row.contains(&other) {
                if is_gap_code(&RawCell::text(&other)) {
                    continue;
                } else if could_be_gap_code(&other) {
                    return Err(doubt_about_code(&format!("row {}", row.number), &other));
                }
            }
            let to = graph.node(&other)?;
            graph.link([from, to], None, f64::NAN)?;
        }
    }
    Ok(graph)
}
