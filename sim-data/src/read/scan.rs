//! Reads chosen columns of chosen rows from a table, in order and in bounded memory.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float32Array, Float64Array, Int32Array, Int64Array, ListArray,
    RecordBatch, StringArray,
};
use arrow_schema::DataType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowPredicate, ArrowPredicateFn, RowFilter};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use serde_json::Value;

use super::cursor::{guarded, open};
use crate::Error;
use crate::run::stored_run::StoredRun;

pub struct Scan {
    parts: Vec<PathBuf>,
    filters: Vec<(&'static str, Wanted)>,
}

#[derive(Clone)]
enum Wanted {
    Between(RangeInclusive<i64>),
    /// Sorted.
    Among(Arc<[i64]>),
}

impl Wanted {
    fn has_any(&self, low: i64, high: i64) -> bool {
        match self {
            Self::Between(range) => *range.start() <= high && low <= *range.end(),
            Self::Among(values) => {
                values.get(values.partition_point(|&it| it < low)).is_some_and(|&it| it <= high)
            }
        }
    }

    fn may_be_in(&self, group: &RowGroupMetaData, column: &str) -> bool {
        let column = group.columns().iter().find(|it| it.column_descr().name() == column);
        let bounds = match column.and_then(|column| column.statistics()) {
            Some(Statistics::Int32(its)) => {
                its.min_opt().zip(its.max_opt()).map(|(&low, &high)| (low.into(), high.into()))
            }
            Some(Statistics::Int64(its)) => its.min_opt().copied().zip(its.max_opt().copied()),
            _ => None,
        };
        bounds.is_none_or(|(low, high)| self.has_any(low, high))
    }
}

impl StoredRun {
    /// Of the parts that the manifest lists.
    pub fn scan(&self, table: &str) -> Scan {
        let parts = self.manifest().parts(table).iter();
        let parts = parts.map(|part| self.path.join(table).join(&part.file)).collect();
        Scan { parts, filters: Vec::new() }
    }

    /// The names of a table's columns.
    pub fn columns(&self, table: &str) -> Result<Vec<String>, Error> {
        let Some(first) = self.scan(table).parts.into_iter().next() else { return Ok(Vec::new()) };
        Ok(open(&first)?.schema().fields().iter().map(|field| field.name().clone()).collect())
    }
}

impl Scan {
    pub fn during(mut self, ticks: RangeInclusive<u32>) -> Self {
        let (first, last) = ticks.into_inner();
        self.filters.push(("tick", Wanted::Between(first.into()..=last.into())));
        self
    }

    /// Only the rows that have one of these in a column of whole numbers.
    pub fn among<T: Into<i64>>(
        mut self,
        column: &'static str,
        values: impl IntoIterator<Item = T>,
    ) -> Self {
        let mut values: Vec<i64> = values.into_iter().map(Into::into).collect();
        values.sort_unstable();
        self.filters.push((column, Wanted::Among(values.into())));
        self
    }

