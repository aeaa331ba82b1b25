//! Splits a table's rows by the values that they give to a world's parameters. Those are fixed when a
//! world is compiled, so each combination needs a world of its own.

use indexmap::IndexMap;
use sim_import::wording::quoted;
use sim_import::{Sheet, column_name};

use super::columns::cell_as_truth;
use crate::layers::world_text::WorldText;

/// The most combinations of parameters in one table.
const MAX_TREATMENTS: usize = 2000;

/// Returns the world with each combination of parameters in the table, and the rows that have it.
/// The error names the cell at fault.
pub fn split_by_parameters(
    source: &WorldText,
    sheet: &Sheet,
    rows: &[usize],
) -> Result<Vec<(WorldText, Vec<usize>)>, String> {
    let table: toml::Table = source.text().parse().unwrap_or_default();
    let params = table.get("params").and_then(toml::Value::as_table).into_iter().flatten();
    let given: Vec<_> = params
        .filter_map(|(name, value)| Some((name, value, sheet.column(&column_name(name))?)))
        .collect();
    let mut groups = IndexMap::<Vec<u64>, Vec<usize>>::new();
    for &row in rows {
        let values = given.iter().map(|(_, _, column)| column.values[row].to_bits());
        groups.entry(values.collect()).or_default().push(row);
        if groups.len() > MAX_TREATMENTS {
            return Err(format!(
                "its columns give the world's parameters over {MAX_TREATMENTS} combinations of values, which is the limit; round them, or make them attributes"
            ));
        }
    }
    let treat = |rows: Vec<usize>| {
        let mut source = source.clone();
        for &(name, old, column) in &given {
            let place = sheet.place(rows[0], column);
            let text = column.text(rows[0]).ok_or_else(|| {
                format!("{place} is empty, and the parameter {} needs a value", quoted(name))
            })?;
            let key = format!("params.'{name}'");
            let value = match old {
                toml::Value::String(_) => Ok(toml_edit::Value::from(&text).to_string()),
                toml::Value::Boolean(_) => {
                    cell_as_truth(&text).map(|truth| truth.to_string()).ok_or("true or false")
                }
                _ => {
                    let number = text.parse::<f64>().ok().filter(|number| number.abs() < 1e15);
                    number.map(|number| number.to_string()).ok_or("a number")
                }
            };
            let value = value.map_err(|wanted| {
                format!("{place} is {}, and the parameter `{name}` is {wanted}", quoted(&text))
            })?;
            source.set(&key, &value).map_err(|error| error.to_string())?;
        }
        Ok((source, rows))
    };
    groups.into_values().map(treat).collect()
}
