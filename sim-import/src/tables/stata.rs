//! Reads Stata's `.dta` files, with their value labels. All of Stata's missing values are gaps.

use chrono::DateTime;
use dta::stata::dta::dta_reader::DtaReader;
use dta::stata::dta::long_string_table::LongStringTable;
use dta::stata::dta::value::Value;
use dta::stata::dta::value_label_table::ValueLabelTable;

use super::cell::RawCell;
use super::raw_table::{RawTable, check_size};
use crate::context::{ReadOptions, ReadResult, catch_panic, check_bytes};

const DAY_MILLISECONDS: f64 = 86_400_000.0;
/// Stata counts time from the start of 1960, which is this many days before Unix does.
const EPOCH_DAYS: f64 = 3653.0;

pub(crate) fn read_table(bytes: &[u8], options: &ReadOptions) -> ReadResult<RawTable> {
    let damaged = |error| format!("it cannot be read as a Stata file: {error}");
    catch_panic(|| {
        let encodings = options.encoding.iter();
        let reader = encodings.fold(DtaReader::new(), |reader, named| reader.encoding(named.0));
        let reader = reader.from_reader(bytes).read_header().map_err(damaged)?;
        let header = reader.header();
        check_size(header.observation_count() as usize, header.variable_count() as usize)?;
        let mut reader = reader.read_schema().map_err(damaged)?;
        reader.skip_to_end().map_err(damaged)?;
        let mut reader = reader.into_record_reader().map_err(damaged)?;
        let variables = reader.schema().variables().to_vec();
        let mut table = RawTable::new("row");
        variables.iter().try_for_each(|variable| table.add_column(variable.name()).map(drop))?;

        // A long text is stored after all the rows, so its cell is filled in later.
        let mut references = Vec::new();
        while let Some(record) = reader.read_record().map_err(damaged)? {
            let row = table.len();
            let cells = record.values().iter().enumerate().map(|(column, value)| {
                if let Value::LongStringRef(reference) = value {
                    references.push((column, row, *reference));
                }
                (column, dated(cell(value), variables[column].format()))
            });
            table.push(row + 1, cells)?;
        }
        let mut reader = reader.into_long_string_reader().map_err(damaged)?;
        let mut long_texts = LongStringTable::for_reading();
        reader.read_remaining_into(&mut long_texts).map_err(damaged)?;
        let mut long_bytes = 0;
        for (column, row, reference) in references {
            if let Some(long) = long_texts.get(&reference)
                && let Some(text) = long.data_str(reader.encoding())
            {
                long_bytes += text.len() as u64;
                check_bytes(long_bytes)?;
                let (_, cells) = &mut table.columns[column];
                cells.resize(row, RawCell::Empty);
                cells.push(RawCell::text(text.trim_end_matches('\0')));
            }
        }

        let mut reader = reader.into_value_label_reader().map_err(damaged)?;
        let mut label_sets = ValueLabelTable::new();
        reader.read_remaining_into(&mut label_sets).map_err(damaged)?;
        for variable in &variables {
            if let Some(set) = label_sets.get(variable.value_label_name()) {
                let entries = set.entries().iter();
                let labels = entries.map(|entry| (entry.value().to_string(), entry.label().into()));
                table.value_labels.insert(variable.name().into(), labels.collect());
            }
        }
        Ok(table)
    })
}

fn cell(value: &Value<'_>) -> RawCell {
    let cell = match value {
        Value::Byte(number) => number.present().map(|number| RawCell::Number(number.into())),
        Value::Int(number) => number.present().map(|number| RawCell::Number(number.into())),
        Value::Long(number) => number.present().map(|number| RawCell::Number(number.into())),
        Value::Float(number) => number.present().map(RawCell::single),
        Value::Double(number) => number.present().map(RawCell::number),
        Value::String(text) => Some(RawCell::text(text)),
        Value::LongStringRef(_) => None,
    };
    cell.unwrap_or(RawCell::Empty)
}

/// Turns a number into text if its display `format` is that of a day or of a time.
fn dated(cell: RawCell, format: &str) -> RawCell {
    let RawCell::Number(count) = cell else { return cell };
    let milliseconds = match format.trim_start_matches(['%', '-']).as_bytes() {
        [b't', b'd', ..] | [b'd', ..] => count * DAY_MILLISECONDS,
        [b't', b'c' | b'C', ..] => count,
        _ => return cell,
    };
    let time =
        DateTime::from_timestamp_millis((milliseconds - EPOCH_DAYS * DAY_MILLISECONDS) as i64);
    time.map_or(cell, |time| {
        RawCell::text(time.naive_utc().to_string().trim_end_matches(" 00:00:00"))
    })
}
