//! Exports a run's agents and ties at one tick as GraphML.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, FieldRef};
use quick_xml::escape::escape;
use serde::Serialize;
use sim_data::{Error, StoredRun, TableCursor, create_new_file};

/// A summary of a GraphML file that has been written.
#[derive(Debug, Serialize)]
pub struct ExportedGraph {
    pub out: String,
    pub tick: u32,
    pub agents: usize,
    pub ties: usize,
}

/// Writes the network at `tick` to the new file `out`. The default is the last sampled tick.
pub fn export_graphml(
    run: &StoredRun,
    tick: Option<u32>,
    out: &Path,
) -> Result<ExportedGraph, Error> {
    for table in ["agents", "states", "ties"] {
        run.verify_table(table)?;
    }
    let last = run.manifest().parts("states").last().map_or(0, |part| part.tick);
    let tick = tick.unwrap_or(last);
    let states = read_rows(run, "states", tick, tick)?;
    if states.is_empty() {
        return Err(Error::unusable(
            run.path(),
            format!("has no sample of tick {tick}{}", nearest_samples_hint(run, tick)?),
        ));
    }
    let tables = [read_rows(run, "agents", 0, tick)?, states, read_rows(run, "ties", tick, tick)?];
    create_new_file(out, |file| write_graph(&tables, &mut BufWriter::new(file)))?;
    let [_, agents, ties] = tables.map(|table| table.iter().map(RecordBatch::num_rows).sum());
    Ok(ExportedGraph { out: out.display().to_string(), tick, agents, ties })
}

/// Reads the rows of a table in the ticks `from..=to`.
fn read_rows(run: &StoredRun, table: &str, from: u32, to: u32) -> Result<Vec<RecordBatch>, Error> {
    let mut cursor = TableCursor::new(run, table, from);
    while from > 0 && cursor.next(from - 1)?.is_some() {}
    std::iter::from_fn(|| cursor.next(to).transpose()).collect()
}

/// Names the sampled ticks on either side of `tick`, as the end of an error message.
fn nearest_samples_hint(run: &StoredRun, tick: u32) -> Result<String, Error> {
    let mut cursor = TableCursor::new(run, "states", 0);
    let mut ticks = BTreeSet::new();
    while let Some(rows) = cursor.next(u32::MAX)? {
        ticks.extend(int_column(&rows, "tick").iter().map(|&tick| tick as u32));
    }
    let near = ticks.range(..tick).next_back().into_iter().chain(ticks.range(tick..).next());
    let near: Vec<String> = near.map(u32::to_string).collect();
    Ok(if near.is_empty() {
        String::new()
    } else {
        format!("; the nearest: {}", near.join(" and "))
    })
}

fn int_column<'a>(rows: &'a RecordBatch, name: &str) -> &'a [i32] {
    let column =
        rows.column_by_name(name).and_then(|column| column.as_primitive_opt::<Int32Type>());
    column.map_or(&[], |column| column.values())
}

/// Maps each GraphML attribute's name to its type and to the column that it comes from.
type GraphmlKeys = BTreeMap<String, (&'static str, String)>;

fn attribute_keys(table: &[RecordBatch]) -> GraphmlKeys {
    let schema = table.first().map(RecordBatch::schema);
    let fields = schema.iter().flat_map(|schema| schema.fields());
    let key = |field: &FieldRef| {
        let kind = match field.data_type() {
            DataType::Utf8 => "string",
            DataType::Boolean => "boolean",
            DataType::Int32 | DataType::Int64 => "long",
            DataType::Float32 | DataType::Float64 => "double",
            _ => return None,
        };
        let name = match field.name().as_str() {
            "tick" | "agent" | "other" => return None,
            "name" => "label".into(),
            // Gephi reserves these two names.
            name @ ("id" | "label") => format!("file_{name}"),
            name => name.into(),
        };
        Some((name, (kind, field.name().clone())))
    };
    fields.filter_map(key).collect()
}

fn write_graph(
    [agents, states, ties]: &[Vec<RecordBatch>; 3],
    out: &mut impl Write,
) -> io::Result<()> {
    let state_keys = attribute_keys(states);
    let tie_keys = attribute_keys(ties);
    let mut arrival_keys = attribute_keys(agents);
    // Where both tables have a column, the current value replaces the value on arrival.
    arrival_keys.retain(|name, _| !state_keys.contains_key(name));
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<graphml xmlns="http://graphml.graphdrawing.org/xmlns">"#)?;
    for (owner, keys) in [("node", &arrival_keys), ("node", &state_keys), ("edge", &tie_keys)] {
        for (name, (kind, _)) in keys {
            writeln!(
                out,
                r#"<key id="{owner}.{name}" for="{owner}" attr.name="{name}" attr.type="{kind}"/>"#
            )?;
        }
    }
    writeln!(out, r#"<graph edgedefault="directed">"#)?;
    let arrivals: BTreeMap<i32, (&RecordBatch, usize)> = rows_by_agent(agents).collect();
    for (agent, state) in rows_by_agent(states) {
        write!(out, r#"<node id="{agent}">"#)?;
        arrivals
            .get(&agent)
            .map_or(Ok(()), |&arrival| write_data(out, "node", &arrival_keys, arrival))?;
        write_data(out, "node", &state_keys, state)?;
        writeln!(out, "</node>")?;
    }
    for (agent, (rows, row)) in rows_by_agent(ties) {
        write!(out, r#"<edge source="{agent}" target="{}">"#, int_column(rows, "other")[row])?;
        write_data(out, "edge", &tie_keys, (rows, row))?;
        writeln!(out, "</edge>")?;
    }
    writeln!(out, "</graph>\n</graphml>")?;
    out.flush()
}

/// Yields each row's agent, with the row's batch and its index in that batch.
fn rows_by_agent(table: &[RecordBatch]) -> impl Iterator<Item = (i32, (&RecordBatch, usize))> {
    table.iter().flat_map(|rows| {
        int_column(rows, "agent").iter().enumerate().map(move |(row, &agent)| (agent, (rows, row)))
    })
}

/// Writes a row's values that are not null as `<write_data>` elements.
fn write_data(
    out: &mut impl Write,
    owner: &str,
    keys: &GraphmlKeys,
    (rows, row): (&RecordBatch, usize),
) -> io::Result<()> {
    for (name, (_, column)) in keys {
        let Some(column) = rows.column_by_name(column).filter(|column| column.is_valid(row)) else {
            continue;
        };
        let text = match column.data_type() {
            DataType::Boolean => column.as_boolean().value(row).to_string(),
            DataType::Int32 => column.as_primitive::<Int32Type>().value(row).to_string(),
            DataType::Int64 => column.as_primitive::<Int64Type>().value(row).to_string(),
            DataType::Float32 => column.as_primitive::<Float32Type>().value(row).to_string(),
            DataType::Float64 => column.as_primitive::<Float64Type>().value(row).to_string(),
            _ => {
                // XML does not allow these characters, or would not preserve them.
                let is_forbidden = |c: char| {
                    c < ' ' && !matches!(c, '\n' | '\t') || matches!(c, '\u{fffe}' | '\u{ffff}')
                };
                escape(column.as_string::<i32>().value(row).replace(is_forbidden, "\u{fffd}"))
                    .into()
            }
        };
        write!(out, r#"<data key="{owner}.{name}">{text}</data>"#)?;
    }
    Ok(())
}
