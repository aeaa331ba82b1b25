//! Builds a table from rows, with one line of code for each column. Ids are signed, and names are
//! written as plain strings, because all readers handle those types alike.

use std::sync::Arc;

use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, DictionaryArray, ListArray,
    PrimitiveArray, RecordBatch, StringArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, Field};
use sim_core::{
    AgentId, Attribute, AttributeKind, CallId, ConversationId, DecisionId, EpisodeId, PlaceId,
};

use super::dictionary::NameDictionary;

/// A value that a column can hold.
pub trait ColumnValue: Sized {
    const NULLABLE: bool = false;

    fn column(cells: impl ExactSizeIterator<Item = Option<Self>>) -> ArrayRef;
}

macro_rules! cells {
    ($($cell:ty => $build:expr, $convert:expr;)*) => {$(
        impl ColumnValue for $cell {
            fn column(cells: impl ExactSizeIterator<Item = Option<Self>>) -> ArrayRef {
                Arc::new($build(cells.map(|cell| cell.map($convert))))
            }
        }
    )*};
}

/// Builds a column of numbers, several times faster than Arrow's builder does.
fn numbers<T: ArrowPrimitiveType>(
    cells: impl ExactSizeIterator<Item = Option<T::Native>>,
) -> PrimitiveArray<T> {
    let mut valid = vec![false; cells.len()];
    let value = |(cell, is_valid): (Option<T::Native>, &mut bool)| {
        *is_valid = cell.is_some();
        cell.unwrap_or_default()
    };
    let values: Vec<T::Native> = cells.zip(&mut valid).map(value).collect();
    PrimitiveArray::new(values.into(), nulls(&valid))
}

fn nulls(valid: &[bool]) -> Option<NullBuffer> {
    let bits = || BooleanBuffer::collect_bool(valid.len(), |row| valid[row]);
    (!valid.iter().fold(true, |all, &is_valid| all & is_valid)).then(|| NullBuffer::new(bits()))
}

/// A text that recurs, and is stored in a dictionary column. A `&String` is stored the same way,
/// since neither moves while the column is built.
pub(crate) struct RecurringName<'a>(pub(crate) &'a str);

/// A point in the Well-Known Binary format, which GeoParquet uses.
pub(super) struct PointGeometry([u8; 21]);

impl PointGeometry {
    pub(super) fn new([x, y]: [f64; 2]) -> Self {
        // The header says "little-endian", and then "a point".
        let mut bytes = [0; 21];
        bytes[..2].fill(1);
        bytes[5..].copy_from_slice([x.to_le_bytes(), y.to_le_bytes()].as_flattened());
        Self(bytes)
    }
}

fn names<'a>(cells: impl ExactSizeIterator<Item = Option<&'a str>>) -> DictionaryArray<Int32Type> {
    let mut dictionary = NameDictionary::new();
    let keys = numbers(cells.map(|name| name.map(|name| dictionary.key(name))));
    DictionaryArray::new(keys, Arc::new(StringArray::from(dictionary.names)))
}

cells! {
    bool => BooleanArray::from_iter, |value| value;
    i64 => numbers::<Int64Type>, |value| value;
    u32 => numbers::<Int32Type>, |value| value as i32;
    i32 => numbers::<Int32Type>, |value| value;
    f32 => numbers::<Float32Type>, |value| value;
    f64 => numbers::<Float64Type>, |value| value;
    &str => StringArray::from_iter, |text| text;
    String => StringArray::from_iter, |text| text;
    &String => names, String::as_str;
    RecurringName<'_> => names, |RecurringName(text)| text;
    PointGeometry => BinaryArray::from_iter, |PointGeometry(bytes)| bytes;
    PlaceId => numbers::<Int32Type>, |id| id.0 as i32;
    AgentId => numbers::<Int32Type>, |id| id.0 as i32;
    DecisionId => numbers::<Int64Type>, |id| id.0 as i64;
    EpisodeId => numbers::<Int64Type>, |id| id.0 as i64;
    CallId => numbers::<Int64Type>, |id| id.0 as i64;
    ConversationId => numbers::<Int64Type>, |id| id.0 as i64;
}

impl<T: ColumnValue> ColumnValue for Option<T> {
    const NULLABLE: bool = true;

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

    /// Adds the column of an attribute. `value` gives a row's value, or `None` for a gap.
    pub(super) fn attribute(
        self,
        attribute: &Attribute,
        value: impl Fn(&R) -> Option<f64>,
    ) -> Self {
        let Attribute { name, kind, has_gaps, .. } = attribute;
        match kind {
            AttributeKind::Category(values) => {
                self.add_nullable_if(*has_gaps, name, |row| Some(&values[value(row)? as usize]))
            }
            AttributeKind::Truth => {
                self.add_nullable_if(*has_gaps, name, |row| Some(value(row)? != 0.0))
            }
            AttributeKind::Number { integer: true, .. } => {
                self.add_nullable_if(*has_gaps, name, |row| Some(value(row)? as i64))
            }
            AttributeKind::Number { .. } => self.add_nullable_if(*has_gaps, name, value),
        }
    }

    /// Adds a column that may have nulls only if it `is_nullable`.
    fn add_nullable_if<C: ColumnValue>(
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
        let mut items = Vec::with_capacity(2 * self.rows.len());
        let mut offsets = vec![0; self.rows.len() + 1];
        let mut valid = vec![false; self.rows.len()];
        for ((row, end), is_valid) in self.rows.iter().zip(&mut offsets[1..]).zip(&mut valid) {
            if let Some(list) = list(row) {
                *is_valid = true;
                list.into_iter().for_each(|item| items.push(item));
            }
            *end = items.len() as i32;
        }
        let items = ColumnValue::column(items.into_iter().map(Some));
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        let lists = ListArray::new(field, OffsetBuffer::new(offsets.into()), items, nulls(&valid));
        self.columns.push((name.into(), Arc::new(lists), true));
        self
    }

    /// Adds a column that is already built, such as a nested struct.
    pub fn nest(mut self, name: &str, column: ArrayRef) -> Self {
        self.columns.push((name.into(), column, true));
        self
    }

    /// Returns the rows that the columns are built from.
    pub fn rows(&self) -> &'a [R] {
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
