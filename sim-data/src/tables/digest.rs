//! Hashes the rows' values, and chains the hashes tick by tick. The hash reads values, not buffers,
//! so neither file boundaries nor Arrow's layout can change it.

use std::fmt;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrowPrimitiveType, RecordBatch};
use arrow_schema::{ArrowError, DataType};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_128};

/// A 128-bit XXH3 hash, written in hexadecimal. Manifests and snapshots store that text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub(crate) u128);

impl Digest {
    /// Hashes one table's rows of one tick.
    pub(crate) fn of(rows: &RecordBatch) -> Result<Self, ArrowError> {
        let start = Self(rows.num_rows() as u128);
        let mut columns = rows.columns().iter();
        columns.try_fold(start, |digest, column| Ok(digest.then(Self::of_column(column)?)))
    }

    pub(crate) fn of_column(column: &dyn Array) -> Result<Self, ArrowError> {
        let mut hasher = Xxh3Default::new();
        hash_column(column, &mut hasher).map(|()| Self(hasher.digest128()))
    }

    /// Chains `next` onto this digest.
    pub(crate) fn then(self, next: Self) -> Self {
        Self(xxh3_128([self.0.to_le_bytes(), next.0.to_le_bytes()].as_flattened()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:032x}", self.0)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self).map_err(|_| "a hash is not in hexadecimal")
    }
}

/// Feeds the hasher which rows are null, and then the values of the other rows.
fn hash_column(column: &dyn Array, out: &mut Xxh3Default) -> Result<(), ArrowError> {
    fn feed<const N: usize>(values: impl Iterator<Item = [u8; N]>, out: &mut Xxh3Default) {
        out.update(values.collect::<Vec<_>>().as_flattened());
    }
    fn numbers<T: ArrowPrimitiveType, const N: usize>(
        column: &dyn Array,
        bytes: impl Fn(T::Native) -> [u8; N],
        out: &mut Xxh3Default,
    ) {
        let values = column.as_primitive::<T>().values();
        match column.nulls() {
            Some(nulls) => feed(nulls.valid_indices().map(|row| bytes(values[row])), out),
            None => feed(values.iter().copied().map(bytes), out),
        }
    }
    fn text(text: &str) -> [u8; 8] {
        xxh3_64(text.as_bytes()).to_le_bytes()
    }
    out.update(&(column.null_count() as u64).to_le_bytes());
    if let Some(nulls) =
        column.nulls().filter(|nulls| (1..nulls.len()).contains(&nulls.null_count()))
    {
        feed(nulls.iter().map(|is_valid| [is_valid.into()]), out);
    }
    match column.data_type() {
        DataType::Boolean => {
            feed(column.as_boolean().iter().flatten().map(|value| [value.into()]), out)
        }
        DataType::Int32 => numbers::<Int32Type, _>(column, i32::to_le_bytes, out),
        DataType::Int64 => numbers::<Int64Type, _>(column, i64::to_le_bytes, out),
        DataType::Float32 => numbers::<Float32Type, _>(column, f32::to_le_bytes, out),
        DataType::Float64 => numbers::<Float64Type, _>(column, f64::to_le_bytes, out),
        DataType::Utf8 => feed(column.as_string::<i32>().iter().flatten().map(text), out),
        DataType::Dictionary(..)
            if let Some(names) = column.as_dictionary_opt::<Int32Type>()
                && let Some(texts) = names.values().as_string_opt::<i32>() =>
        {
            let hashes: Vec<_> = texts.iter().flatten().map(text).collect();
            numbers::<Int32Type, _>(names.keys(), |key| hashes[key as usize], out);
        }
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            let offsets = lists.value_offsets();
            feed(offsets.windows(2).map(|ends| (ends[1] - ends[0]).to_le_bytes()), out);
            let start = offsets[0] as usize;
            let end = offsets[lists.len()] as usize;
            hash_column(&lists.values().slice(start, end - start), out)?;
        }
        other => return Err(ArrowError::NotYetImplemented(format!("a digest of {other}"))),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::tables::builder::Columns;

    type Row = (Option<i32>, Option<Vec<&'static str>>);

    fn table(rows: &[Row]) -> RecordBatch {
        let columns =
            Columns::of(rows).add("a", |(number, _)| *number).list("b", |(_, list)| list.clone());
        columns.finish().unwrap()
    }

    #[test]
    fn names_have_the_digest_of_their_text() {
        let names: Vec<String> = (0..600).map(|number| format!("{}", number % 500)).collect();
        let rows: Vec<_> = (0..2000).map(|row| (row % 7 > 0).then(|| &names[row % 600])).collect();
        let columns =
            Columns::of(&rows).add("a", |row| *row).add("b", |row| row.map(String::as_str));
        let table = columns.finish().unwrap();
        let digest = |index| Digest::of_column(table.column(index)).unwrap();
        assert_eq!(digest(0), digest(1));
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
        let alone = |row| Digest::of(&table(&rows[row..=row])).unwrap().0;
        assert_eq!((0..rows.len()).map(alone).collect::<BTreeSet<_>>().len(), rows.len());
        for row in 0..rows.len() {
            assert_eq!(Digest::of(&table(&rows).slice(row, 1)).unwrap().0, alone(row));
        }
    }
}
