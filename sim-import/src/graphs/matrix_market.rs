//! Reads a square matrix in the Matrix Market format. Its people are numbered from 1.

use super::graph::ImportedGraph;
use crate::context::ReadResult;
use crate::tables::raw_table::check_size;
use crate::wording::quoted;

/// With `directed`, each half of a symmetric matrix gives ties of its own.
pub(crate) fn read(
    text: &str,
    directed: Option<bool>,
    graph: &mut ImportedGraph,
) -> ReadResult<()> {
    let banner = text.trim_start().lines().next().unwrap_or_default().to_lowercase();
    let words: Vec<&str> = banner.split_whitespace().collect();
    let [
        _,
        "matrix",
        storage @ ("coordinate" | "array"),
        "pattern" | "integer" | "real",
        symmetry @ ("general" | "symmetric"),
    ] = words[..]
    else {
        return Err(format!(
            "{} is no matrix of ties, which is real and either general or symmetric",
            quoted(&banner)
        ));
    };
    let is_symmetric = symmetry == "symmetric";
    let lines = (1..).zip(text.lines().map(str::trim));
    let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('%')).map(
        |(number, line)| {
            let numbers = line
                .split_whitespace()
                .map(|word| word.parse().ok().filter(|n: &f64| n.is_finite()));
            (number, numbers.collect::<Option<Vec<f64>>>().unwrap_or_default())
        },
    );
    let (_, sizes) = lines.next().unwrap_or_default();
    let (count, stated) = match (storage, &sizes[..]) {
        ("coordinate", &[rows, columns, entries]) if rows == columns => (rows as usize, entries),
        ("array", &[rows, columns]) if rows == columns => {
            (rows as usize, if is_symmetric { rows * (rows + 1.0) / 2.0 } else { rows * rows })
        }
        _ => return Err("its line of sizes is missing, or is not that of a square matrix".into()),
    };
    check_size(count, 1)?;
    graph.is_positional = true;
    (1..=count).try_for_each(|id| graph.declare(&id.to_string(), Vec::new()))?;
    let index = |number: f64| {
        (number.fract() == 0.0 && (1.0..=count as f64).contains(&number)).then(|| number as u32 - 1)
    };
    // An array lists each column in turn, from the diagonal down if it is symmetric.
    let mut positions = (0..count as u32).flat_map(|column| {
        (if is_symmetric { column } else { 0 }..count as u32).map(move |row| (row, column))
    });
    let is_directed = !is_symmetric || directed == Some(true);
    let mut entries = 0.0;
    for (number, values) in lines {
        let (position, weight) = match (storage, &values[..]) {
            ("array", &[weight]) => (positions.next(), weight),
            ("coordinate", &[row, column]) => (index(row).zip(index(column)), f64::NAN),
            ("coordinate", &[row, column, weight]) => (index(row).zip(index(column)), weight),
            _ => (None, f64::NAN),
        };
        let (row, column) =
            position.ok_or_else(|| format!("line {number} is no entry of this matrix"))?;
        entries += 1.0;
        if weight != 0.0 {
            graph.link([row, column], Some(is_directed), weight)?;
            if is_symmetric && is_directed && row != column {
                graph.link([column, row], Some(true), weight)?;
            }
        }
    }
    (entries == stated).then_some(()).ok_or(format!("it has {entries} of its {stated} entries"))
}
