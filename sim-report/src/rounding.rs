//! Rounds the numbers that go into a report, which keeps it small and readable.

use serde_json::Value;
use sim_data::Cell;

/// Converts a cell to JSON, with decimal numbers rounded to four significant digits.
pub(crate) fn rounded(cell: Cell<'_>) -> Value {
    match (cell.list(), cell.number().filter(|_| cell.integer().is_none())) {
        (Some(items), _) => items.map(rounded).collect(),
        (_, Some(number)) => format!("{number:.3e}").parse::<f64>().ok().into(),
        _ => cell.json(),
    }
}
