//! Cuts a table's rows into subgroups by the values of a column.

use indexmap::IndexMap;
use sim_import::{SheetColumn, SheetColumnKind};

/// A column of numbers with more values than this is cut into thirds.
const MAX_NUMBERS: usize = 6;
/// A column of texts with more values than this has no subgroups.
const MAX_VALUES: usize = 60;

/// The rows that share a value of one column, or a range of its numbers.
pub(super) struct Subgroup {
    pub(super) column: String,
    pub(super) value: String,
    /// Whether each row of the table is in the subgroup.
    pub(super) has_row: Vec<bool>,
}

/// Returns a column's subgroups among these `rows`. A column with one value has none.
pub(super) fn subgroups(column: &SheetColumn, rows: &[usize]) -> Vec<Subgroup> {
    let given = rows.iter().filter_map(|&row| Some((row, column.value(row)?)));
    // Each value, with the first row that has it.
    let mut distinct = IndexMap::<u64, usize>::new();
    for (row, value) in given.clone() {
        distinct.entry(value.to_bits()).or_insert(row);
    }
    let subgroup = |value: String, low: f64, high: f64| Subgroup {
        column: column.name.clone(),
        value,
        has_row: column.values.iter().map(|value| (low..=high).contains(value)).collect(),
    };
    if distinct.len() < 2 {
        return Vec::new();
    } else if column.kind == SheetColumnKind::Number && distinct.len() > MAX_NUMBERS {
        let mut values: Vec<f64> = given.map(|(_, value)| value).collect();
        values.sort_by(f64::total_cmp);
        let tops = [1, 2, 3].map(|third| values[(third * values.len()).div_ceil(3) - 1]);
        let range = |part: &[f64]| {
            let [low, high] = [part[0], part[part.len() - 1]];
            subgroup(format!("{} to {}", rounded(low, 4), rounded(high, 4)), low, high)
        };
        let third = |value: &f64| tops.iter().position(|top| value <= top);
        return values.chunk_by(|a, b| third(a) == third(b)).map(range).collect();
    }
    let mut rows: Vec<_> = distinct.values().filter(|_| distinct.len() <= MAX_VALUES).collect();
    rows.sort_by(|&&a, &&b| column.values[a].total_cmp(&column.values[b]));
    let single =
        |&row: &usize| Some(subgroup(column.text(row)?, column.values[row], column.values[row]));
    rows.into_iter().filter_map(single).collect()
}

/// Rounds a number to this many significant digits.
pub(super) fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}
