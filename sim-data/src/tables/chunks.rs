//! One table's rows of one tick, in chunks. Chunks are built in parallel, and each is small enough
//! that what it is built from stays in the processor's cache.

use std::ops::Range;

use arrow_array::{Array, RecordBatch};
use arrow_schema::{ArrowError, SchemaRef};
use sim_core::parallel;

use super::builder::TableResult;
use super::digest::Digest;

/// Rows in one or more chunks, in order. Where they are cut shows in no file and in no digest.
#[derive(Clone)]
pub(crate) struct ChunkedRows(pub(crate) Vec<RecordBatch>);

pub(super) type ChunkedResult = Result<ChunkedRows, ArrowError>;

impl ChunkedRows {
    /// Cuts `count` items into equal ranges of up to `size`, and builds a chunk from each. With no
    /// items, there is one empty range.
    pub(super) fn build(
        count: usize,
        size: usize,
        chunk: impl Fn(Range<usize>) -> TableResult + Sync,
    ) -> ChunkedResult {
        let size = count.div_ceil(count.div_ceil(size).max(1)).max(1);
        let chunks = parallel::map_ranges(count.max(1), size, |range| {
            chunk(range.start..range.end.min(count))
        });
        chunks.into_iter().collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn count(&self) -> usize {
        self.0.iter().map(RecordBatch::num_rows).sum()
    }

    pub(crate) fn schema(&self) -> SchemaRef {
        self.0[0].schema()
    }

    /// Returns some of the rows.
    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        let mut end = 0;
        let slices = self.0.iter().filter_map(|chunk| {
            let start = end;
            end += chunk.num_rows();
            let [from, to] = [rows.start.max(start), rows.end.min(end)];
            (from <= to).then(|| chunk.slice(from - start, to - from))
        });
        Self(slices.collect())
    }

    pub(crate) fn digest(&self) -> Result<Digest, ArrowError> {
        let columns = (0..self.0[0].num_columns()).collect();
        let digests = parallel::map(columns, |index| self.column_digest(index));
        let start = Digest(self.count() as u128);
        digests.into_iter().try_fold(start, |digest, column| Ok(digest.then(column?)))
    }

    pub(crate) fn column_digest(&self, index: usize) -> Result<Digest, ArrowError> {
        let chunks: Vec<&dyn Array> = self.0.iter().map(|chunk| &**chunk.column(index)).collect();
        Digest::of_column(&chunks)
    }
}

impl From<RecordBatch> for ChunkedRows {
    fn from(rows: RecordBatch) -> Self {
        Self(vec![rows])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::tables::builder::Columns;

    type Row = (Option<i32>, Option<Vec<&'static str>>);

    fn table(rows: &[Row], size: usize) -> ChunkedRows {
        let chunk = |range: Range<usize>| {
            let columns = Columns::of(&rows[range]).add("a", |(number, _)| *number);
            columns.list("b", |(_, list)| list.clone()).finish()
        };
        ChunkedRows::build(rows.len(), size, chunk).unwrap()
    }

    #[test]
    fn names_have_the_digest_of_their_text() {
        let names: Vec<String> = (0..600).map(|number| format!("{}", number % 500)).collect();
        let rows: Vec<_> = (0..2000).map(|row| (row % 7 > 0).then(|| &names[row % 600])).collect();
        let columns =
            Columns::of(&rows).add("a", |row| *row).add("b", |row| row.map(String::as_str));
        let table = ChunkedRows::from(columns.finish().unwrap());
        assert_eq!(table.column_digest(0).unwrap(), table.column_digest(1).unwrap());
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
        let digest = |range: Range<usize>| table(&rows[range], 7).digest().unwrap().0;
        let alone: BTreeSet<_> = (0..7).map(|row| digest(row..row + 1)).collect();
        assert_eq!(alone.len(), 7);
        for size in 1..=7 {
            for range in (0..7).flat_map(|start| (start..=7).map(move |end| start..end)) {
                let sliced = table(&rows, size).slice(range.clone());
                assert_eq!(sliced.digest().unwrap().0, digest(range));
            }
        }
    }
}
