//! Single values of a table that has been read, whatever their column's type.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float32Array, Float64Array, Int32Array, Int64Array, ListArray,
    StringArray,
};
use arrow_schema::DataType;
use serde_json::Value;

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
    pub fn integer(self) -> Option<i64> {
        match self {
            Self(Column::Int32(its), row) => its.is_valid(row).then(|| its.value(row).into()),
            Self(Column::Int64(its), row) => its.is_valid(row).then(|| its.value(row)),
            _ => None,
        }
    }

    /// An agent or a tick.
    #[inline]
    pub fn id(self) -> Option<u32> {
        self.integer().map(|whole| whole as u32)
    }

    #[inline]
    pub fn number(self) -> Option<f64> {
        match self {
            Self(Column::Float32(its), row) => its.is_valid(row).then(|| its.value(row).into()),
            Self(Column::Float64(its), row) => its.is_valid(row).then(|| its.value(row)),
            _ => self.integer().map(|whole| whole as f64),
        }
    }

    pub fn boolean(self) -> Option<bool> {
        let Self(Column::Truth(values), row) = self else { return None };
        values.is_valid(row).then(|| values.value(row))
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
            Self(Column::Truth(_), _) => self.boolean().into(),
            Self(Column::Int32(_) | Column::Int64(_), _) => self.integer().into(),
            Self(Column::Float32(_) | Column::Float64(_), _) => self.number().into(),
            Self(Column::Text(_), _) => self.text().into(),
            Self(Column::List(..), _) => {
                self.list().map(|items| items.map(Self::json).collect::<Vec<_>>()).into()
            }
        }
    }
}
