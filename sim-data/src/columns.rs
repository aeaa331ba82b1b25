//! Builds a table from rows, one line of code for each column. Ids are signed and names are plain
//! strings, which every reader handles alike.

use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Float32Builder, Float64Builder, Int32Builder, Int64Builder,
    ListBuilder, StringBuilder,
};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::ArrowError;
use sim_core::{AgentId, CallId, ConversationId, DecisionId};

/// A value that a column can hold.
pub(crate) trait Cell {
    type Builder: ArrayBuilder + Default;
    const NULLABLE: bool = false;

    fn append(cell: Option<Self>, to: &mut Self::Builder)
    where
        Self: Sized;
}

macro_rules! cells {
    ($($cell:ty => $builder:ty, $convert:expr;)*) => {$(
        impl Cell for $cell {
            type Builder = $builder;

            fn append(cell: Option<Self>, to: &mut $builder) {
                to.append_option(cell.map($convert));
            }
        }
    )*};
}

cells! {
    bool => BooleanBuilder, |value| value;
    i32 => Int32Builder, |value| value;
    i64 => Int64Builder, |value| value;
    u32 => Int32Builder, |value| value as i32;
    f32 => Float32Builder, |value| value;
    f64 => Float64Builder, |value| value;
    &str => StringBuilder, |text| text;
    &String => StringBuilder, |text| text;
    String => StringBuilder, |text| text;
    AgentId => Int32Builder, |id| id.0 as i32;
    DecisionId => Int64Builder, |id| id.0 as i64;
    CallId => Int64Builder, |id| id.0 as i64;
    ConversationId => Int64Builder, |id| id.0 as i64;
}

impl<T: Cell> Cell for Option<T> {
    type Builder = T::Builder;
    const NULLABLE: bool = true;

    fn append(cell: Option<Self>, to: &mut T::Builder) {
        T::append(cell.flatten(), to);
    }
}

pub(crate) struct Columns<'a, R> {
    rows: &'a [R],
    columns: Vec<(String, ArrayRef, bool)>,
}

impl<'a, R> Columns<'a, R> {
    pub(crate) fn of(rows: &'a [R]) -> Self {
        Self { rows, columns: Vec::new() }
    }

    pub(crate) fn add<C: Cell>(mut self, name: &str, cell: impl Fn(&'a R) -> C) -> Self {
        let mut builder = C::Builder::default();
        self.rows.iter().for_each(|row| C::append(Some(cell(row)), &mut builder));
        self.columns.push((name.into(), builder.finish(), C::NULLABLE));
        self
    }

    pub(crate) fn list<L>(mut self, name: &str, list: impl Fn(&'a R) -> Option<L>) -> Self
    where
        L: IntoIterator<Item: Cell>,
    {
        let mut builder = ListBuilder::new(<L::Item as Cell>::Builder::default());
        for list in self.rows.iter().map(list) {
            let is_present = list.is_some();
            list.into_iter().flatten().for_each(|cell| Cell::append(Some(cell), builder.values()));
            builder.append(is_present);
        }
        self.columns.push((name.into(), Arc::new(builder.finish()), true));
        self
    }

    pub(crate) fn finish(self) -> Result<RecordBatch, ArrowError> {
        RecordBatch::try_from_iter_with_nullable(self.columns)
    }
}
