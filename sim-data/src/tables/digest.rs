//! Hashes the rows' values, and chains the hashes tick by tick. The hash reads values, not buffers,
//! so neither file boundaries nor Arrow's layout can change it.

use std::fmt;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_schema::{ArrowError, DataType};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_128};

/// A 128-bit XXH3 hash, written in hexadecimal. Manifests and snapshots store that text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub(crate) u128);

impl Digest {
    /// Hashes a column that comes in `chunks`.
    pub(super) fn of_column(chunks: &[&dyn Array]) -> Result<Self, ArrowError> {
        let mut hasher = Xxh3Default::new();
        hash_column(chunks, &mut hasher).map(|()| Self(hasher.digest128()))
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

fn feed<const N: usize>(mut values: impl Iterator<Item = [u8; N]>, out: &mut Xxh3Default) {
    let mut block = [[0; N]; 256];
    while let count @ 1.. = block.iter_mut().zip(&mut values).map(|(to, value)| *to = value).count()
    {
        out.update(block[..count].as_flattened());
    }
}

/// Feeds the hasher which rows are null, and then the values of the other rows.
fn hash_column(chunks: &[&dyn Array], out: &mut Xxh3Default) -> Result<(), ArrowError> {
    let rows: usize = chunks.iter().map(|chunk| chunk.len()).sum();
    let null_count: usize = chunks.iter().map(|chunk| chunk.null_count()).sum();
    out.update(&(null_count as u64).to_le_bytes());
    for chunk in chunks.iter().filter(|_| (1..rows).contains(&null_count)) {
        match chunk.nulls() {
            Some(nulls) => feed((0..nulls.len()).map(|row| [nulls.is_valid(row).into()]), out),
            None => feed(std::iter::repeat_n([1], chunk.len()), out),
        }
    }
    let mut items = Vec::new();
    for &chunk in chunks {
        let Some(lists) = chunk.as_list_opt::<i32>() else {
            hash_values(chunk, out)?;
            continue;
        };
        let offsets = lists.value_offsets();
        feed(offsets.windows(2).map(|ends| (ends[1] - ends[0]).to_le_bytes()), out);
        let start = offsets[0] as usize;
        items.push(lists.values().slice(start, offsets[lists.len()] as usize - start));
    }
    let items: Vec<_> = items.iter().map(AsRef::as_ref).collect();
    if items.is_empty() { Ok(()) } else { hash_column(&items, out) }
}

fn hash_values(column: &dyn Array, out: &mut Xxh3Default) -> Result<(), ArrowError> {
    fn numbers<T: ArrowPrimitiveType, const N: usize>(
        column: &dyn Array,
        bytes: impl Fn(T::Native) -> [u8; N],
        out: &mut Xxh3Default,
    ) {
        let values = column.as_primitive::<T>().values();
        match column.nulls() {
            Some(nulls) => feed(nulls.valid_indices().map(|row| bytes(values[row])), out),
            // A loop over two slices is vectorised, and `feed`'s is not.
            None => {
                let mut block = [[0; N]; 1024];
                for values in values.chunks(block.len()) {
                    block.iter_mut().zip(values).for_each(|(to, &value)| *to = bytes(value));
                    out.update(block[..values.len()].as_flattened());
                }
            }
        }
    }
    fn text(text: &str) -> [u8; 8] {
        xxh3_64(text.as_bytes()).to_le_bytes()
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
        DataType::Binary => {
            let hash = |bytes| xxh3_64(bytes).to_le_bytes();
            feed(column.as_binary::<i32>().iter().flatten().map(hash), out)
        }
        DataType::Dictionary(..)
            if let Some(names) = column.as_dictionary_opt::<Int32Type>()
                && let Some(texts) = names.values().as_string_opt::<i32>() =>
        {
            let hashes: Vec<_> = texts.iter().flatten().map(text).collect();
            numbers::<Int32Type, _>(names.keys(), |key| hashes[key as usize], out);
        }
        other => return Err(ArrowError::NotYetImplemented(format!("a digest of {other}"))),
    }
    Ok(())
}
