//! Recognises and reads an adjacency matrix, with or without labels for its rows and columns.

use std::collections::{HashMap, HashSet};

use super::graph::{ImportedGraph, node_id};
use crate::context::{ReadContext, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::layout::RawRow;
use crate::wording::quoted;

/// One way to read a table's rows as a square of numbers.
pub(crate) struct Matrix {
    column_labels: Option<Vec<String>>,
    row_labels: Option<Vec<String>>,
    /// The values of each row. A gap is NaN.
    values: Vec<Vec<f64>>,
}

/// How well a table's values bear out that it is a matrix.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MatrixEvidence {
    /// Only the shape fits.
    Shape,
    /// The values fit too, but so would another reading.
    Possible,
    Certain,
}

impl Matrix {
    /// Returns the best way to read the rows as a matrix, or why there is none.
    pub(crate) fn find(
        rows: &[RawRow],
        header: Option<bool>,
    ) -> ReadResult<(Self, MatrixEvidence)> {
        let width = rows.iter().map(RawRow::width).max().unwrap_or(0);
        let mut problem =
            format!("it has {} rows of {width} cells, which is no square", rows.len());
        let mut readings = Vec::new();
        for (has_header, has_row_labels) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let count = rows.len() - usize::from(has_header);
            if count > 0
                && count + usize::from(has_row_labels) == width
                && header.is_none_or(|header| header == has_header)
            {
                match Self::parse(rows, has_header, has_row_labels) {
                    Ok(matrix) => readings.push((matrix.evidence(), matrix)),
                    Err(cause) => problem = cause,
                }
            }
        }
        // A number in the corner is no header's, unless the rest of its row counts the columns.
        let has_number_in_corner = rows[0].cells[0].is_number() && rows[0].width() == width;
        let mut has_rival = false;
        for (evidence, matrix) in readings.iter_mut().filter(|_| has_number_in_corner) {
            if let (Some(labels), Some(_)) = (&matrix.column_labels, &matrix.row_labels) {
                has_rival |= *evidence == MatrixEvidence::Certain && are_default_labels(labels);
                *evidence = if header.is_some() { *evidence } else { MatrixEvidence::Shape };
            }
        }
        // Of readings that are equally good, this takes the one with the fewest labels.
        let best = readings.into_iter().rev().max_by_key(|&(evidence, _)| evidence);
        let (evidence, matrix) = best.ok_or(problem)?;
        Ok((matrix, if has_rival { MatrixEvidence::Possible } else { evidence }))
    }

    fn parse(rows: &[RawRow], has_header: bool, has_row_labels: bool) -> ReadResult<Self> {
        let body = &rows[usize::from(has_header)..];
        let count = body.len();
        let first = usize::from(has_row_labels);
        let labels = |cells: &mut dyn Iterator<Item = &RawCell>| {
            let labels: Vec<String> = cells.map(|cell| node_id(&cell.to_string()).into()).collect();
            let distinct: HashSet<_> = labels.iter().filter(|label| !label.is_empty()).collect();
            let is_valid = distinct.len() == count && labels.len() == count;
            is_valid
                .then_some(labels)
                .ok_or("each row and column of a matrix needs a label of its own")
        };
        // R leaves the corner out of the header.
        let top = &rows[0].cells[..rows[0].width()];
        let column_labels =
            has_header.then(|| labels(&mut top.iter().skip(top.len().saturating_sub(count))));
        let row_labels = has_row_labels.then(|| labels(&mut body.iter().map(|row| &row.cells[0])));
        let values = |row: &RawRow| {
            let value = |cell: &RawCell| match cell.as_bool() {
                _ if cell.is_gap_among_numbers() => Ok(f64::NAN),
                truth => truth.map(f64::from).or(cell.as_plain_number()).ok_or_else(|| {
                    format!(
                        "row {} has {}, and not a plain number",
                        row.number,
                        quoted(&cell.to_string())
                    )
                }),
            };
            let cells = row.cells.get(first..first + count);
            let cells =
                cells.ok_or_else(|| format!("row {} has fewer than {count} values", row.number))?;
            cells.iter().map(value).collect()
        };
        Ok(Self {
            values: body.iter().map(values).collect::<ReadResult<_>>()?,
            column_labels: column_labels.transpose()?,
            row_labels: row_labels.transpose()?,
        })
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let count = self.values.len();
        (0..count).flat_map(move |from| (0..count).map(move |to| (from, to)))
    }

    fn weight(&self, from: usize, to: usize) -> f64 {
        Some(self.values[from][to]).filter(|value| !value.is_nan()).unwrap_or(0.0)
    }

    fn is_symmetric(&self) -> bool {
        self.pairs().all(|(from, to)| self.weight(from, to) == self.weight(to, from))
    }

    fn is_binary(&self) -> bool {
        self.pairs().all(|(from, to)| [0.0, 1.0].contains(&self.weight(from, to)))
    }

    /// Returns each column's row, if the columns and the rows have the same labels. R rewrites a
    /// column's label, so that `Ida Venn` is `Ida.Venn` and `7` is `X7`.
    fn rows_of_columns(&self) -> Option<Vec<usize>> {
        let simplified = |label: &String| {
            let label = label
                .strip_prefix('X')
                .filter(|rest| rest.starts_with(char::is_numeric))
                .unwrap_or(label);
            label.replace(|c: char| !c.is_alphanumeric(), ".")
        };
        [String::clone as fn(&String) -> String, simplified].into_iter().find_map(|key| {
            let mut rows: HashMap<_, _> =
                self.row_labels.as_ref()?.iter().map(key).zip(0..).collect();
            self.column_labels.as_ref()?.iter().map(|label| rows.remove(&key(label))).collect()
        })
    }

    fn evidence(&self) -> MatrixEvidence {
        let count = self.values.len();
        let has_no_loops = (0..count).all(|index| self.weight(index, index) == 0.0);
        let is_regular = self.is_binary() || self.is_symmetric();
        let has_names =
            |labels: &[String]| labels.iter().all(|label| label.parse::<f64>().is_err());
        // Two or three columns may always be a list of pairs.
        let is_certain = match (&self.column_labels, &self.row_labels) {
            (Some(_), Some(_)) if self.rows_of_columns().is_some() => count > 1,
            (Some(columns), Some(_)) => {
                count > 2 && has_no_loops && has_names(columns) && are_default_labels(columns)
            }
            (Some(columns), None) => {
                has_no_loops && (count > 3 || count == 3 && is_regular && has_names(columns))
            }
            (None, Some(rows)) => has_no_loops && count > 2 && has_names(rows),
            (None, None) => {
                count > 3 && (has_no_loops || is_regular)
                    || count == 3 && has_no_loops && is_regular
            }
        };
        match is_certain {
            true => MatrixEvidence::Certain,
            false if count > 1 && (has_no_loops || self.is_binary()) => MatrixEvidence::Possible,
            false => MatrixEvidence::Shape,
        }
    }

    pub(crate) fn into_graph(mut self, context: &mut ReadContext<'_>) -> ReadResult<ImportedGraph> {
        let count = self.values.len();
        let options = &context.options.ties;
        if let Some(rows) = self.rows_of_columns() {
            self.values = rows.iter().map(|&row| std::mem::take(&mut self.values[row])).collect();
            self.row_labels =
                self.row_labels.map(|labels| rows.iter().map(|&row| labels[row].clone()).collect());
        }
        let names = self.column_labels.take().map(|labels| {
            match are_default_labels(&labels) && labels[0] == "V1" {
                true => (1..=count).map(|number| number.to_string()).collect(),
                false => labels,
            }
        });
        // Rows that are only counted, under columns that have names, go by those names.
        let is_counted =
            |labels: &Vec<String>| labels[0].parse::<u8>().is_ok() && are_default_labels(labels);
        let is_named = |labels: &Vec<String>| {
            !are_default_labels(labels) && labels[0].starts_with(char::is_alphabetic)
        };
        let labels = match (self.row_labels.take(), names) {
            (Some(rows), Some(names)) if is_counted(&rows) && is_named(&names) => names,
            (rows, names) => {
                rows.or(names).unwrap_or((0..count).map(|row| row.to_string()).collect())
            }
        };
        let mut graph = ImportedGraph::weighted_by(options.weight.clone());
        labels.iter().try_for_each(|label| graph.declare(label, Vec::new()))?;

        // A matrix with one triangle left blank is symmetric.
        let is_blank = |is_in: fn(&usize, &usize) -> bool| {
            self.pairs()
                .filter(|(from, to)| is_in(from, to))
                .all(|(from, to)| self.values[from][to].is_nan())
        };
        let has_zeros = self.values.iter().flatten().any(|&value| value == 0.0);
        let is_triangle = has_zeros && (is_blank(usize::lt) || is_blank(usize::gt));
        let is_symmetric = self.is_symmetric();
        let is_directed = options.directed.unwrap_or(!is_symmetric && !is_triangle);
        let is_weighted = !self.is_binary();
        for (from, to) in
            self.pairs().filter(|(from, to)| is_directed || !is_symmetric || from <= to)
        {
            match self.weight(from, to) {
                0.0 => {}
                weight => {
                    let weight = if is_weighted { weight } else { f64::NAN };
                    graph.link([from as u32, to as u32], Some(is_directed), weight)?;
                }
            }
        }
        context.note("read as an adjacency matrix, with ties from each row to the columns".into());
        Ok(graph)
    }
}

/// Returns whether labels only count from 0 or 1, perhaps after a word, as R's `V1` and `V2` do.
fn are_default_labels(labels: &[String]) -> bool {
    let stem = labels[0].trim_end_matches(char::is_numeric);
    [0, 1].into_iter().any(|first: usize| {
        (first..)
            .zip(labels)
            .all(|(number, label)| label.strip_prefix(stem) == Some(&number.to_string()))
    })
}
