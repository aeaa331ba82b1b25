//! Reads chosen columns of chosen rows from a table, in order and in bounded memory.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowPredicate, ArrowPredicateFn, RowFilter};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use super::cell::{Cell, TypedColumn};
use super::part_reader::{open_part, read_guarded};
use crate::disk::checksum::FileRecord;
use crate::error::Error;
use crate::run::stored_run::StoredRun;

/// A read of one table, with the filters that its rows must pass.
pub struct TableScan {
    parts: Vec<PathBuf>,
    filters: Vec<(&'static str, ValueFilter)>,
}

/// The values that a filter accepts in a column of integers.
#[derive(Clone)]
enum ValueFilter {
    Between(RangeInclusive<i64>),
    /// The accepted values, sorted.
    Among(Arc<[i64]>),
}

impl ValueFilter {
    /// Returns whether the filter accepts any value from `low` to `high`.
    fn has_any(&self, low: i64, high: i64) -> bool {
        match self {
            Self::Between(range) => *range.start() <= high && low <= *range.end(),
            Self::Among(values) => {
                let first = values.get(values.partition_point(|&value| value < low));
                first.is_some_and(|&value| value <= high)
            }
        }
    }

    /// Returns false if a row group's statistics show that none of its rows can pass.
    fn may_be_in(&self, group: &RowGroupMetaData, column: &str) -> bool {
        let column = group.columns().iter().find(|chunk| chunk.column_descr().name() == column);
        let bounds = match column.and_then(|column| column.statistics()) {
            Some(Statistics::Int32(statistics)) => statistics
                .min_opt()
                .zip(statistics.max_opt())
                .map(|(&low, &high)| (low.into(), high.into())),
            Some(Statistics::Int64(statistics)) => {
                statistics.min_opt().copied().zip(statistics.max_opt().copied())
            }
            _ => None,
        };
        bounds.is_none_or(|(low, high)| self.has_any(low, high))
    }
}

impl StoredRun {
    /// Starts a scan of the table's parts that the manifest lists.
    pub fn scan(&self, table: &str) -> TableScan {
        let parts = self.manifest().parts(table).iter();
        TableScan::of(parts.map(|part| self.path.join(table).join(&part.file)).collect())
    }

    /// Returns the bytes of a part that hold its rows, without its footer.
    pub fn row_bytes(&self, table: &str, part: &FileRecord) -> Result<u64, Error> {
        let part = open_part(&self.path.join(table).join(&part.file))?;
        Ok(part.metadata().row_groups().iter().map(|group| group.compressed_size() as u64).sum())
    }

    /// Returns the names of a table's columns.
    pub fn columns(&self, table: &str) -> Result<Vec<String>, Error> {
        let Some(first) = self.scan(table).parts.into_iter().next() else { return Ok(Vec::new()) };
        Ok(open_part(&first)?.schema().fields().iter().map(|field| field.name().clone()).collect())
    }

    /// Returns the names of the columns of `states`, apart from those that hold ids of places.
    pub fn state_columns(&self) -> Result<Vec<String>, Error> {
        let mut names = self.columns("states")?;
        let first = names.iter().position(|name| name == "place_here");
        if let Some(first) = first.filter(|_| self.manifest().tables.contains_key("places")) {
            let count = names[first..].iter().take_while(|name| name.starts_with("place_")).count();
            names.drain(first..first + count);
        }
        Ok(names)
    }
}

impl TableScan {
    pub(crate) fn of(parts: Vec<PathBuf>) -> Self {
        Self { parts, filters: Vec::new() }
    }

    /// Keeps only the rows of these ticks.
    pub fn during(mut self, ticks: RangeInclusive<u32>) -> Self {
        let (first, last) = ticks.into_inner();
        self.filters.push(("tick", ValueFilter::Between(first.into()..=last.into())));
        self
    }

    /// Keeps only the rows that have one of `values` in a column of integers.
    pub fn among<T: Into<i64>>(
        mut self,
        column: &'static str,
        values: impl IntoIterator<Item = T>,
    ) -> Self {
        let mut values: Vec<i64> = values.into_iter().map(Into::into).collect();
        values.sort_unstable();
        self.filters.push((column, ValueFilter::Among(values.into())));
        self
    }

    /// Calls `visit` with the named columns of each row.
    pub fn each<const N: usize>(
        self,
        names: [&str; N],
        mut visit: impl FnMut([Cell<'_>; N]),
    ) -> Result<(), Error> {
        self.each_batch(&names, |columns, rows| {
            (0..rows)
                .for_each(|row| visit(std::array::from_fn(|index| Cell(&columns[index], row))));
        })
    }

    /// Calls `visit` with each row, for columns whose number differs from world to world.
    pub fn each_row(
        self,
        names: &[String],
        mut visit: impl FnMut(&[Cell<'_>]),
    ) -> Result<(), Error> {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        self.each_batch(&names, |columns, rows| {
            for row in 0..rows {
                visit(&columns.iter().map(|column| Cell(column, row)).collect::<Vec<_>>());
            }
        })
    }

    fn each_batch(
        self,
        names: &[&str],
        mut visit: impl FnMut(&[TypedColumn], usize),
    ) -> Result<(), Error> {
        for path in &self.parts {
            let builder = open_part(path)?;
            let lacks =
                |name: &str| Error::unusable(path, format!("has no usable column `{name}`"));
            let mask = |names: &[&str]| {
                let place = |name: &&str| builder.schema().index_of(name).map_err(|_| lacks(name));
                let places: Vec<usize> = names.iter().map(place).collect::<Result<_, _>>()?;
                Ok::<_, Error>(ProjectionMask::roots(builder.parquet_schema(), places))
            };
            let mut tests: Vec<Box<dyn ArrowPredicate>> = Vec::new();
            for (name, filter) in self.filters.iter().cloned() {
                let test = move |rows: RecordBatch| {
                    let column = TypedColumn::of(rows.column(0));
                    let is_wanted = |row| {
                        let value = column.as_ref().and_then(|column| Cell(column, row).integer());
                        value.is_some_and(|value| filter.has_any(value, value))
                    };
                    Ok((0..rows.num_rows()).map(is_wanted).collect::<Vec<_>>().into())
                };
                tests.push(Box::new(ArrowPredicateFn::new(mask(&[name])?, test)));
            }
            let groups = builder.metadata().row_groups().iter().enumerate().filter(|(_, group)| {
                self.filters.iter().all(|(name, filter)| filter.may_be_in(group, name))
            });
            let groups = groups.map(|(index, _)| index).collect();
            let mask = mask(names)?;
            let builder = builder.with_row_groups(groups).with_projection(mask);
            let builder = builder.with_row_filter(RowFilter::new(tests)).with_batch_size(8192);
            let mut reader = read_guarded(path, || builder.build())?;
            while let Some(rows) = read_guarded(path, || reader.next().transpose())? {
                let column = |name: &&str| {
                    rows.column_by_name(name).and_then(TypedColumn::of).ok_or_else(|| lacks(name))
                };
                visit(&names.iter().map(column).collect::<Result<Vec<_>, _>>()?, rows.num_rows());
            }
        }
        Ok(())
    }
}
