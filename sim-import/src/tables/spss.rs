//! Reads SPSS's `.sav` and `.zsav` files, with their value labels and their codes for gaps.

use std::io::Cursor;

use ambers::{MissingSpec, Value};
use arrow_for_spss::array::{Array, AsArray};
use arrow_for_spss::datatypes::Float64Type;
use arrow_for_spss::util::display::array_value_to_string;

use super::cell::RawCell;
use super::raw_table::{RawTable, check_size};
use crate::context::{ReadResult, catch_panic};

/// This many rows are unpacked at once, so that the limits are checked as the table grows.
const BATCH_ROWS: usize = 1000;

pub(crate) fn read_table(bytes: Vec<u8>) -> ReadResult<RawTable> {
    catch_panic(|| {
        let mut scanner =
            ambers::scan_sav_from_reader(Cursor::new(bytes), BATCH_ROWS).map_err(damaged)?;
        let metadata = scanner.metadata().clone();
        let stated_rows = metadata.number_rows.and_then(|rows| usize::try_from(rows).ok());
        check_size(stated_rows.unwrap_or(0), metadata.variable_names.len())?;
        let mut table = RawTable::new("row");
        let mut gap_codes = Vec::new();
        for name in &metadata.variable_names {
            table.add_column(name)?;
            gap_codes
                .push(metadata.variable_missing_values.get(name).map_or(&[][..], Vec::as_slice));
        }
        for (name, labels) in &metadata.variable_value_labels {
            let code = |value: &Value| match value {
                Value::Numeric(number) => number.to_string(),
                Value::String(text) => text.trim().into(),
            };
            let labels = labels.iter().map(|(value, label)| (code(value), label.clone()));
            table.value_labels.insert(name.clone(), labels.collect());
        }
        while let Some(batch) = scanner.next_batch().map_err(damaged)? {
            for row in 0..batch.num_rows() {
                let columns = batch.columns().iter().zip(&gap_codes);
                let cells = columns.map(|(column, codes)| cell(column, row, codes));
                let cells: Vec<RawCell> = cells.collect::<ReadResult<_>>()?;
                table.push(table.len() + 1, cells.into_iter().enumerate())?;
            }
        }
        match stated_rows.filter(|&rows| rows != table.len()) {
            Some(rows) => Err(damaged(format!("it has {} of its {rows} rows", table.len()))),
            None => Ok(table),
        }
    })
}

fn cell(column: &dyn Array, row: usize, gap_codes: &[MissingSpec]) -> ReadResult<RawCell> {
    let cell = match column.as_primitive_opt::<Float64Type>() {
        _ if column.is_null(row) => RawCell::Empty,
        Some(numbers) => RawCell::number(numbers.value(row)),
        None => RawCell::text(&array_value_to_string(column, row).map_err(damaged)?),
    };
    let is_gap = gap_codes.iter().any(|code| match (code, &cell) {
        (MissingSpec::Value(code), RawCell::Number(number)) => code == number,
        (MissingSpec::Range { lo, hi }, RawCell::Number(number)) => (lo..=hi).contains(&number),
        (MissingSpec::StringValue(code), RawCell::Text(text)) => code.trim() == &**text,
        _ => false,
    });
    Ok(if is_gap { RawCell::Empty } else { cell })
}

fn damaged(error: impl std::fmt::Display) -> String {
    format!("it cannot be read as an SPSS file: {error}")
}
