//! Builds a table from rows, with one line of code for each column. Ids are signed, and names are
//! written as plain strings, because all readers handle those types alike.

use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Float32Builder, Float64Builder, Int32Builder, Int64Builder,
    ListBuilder, StringBuilder,
};
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::ArrowError;
use sim_core::{AgentId, CallId, ConversationId, DecisionId, EpisodeId};

use super::dictionary::NameBuilder;

/// A value that a column can hold.
pub trait ColumnValue: Sized {
    type Builder: ArrayBuilder;
    const NULLABLE: bool = false;

    fn builder(capacity: usize) -> Self::Builder;

    fn append(cell: Option<Self>, to: &mut Self::Builder);

    fn column(cells: impl ExactSizeIterator<Item = Option<Self>>) -> ArrayRef {
        let mut builder = Self::builder(cells.len());
        cells.for_each(|cell| Self::append(cell, &mut builder));
        builder.finish()
    }
}

macro_rules! cells {
    ($($cell:ty => $builder:ty, $new:expr, $convert:expr $(, $number:ty)?;)*) => {$(
        impl ColumnValue for $cell {
            type Builder = $builder;

            fn builder(capacity: usize) -> $builder {
                $new(capacity)
            }

            #[inline]
            fn append(cell: Option<Self>, to: &mut $builder) {
                to.append_option(cell.map($convert));
            }

            $(fn column(cells: impl ExactSizeIterator<Item = Option<Self>>) -> ArrayRef {
                numbers::<$number>(cells.map(|cell| cell.map($convert)))
            })?
        }
    )*};
}

/// Builds a column of numbers, several times faster than Arrow's builder does.
fn numbers<T: ArrowPrimitiveType>(
    cells: impl ExactSizeIterator<Item = Option<T::Native>>,
) -> ArrayRef {
    let mut valid = vec![false; cells.len()];
    let value = |(cell, is_valid): (Option<T::Native>, &mut bool)| {
        *is_valid = cell.is_some();
        cell.unwrap_or_default()
    };
    let values: Vec<T::Native> = cells.zip(&mut valid).map(value).collect();
    let nulls = valid
        .contains(&false)
        .then(|| NullBuffer::new(BooleanBuffer::collect_bool(valid.len(), |row| valid[row])));
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls))
}

/// A text that recurs, and is stored in a dictionary column. A `&String` is stored the same way,
/// since neither moves while the column is built.
pub(crate) struct RecurringName<'a>(pub(crate) &'a str);

fn text_builder(capacity: usize) -> StringBuilder {
    StringBuilder::with_capacity(capacity, 0)
}

cells! {
    bool => BooleanBuilder, BooleanBuilder::with_capacity, |value| value;
    i64 => Int64Builder, Int64Builder::with_capacity, |value| value, Int64Type;
    u32 => Int32Builder, Int32Builder::with_capacity, |value| value as i32, Int32Type;
    i32 => Int32Builder, Int32Builder::with_capacity, |value| value, Int32Type;
    f32 => Float32Builder, Float32Builder::with_capacity, |value| value, Float32Type;
    f64 => Float64Builder, Float64Builder::with_capacity, |value| value, Float64Type;
    &str => StringBuilder, text_builder, |text| text;
    String => StringBuilder, text_builder, |text| text;
    &String => NameBuilder, NameBuilder::with_capacity, String::as_str;
    RecurringName<'_> => NameBuilder, NameBuilder::with_capacity, |RecurringName(text)| text;
    AgentId => Int32Builder, Int32Builder::with_capacity, |id| id.0 as i32, Int32Type;
    DecisionId => Int64Builder, Int64Builder::with_capacity, |id| id.0 as i64, Int64Type;
    EpisodeId => Int64Builder, Int64Builder::with_capacity, |id| id.0 as i64, Int64Type;
    CallId => Int64Builder, Int64Builder::with_capacity, |id| id.0 as i64, Int64Type;
    ConversationId => Int64Builder, Int64Builder::with_capacity, |id| id.0 as i64, Int64Type;
}

impl<T: ColumnValue> ColumnValue for Option<T> {
    type Builder = T::Builder;
    const NULLABLE: bool = true;

    fn builder(capacity: usize) -> T::Builder {
        T::builder(capacity)
    }

    #[inline]
    fn append(cell: Option<Self>, to: &mut T::Builder) {
        T::append(cell.flatten(), to);
    }

    fn column(cells: impl ExactSizeIterator<Item = Option<Self>>) -> ArrayRef {
        T::column(cells.map(Option::flatten))
    }
}

/// A table that is built from rows of type `R`, one column at a time.
pub struct Columns<'a, R> {
    rows: &'a [R],
    columns: Vec<BuiltColumn>,
}

/// A column's name and values, and whether it can hold nulls.
pub(super) type BuiltColumn = (String, ArrayRef, bool);

pub(super) type TableResult = Result<RecordBatch, ArrowError>;

impl<'a, R> Columns<'a, R> {
    pub fn of(rows: &'a [R]) -> Self {
        Self { rows, columns: Vec::new() }
    }

    /// Adds a column with the value that `cell` gives for each row.
    pub fn add<C: ColumnValue>(mut self, name: &str, cell: impl Fn(&'a R) -> C) -> Self {
        let column = C::column(self.rows.iter().map(|row| Some(cell(row))));
        self.columns.push((name.into(), column, C::NULLABLE));
        self
    }

    /// Adds a column that may have nulls only if it `is_nullable`.
    pub(crate) fn add_nullable_if<C: ColumnValue>(
        mut self,
        is_nullable: bool,
        name: &str,
        cell: impl Fn(&'a R) -> Option<C>,
    ) -> Self {
        self.columns.push((name.into(), C::column(self.rows.iter().map(cell)), is_nullable));
        self
    }

    /// Adds a column of lists. A row for which `list` gives `None` is null.
    pub fn list<L>(mut self, name: &str, list: impl Fn(&'a R) -> Option<L>) -> Self
    where
        L: IntoIterator<Item: ColumnValue>,
    {
        let mut builder = ListBuilder::with_capacity(
            <L::Item as ColumnValue>::builder(2 * self.rows.len()),
            self.rows.len(),
        );
        for list in self.rows.iter().map(list) {
            let is_present = list.is_some();
            list.into_iter()
                .flatten()
                .for_each(|cell| ColumnValue::append(Some(cell), builder.values()));
            builder.append(is_present);
        }
        self.columns.push((name.into(), Arc::new(builder.finish()), true));
        self
    }

    /// Adds a column that is already built, such as a nested struct.
    pub fn nest(mut self, name: &str, column: ArrayRef) -> Self {
        self.columns.push((name.into(), column, true));
        self
    }

    pub(super) fn rows(&self) -> &'a [R] {
        self.rows
    }

    /// Adds columns that were built from other values, one for each of the same rows.
    pub(super) fn append(mut self, columns: Vec<BuiltColumn>) -> Self {
        self.columns.extend(columns);
        self
    }

    pub(super) fn into_built(self) -> Vec<BuiltColumn> {
        self.columns
    }

    pub fn finish(self) -> Result<RecordBatch, ArrowError> {
        RecordBatch::try_from_iter_with_nullable(self.columns)
    }
}
