//! A run's people and ties at one tick, as GraphML.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use quick_xml::escape::escape;
use serde::Serialize;
use sim_data::{Cursor, Error, StoredRun};

#[derive(Debug, Serialize)]
pub struct Exported {
    pub out: String,
    pub tick: u32,
    pub agents: usize,
    pub ties: usize,
}

/// Writes the new file `out`. Without a `tick`, it is of the last sample.
pub fn export_graphml(run: &StoredRun, tick: Option<u32>, out: &Path) -> Result<Exported, Error> {
    for table in ["agents", "states", "ties"] {
        run.verify_table(table)?;
    }
    let last = run.manifest().parts("states").last().map_or(0, |part| part.tick);
    let tick = tick.unwrap_or(last);
    let states = rows(run, "states", tick, tick)?;
    if states.is_empty() {
        return Err(Error::unusable(
            &run.path,
            format!("has no sample of tick {tick}{}", samples_near(run, tick)?),
        ));
    }
    let tables = [rows(run, "agents", 0, tick)?, states, rows(run, "ties", tick, tick)?];
    sim_data::create_new(out, |file| write(&tables, &mut BufWriter::new(file)))?;
    let [_, agents, ties] = tables.map(|table| table.iter().map(RecordBatch::num_rows).sum());
    Ok(Exported { out: out.display().to_string(), tick, agents, ties })
}

fn rows(run: &StoredRun, table: &str, from: u32, to: u32) -> Result<Vec<RecordBatch>, Error> {
    let mut cursor = Cursor::new(run, table, from);
    while from > 0 && cursor.next(from - 1)?.is_some() {}
    std::iter::from_fn(|| cursor.next(to).transpose()).collect()
}

fn samples_near(run: &StoredRun, tick: u32) -> Result<String, Error> {
    let (mut cursor, mut ticks) = (Cursor::new(run, "states", 0), BTreeSet::new());
    while let Some(rows) = cursor.next(u32::MAX)? {
        ticks.extend(ids(&rows, "tick").iter().map(|&tick| tick as u32));
    }
    let near = ticks.range(..tick).next_back().into_iter().chain(ticks.range(tick..).next());
    let near: Vec<String> = near.map(u32::to_string).collect();
    Ok(if near.is_empty() {
        String::new()
    } else {
        format!("; the nearest: {}", near.join(" and "))
    })
}

fn ids<'a>(rows: &'a RecordBatch, name: &str) -> &'a [i32] {
    let column = rows.column_by_name(name).and_then(|it| it.as_primitive_opt::<Int32Type>());
    column.map_or(&[], |column| column.values())
}

/// By the name that GraphML gives each: its type, and the column that it comes from.
type Keys = BTreeMap<String, (&'static str, String)>;

fn keys(table: &[RecordBatch]) -> Keys {
    let schema = table.first().map(RecordBatch::schema);
    let fields = schema.iter().flat_map(|schema| schema.fields());
    let key = |field: &std::sync::Arc<arrow_schema::Field>| {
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
            // Gephi has uses of its own for these.
            name @ ("id" | "label") => format!("file_{name}"),
            name => name.into(),
        };
        Some((name, (kind, field.name().clone())))
    };
    fields.filter_map(key).collect()
}

fn write([agents, states, ties]: &[Vec<RecordBatch>; 3], out: &mut impl Write) -> io::Result<()> {
    let (now, of_ties, mut lasting) = (keys(states), keys(ties), keys(agents));
    lasting.retain(|name, _| !now.contains_key(name));
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<graphml xmlns="http://graphml.graphdrawing.org/xmlns">"#)?;
    for (owner, keys) in [("node", &lasting), ("node", &now), ("edge", &of_ties)] {
        for (name, (kind, _)) in keys {
            writeln!(
                out,
                r#"<key id="{owner}.{name}" for="{owner}" attr.name="{name}" attr.type="{kind}"/>"#
            )?;
        }
    }
    writeln!(out, r#"<graph edgedefault="directed">"#)?;
    let arrivals: BTreeMap<i32, (&RecordBatch, usize)> = each(agents).collect();
    for (agent, state) in each(states) {
        write!(out, r#"<node id="{agent}">"#)?;
        arrivals.get(&agent).map_or(Ok(()), |&arrival| data(out, "node", &lasting, arrival))?;
        data(out, "node", &now, state)?;
        writeln!(out, "</node>")?;
    }
    for (agent, (rows, row)) in each(ties) {
        write!(out, r#"<edge source="{agent}" target="{}">"#, ids(rows, "other")[row])?;
        data(out, "edge", &of_ties, (rows, row))?;
        writeln!(out, "</edge>")?;
    }
    writeln!(out, "</graph>\n</graphml>")?;
    out.flush()
}

/// Each row, after its agent.
fn each(table: &[RecordBatch]) -> impl Iterator<Item = (i32, (&RecordBatch, usize))> {
    table.iter().flat_map(|rows| {
        ids(rows, "agent").iter().enumerate().map(move |(row, &agent)| (agent, (rows, row)))
    })
}

fn data(
    out: &mut impl Write,
    owner: &str,
    keys: &Keys,
    (rows, row): (&RecordBatch, usize),
) -> io::Result<()> {
    for (name, (_, column)) in keys {
        let Some(column) = rows.column_by_name(column).filter(|it| it.is_valid(row)) else {
            continue;
        };
        let text = match column.data_type() {
            DataType::Boolean => column.as_boolean().value(row).to_string(),
            DataType::Int32 => column.as_primitive::<Int32Type>().value(row).to_string(),
            DataType::Int64 => column.as_primitive::<Int64Type>().value(row).to_string(),
            DataType::Float32 => column.as_primitive::<Float32Type>().value(row).to_string(),
            DataType::Float64 => column.as_primitive::<Float64Type>().value(row).to_string(),
            _ => {
                let is_barred = |c: char| {
                    c < ' ' && !matches!(c, '\n' | '\t') || matches!(c, '\u{fffe}' | '\u{ffff}')
                };
                escape(column.as_string::<i32>().value(row).replace(is_barred, "\u{fffd}")).into()
            }
        };
        write!(out, r#"<data key="{owner}.{name}">{text}</data>"#)?;
    }
    Ok(())
}
