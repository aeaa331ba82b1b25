//! Recognises and reads an adjacency matrix, with or without labels for its rows and columns.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::graph::{ImportedGraph, node_id};
use crate::context::{ReadContext, ReadOptions, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::layout::is_total_label;
use crate::tables::raw_row::RawRow;
use crate::wording::{listed, quoted};

/// Among zeros and ones, these may be codes for a missing or impossible tie, as in RSiena.
const USUAL_CODES: [f64; 6] = [9.0, 10.0, 11.0, 99.0, -9.0, -99.0];
/// On a roster, these mark a tie.
const TICKS: [&str; 4] = ["x", "X", "✓", "✔"];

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
        options: &ReadOptions,
    ) -> ReadResult<(Self, MatrixEvidence)> {
        let header = options.ties.header;
        let rows = &*if header == Some(false) { rows.into() } else { squared(rows) };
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
                match Self::parse(rows, [has_header, has_row_labels], options) {
                    Ok(matrix) => readings.push((matrix.evidence(), matrix)),
                    Err(cause) => problem = cause,
                }
            }
        }
        // In a square of numbers, the first row and column may be labels or values. A number in the
        // corner makes them values, unless they count, and so does a blank diagonal.
        if let [(evidence, plain), (labelled_evidence, labelled)] = &mut readings[..] {
            let is_certain = *labelled_evidence == MatrixEvidence::Certain;
            let has_blank_diagonal = (0..width).all(|index| plain.values[index][index].is_nan());
            let counts = labelled.column_labels.as_deref().is_some_and(are_default_labels);
            if rows[0].fills(0) || has_blank_diagonal && !counts {
                if is_certain && (counts || has_blank_diagonal) {
                    *evidence = MatrixEvidence::Possible;
                }
                readings.truncate(1);
            } else {
                readings.remove(0);
            }
        }
        readings.pop().map(|(evidence, matrix)| (matrix, evidence)).ok_or(problem)
    }

    fn parse(
        rows: &[RawRow],
        [has_header, has_row_labels]: [bool; 2],
        options: &ReadOptions,
    ) -> ReadResult<Self> {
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
        let mut matrix = Self {
            column_labels: column_labels.transpose()?,
            row_labels: row_labels.transpose()?,
            values: Vec::new(),
        };
        // A roster has the same labels on both sides, and may have been filled in by hand.
        // In an adjacency list, by contrast, the corner is one of the people.
        let has_same_labels = matrix.rows_of_columns().is_some();
        let corner = &rows[0].cells[0];
        let is_roster = has_same_labels
            && (!corner.is_filled()
                || !corner.is_number() && !body.iter().any(|row| row.cells.contains(corner)));
        let is_gap_code = options.gap_test();
        for (index, row) in body.iter().enumerate() {
            if !is_roster && row.cells.len() < first + count {
                return Err(format!("row {} has fewer than {count} values", row.number));
            }
            let value = |column: usize| {
                let cell = row.cells.get(first + column).unwrap_or(&RawCell::Empty);
                match cell.as_bool().map(f64::from).or(cell.as_plain_number()) {
                    _ if cell.is_gap_among_numbers() || is_gap_code(cell) => Ok(f64::NAN),
                    Some(number) => Ok(number),
                    None if is_roster && column == index => Ok(f64::NAN),
                    None if is_roster && TICKS.contains(&cell.as_text()) => Ok(1.0),
                    None => Err(format!(
                        "row {} has {}, and not a plain number",
                        row.number,
                        quoted(&cell.to_string())
                    )),
                }
            };
            matrix.values.push((0..count).map(value).collect::<ReadResult<_>>()?);
        }
        if let (Some(columns), Some(rows)) = (&matrix.column_labels, &matrix.row_labels)
            && !(has_same_labels
                || are_counted(rows)
                || are_counted(columns)
                || are_default_labels(columns) && matrix.has_no_loops())
        {
            let odd = rows.iter().find(|label| !columns.contains(label)).unwrap_or(&rows[0]);
            return Err(format!(
                "its rows and columns have different labels, such as {}; spell them alike, or, for \
                 a table of people and their groups, make a list of the people who share one",
                quoted(odd)
            ));
        }
        Ok(matrix)
    }

    fn has_no_loops(&self) -> bool {
        (0..self.values.len()).all(|index| self.weight(index, index) == 0.0)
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
            label.replace(|c: char| !c.is_alphanumeric(), ".").to_lowercase()
        };
        [String::clone as fn(&String) -> String, simplified].into_iter().find_map(|key| {
            let mut rows: HashMap<_, _> =
                self.row_labels.as_ref()?.iter().map(key).zip(0..).collect();
            self.column_labels.as_ref()?.iter().map(|label| rows.remove(&key(label))).collect()
        })
    }

    fn evidence(&self) -> MatrixEvidence {
        let count = self.values.len();
        let has_no_loops = self.has_no_loops();
        let is_regular = self.is_binary() || self.is_symmetric();
        let has_names =
            |labels: &[String]| labels.iter().all(|label| label.parse::<f64>().is_err());
        // Two or three columns may always be a list of pairs.
        let is_certain = match (&self.column_labels, &self.row_labels) {
            (Some(_), Some(_)) if self.rows_of_columns().is_some() => count > 1,
            (Some(columns), Some(rows)) => {
                count > 2
                    && has_no_loops
                    && has_names(columns)
                    && (are_counted(columns) || are_counted(rows) && are_default_labels(columns))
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
        let whole = self.values.iter().map(|row| row[0]).filter(|value| value.fract() == 0.0);
        let may_start_with_ids = self.row_labels.is_none()
            && whole.map(f64::to_bits).collect::<HashSet<_>>().len() == count;
        match is_certain && !may_start_with_ids {
            true => MatrixEvidence::Certain,
            false if count > 1 && (has_no_loops || self.is_binary()) => MatrixEvidence::Possible,
            false => MatrixEvidence::Shape,
        }
    }

    /// Fails if the values are zeros and ones apart from some that may be codes.
    fn check_codes(&self) -> ReadResult<()> {
        let weights = || self.pairs().map(|(from, to)| self.weight(from, to));
        let mut others = weights().filter(|weight| ![0.0, 1.0].contains(weight)).peekable();
        if others.peek().is_none() || !others.all(|weight| USUAL_CODES.contains(&weight)) {
            return Ok(());
        }
        let codes = USUAL_CODES.iter().filter(|&&code| weights().any(|weight| weight == code));
        Err(format!(
            "its values are zeros and ones apart from {}; list any that stand for no answer or no \
             tie in `network.missing`, or set `network.layout = \"matrix\"` if they are weights",
            listed(codes.map(f64::to_string), 6)
        ))
    }

    pub(crate) fn into_graph(mut self, context: &mut ReadContext<'_>) -> ReadResult<ImportedGraph> {
        let count = self.values.len();
        let options = &context.options.ties;
        if options.layout.is_none() {
            self.check_codes()?;
        }
        if let Some(rows) = self.rows_of_columns() {
            self.values = rows.iter().map(|&row| std::mem::take(&mut self.values[row])).collect();
            self.row_labels =
                self.row_labels.map(|labels| rows.iter().map(|&row| labels[row].clone()).collect());
        }
        let is_from_r = self.column_labels.as_ref().is_some_and(|labels| labels[0] == "V1");
        let is_positional = self
            .row_labels
            .as_deref()
            .is_none_or(|rows| is_from_r && are_counted(rows))
            && self.column_labels.as_deref().is_none_or(|labels| is_from_r && are_counted(labels));
        let names =
            self.column_labels.take().map(|labels| match is_from_r && are_counted(&labels) {
                true => (1..=count).map(|number| number.to_string()).collect(),
                false => labels,
            });
        // Rows that are only counted, under columns that have names, go by those names.
        let is_named = |labels: &Vec<String>| {
            !are_default_labels(labels) && labels[0].starts_with(char::is_alphabetic)
        };
        let labels = match (self.row_labels.take(), names) {
            (Some(rows), Some(names)) if are_counted(&rows) && is_named(&names) => names,
            (rows, names) => {
                rows.or(names).unwrap_or((0..count).map(|row| row.to_string()).collect())
            }
        };
        let mut graph = ImportedGraph::weighted_by(options.weight.clone());
        graph.is_positional = is_positional;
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

/// Returns whether most columns have the label of a row, and numbers below it.
pub(crate) fn resembles_roster(rows: &[RawRow]) -> bool {
    let [top, body @ ..] = rows else { return false };
    if top.width() < 4 || top.cells[0].is_number() || body.len() > 2 * top.width() {
        return false;
    }
    let labels: HashSet<_> = body.iter().map(|row| row.cells[0].to_string()).collect();
    let fits = |&column: &usize| {
        labels.contains(&top.cells[column].to_string())
            && body.iter().any(|row| row.cells.get(column).is_some_and(RawCell::is_number))
    };
    2 * (1..top.width()).filter(fits).count() >= top.width()
}

/// Returns a roster's rows without its totals, and with an empty row for anyone who did not answer.
fn squared(all: &[RawRow]) -> Cow<'_, [RawRow]> {
    let width = all[0].width();
    if width < 4 || all.len() > width + 1 || all[0].cells[0].is_number() {
        return all.into();
    }
    let mut rows = all.to_vec();
    rows.pop_if(|row| all.len() > 1 && row.cells.first().is_some_and(is_total_label));
    if is_total_label(&rows[0].cells[width - 1]) {
        rows.iter_mut().for_each(|row| row.cells.truncate(width - 1));
    }
    let id = |cell: &RawCell| node_id(&cell.to_string()).into_owned();
    let present: HashSet<_> = rows[1..].iter().map(|row| id(&row.cells[0])).collect();
    let labels = &rows[0].cells[1..rows[0].width().max(1)];
    let absent = labels.iter().filter(|label| !present.contains(&id(label)));
    let absent: Vec<_> =
        absent.map(|label| RawRow { cells: vec![label.clone()], ..RawRow::default() }).collect();
    if absent.len() < present.len() && absent.len() + present.len() == labels.len() {
        rows.extend(absent);
    }
    rows.into()
}

/// Returns whether labels are those that pandas or R gives when there are none.
fn are_counted(labels: &[String]) -> bool {
    ["0", "1", "V1", "X1"].contains(&&*labels[0]) && are_default_labels(labels)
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
