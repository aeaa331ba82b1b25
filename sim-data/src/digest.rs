//! A hash of the rows' values, chained tick by tick. It reads values, not buffers, so neither
//! file boundaries nor Arrow's layout can change it.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{ArrowError, DataType};
use xxhash_rust::xxh3::xxh3_128;

#[derive(Clone, Copy, Default)]
pub(crate) struct Digest(u128);

impl Digest {
    /// Of one table's rows in one tick.
    pub(crate) fn of(rows: &RecordBatch) -> Result<Self, ArrowError> {
        let mut bytes = Vec::with_capacity(rows.get_array_memory_size());
        bytes.extend((rows.num_rows() as u64).to_le_bytes());
        rows.columns().iter().try_for_each(|column| spell(column, &mut bytes))?;
        Ok(Self(xxh3_128(&bytes)))
    }

    pub(crate) fn then(self, next: Self) -> Self {
        Self(xxh3_128(&[self.0.to_le_bytes(), next.0.to_le_bytes()].concat()))
    }

    pub(crate) fn hex(self) -> String {
        format!("{:032x}", self.0)
    }
}

fn spell(column: &dyn Array, out: &mut Vec<u8>) -> Result<(), ArrowError> {
    fn each<T, const N: usize>(
        values: impl Iterator<Item = Option<T>>,
        bytes: fn(T) -> [u8; N],
        out: &mut Vec<u8>,
    ) {
        for value in values {
            out.push(value.is_some().into());
            if let Some(value) = value {
                out.extend_from_slice(&bytes(value));
            }
        }
    }
    match column.data_type() {
        DataType::Boolean => each(column.as_boolean().iter(), |value| [value.into()], out),
        DataType::Int32 => each(column.as_primitive::<Int32Type>().iter(), i32::to_le_bytes, out),
        DataType::Int64 => each(column.as_primitive::<Int64Type>().iter(), i64::to_le_bytes, out),
        DataType::Float32 => {
            each(column.as_primitive::<Float32Type>().iter(), f32::to_le_bytes, out)
        }
        DataType::Float64 => {
            each(column.as_primitive::<Float64Type>().iter(), f64::to_le_bytes, out)
        }
        DataType::Utf8 => {
            let texts = column.as_string::<i32>();
            each(texts.iter().map(|text| Some(text?.len() as u32)), u32::to_le_bytes, out);
            texts.iter().flatten().for_each(|text| out.extend_from_slice(text.as_bytes()));
        }
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            let offsets = lists.value_offsets();
            let lengths = (0..lists.len())
                .map(|row| lists.is_valid(row).then(|| offsets[row + 1] - offsets[row]));
            each(lengths, i32::to_le_bytes, out);
            let (start, end) = (offsets[0] as usize, offsets[lists.len()] as usize);
            spell(&lists.values().slice(start, end - start), out)?;
        }
        other => return Err(ArrowError::NotYetImplemented(format!("a digest of {other}"))),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::columns::Columns;

    type Row = (Option<i32>, Option<Vec<&'static str>>);

    fn table(rows: &[Row]) -> RecordBatch {
        let columns = Columns::of(rows).add("a", |row| row.0).list("b", |row| row.1.clone());
        columns.finish().unwrap()
    }

    #[test]
    fn every_difference_of_value_changes_the_digest_and_layout_does_not() {
        let rows: [Row; 7] = [
            (None, None),
            (Some(0), None),
            (None, Some(vec![])),
            (None, Some(vec![""])),
            (None, Some(vec!["ab"])),
            (None, Some(vec!["a", "b"])),
            (None, Some(vec!["ab", ""])),
        ];
        let alone = |row| Digest::of(&table(&rows[row..=row])).unwrap().hex();
        assert_eq!((0..rows.len()).map(alone).collect::<BTreeSet<_>>().len(), rows.len());
        for row in 0..rows.len() {
            assert_eq!(Digest::of(&table(&rows).slice(row, 1)).unwrap().hex(), alone(row));
        }
    }
}