    pub fn each<const N: usize>(
        self,
        names: [&str; N],
        mut see: impl FnMut([Cell<'_>; N]),
    ) -> Result<(), Error> {
        self.each_batch(&names, |columns, rows| {
            (0..rows).for_each(|row| see(std::array::from_fn(|at| Cell(&columns[at], row))));
        })
    }

    /// For columns that differ from world to world.
    pub fn each_row(self, names: &[String], mut see: impl FnMut(&[Cell<'_>])) -> Result<(), Error> {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        self.each_batch(&names, |columns, rows| {
            for row in 0..rows {
                see(&columns.iter().map(|column| Cell(column, row)).collect::<Vec<_>>());
            }
        })
    }

    fn each_batch(
        self,
        names: &[&str],
        mut see: impl FnMut(&[Column], usize),
    ) -> Result<(), Error> {
        for path in &self.parts {
            let builder = open(path)?;
            let lacks =
                |name: &str| Error::unusable(path, format!("has no usable column `{name}`"));
            let mask = |names: &[&str]| {
                let place = |name: &&str| builder.schema().index_of(name).map_err(|_| lacks(name));
                let places: Vec<usize> = names.iter().map(place).collect::<Result<_, _>>()?;
                Ok::<_, Error>(ProjectionMask::roots(builder.parquet_schema(), places))
            };
            let mut tests: Vec<Box<dyn ArrowPredicate>> = Vec::new();
            for (name, wanted) in self.filters.iter().cloned() {
                let test = move |rows: RecordBatch| {
                    let column = Column::of(rows.column(0));
                    let is_wanted = |row| {
                        let value = column.as_ref().and_then(|column| Cell(column, row).whole());
                        value.is_some_and(|value| wanted.has_any(value, value))
                    };
                    Ok((0..rows.num_rows()).map(is_wanted).collect::<Vec<_>>().into())
                };
                tests.push(Box::new(ArrowPredicateFn::new(mask(&[name])?, test)));
            }
            let groups = builder.metadata().row_groups().iter().enumerate().filter(|(_, group)| {
                self.filters.iter().all(|(name, wanted)| wanted.may_be_in(group, name))
            });
            let (groups, mask) = (groups.map(|(at, _)| at).collect(), mask(names)?);
            let builder = builder.with_row_groups(groups).with_projection(mask);
            let builder = builder.with_row_filter(RowFilter::new(tests)).with_batch_size(8192);
            let mut reader = guarded(path, || builder.build())?;
            while let Some(rows) = guarded(path, || reader.next().transpose())? {
                let column = |name: &&str| {
                    rows.column_by_name(name).and_then(Column::of).ok_or_else(|| lacks(name))
                };
                see(&names.iter().map(column).collect::<Result<Vec<_>, _>>()?, rows.num_rows());
            }
        }
        Ok(())
    }
}

pub(crate) enum Column {
    Truth(BooleanArray),
    Int32(Int32Array),
    Int64(Int64Array),
    Float32(Float32Array),
    Float64(Float64Array),
    Text(StringArray),
    List(ListArray, Box<Column>),
}

impl Column {
    pub(crate) fn of(array: &ArrayRef) -> Option<Self> {
        Some(match array.data_type() {
            DataType::Boolean => Self::Truth(array.as_boolean().clone()),
            DataType::Int32 => Self::Int32(array.as_primitive::<Int32Type>().clone()),
            DataType::Int64 => Self::Int64(array.as_primitive::<Int64Type>().clone()),
            DataType::Float32 => Self::Float32(array.as_primitive::<Float32Type>().clone()),
            DataType::Float64 => Self::Float64(array.as_primitive::<Float64Type>().clone()),
            DataType::Utf8 => Self::Text(array.as_string().clone()),
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                Self::List(lists.clone(), Box::new(Self::of(lists.values())?))
            }
            _ => return None,
        })
    }
}

/// One value of a table. Each way to read it gives `None` for a null, or for another type.
#[derive(Clone, Copy)]
pub struct Cell<'a>(pub(crate) &'a Column, pub(crate) usize);

impl<'a> Cell<'a> {
    #[inline]
    pub fn whole(self) -> Option<i64> {
        match self {
            Self(Column::Int32(its), row) => its.is_valid(row).then(|| its.value(row).into()),
            Self(Column::Int64(its), row) => its.is_valid(row).then(|| its.value(row)),
            _ => None,
        }
    }

    /// An agent or a tick.
    #[inline]
    pub fn id(self) -> Option<u32> {
        self.whole().map(|whole| whole as u32)
    }

    #[inline]
    pub fn number(self) -> Option<f64> {
        match self {
            Self(Column::Float32(its), row) => its.is_valid(row).then(|| its.value(row).into()),
            Self(Column::Float64(its), row) => its.is_valid(row).then(|| its.value(row)),
            _ => self.whole().map(|whole| whole as f64),
        }
    }

    #[inline]
    pub fn text(self) -> Option<&'a str> {
        let Self(Column::Text(its), row) = self else { return None };
        its.is_valid(row).then(|| its.value(row))
    }

    #[inline]
    pub fn list(self) -> Option<impl Iterator<Item = Self>> {
        let Self(Column::List(lists, items), row) = self else { return None };
        let (start, end) = (lists.value_offsets()[row], lists.value_offsets()[row + 1]);
        lists.is_valid(row).then(|| (start..end).map(|at| Self(items, at as usize)))
    }

    pub fn json(self) -> Value {
        match self {
            Self(Column::Truth(its), row) => its.is_valid(row).then(|| its.value(row)).into(),
            Self(Column::Int32(_) | Column::Int64(_), _) => self.whole().into(),
            Self(Column::Float32(_) | Column::Float64(_), _) => self.number().into(),
            Self(Column::Text(_), _) => self.text().into(),
            Self(Column::List(..), _) => {
                self.list().map(|items| items.map(Self::json).collect::<Vec<_>>()).into()
            }
        }
    }
}
