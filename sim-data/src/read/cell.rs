//! Reads single values from a table's columns, whatever their type.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float32Array, Float64Array, Int32Array, Int64Array, ListArray,
    StringArray,
};
use arrow_schema::DataType;
use serde_json::Value;

/// A column that has been cast to its concrete Arrow type.
pub(crate) enum TypedColumn {
    Boolean(BooleanArray),
    Int32(Int32Array),
    Int64(Int64Array),
    Float32(Float32Array),
    Float64(Float64Array),
    Text(StringArray),
    List(ListArray, Box<TypedColumn>),
}

impl TypedColumn {
    /// Returns `None` for a type that no table uses.
    pub(crate) fn of(array: &ArrayRef) -> Option<Self> {
        Some(match array.data_type() {
            DataType::Boolean => Self::Boolean(array.as_boolean().clone()),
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

/// One value of a table. Each accessor returns `None` for a null, or for a value of another type.
#[derive(Clone, Copy)]
pub struct Cell<'a>(pub(crate) &'a TypedColumn, pub(crate) usize);

impl<'a> Cell<'a> {
    #[inline]
    pub fn integer(self) -> Option<i64> {
        match self {
            Self(TypedColumn::Int32(values), row) => {
                values.is_valid(row).then(|| values.value(row).into())
            }
            Self(TypedColumn::Int64(values), row) => {
                values.is_valid(row).then(|| values.value(row))
            }
            _ => None,
        }
    }

    /// Returns the value as an agent's id, a tick or another small count.
    #[inline]
    pub fn id(self) -> Option<u32> {
        self.integer().map(|integer| integer as u32)
    }

    #[inline]
    pub fn number(self) -> Option<f64> {
        match self {
            Self(TypedColumn::Float32(values), row) => {
                values.is_valid(row).then(|| values.value(row).into())
            }
            Self(TypedColumn::Float64(values), row) => {
                values.is_valid(row).then(|| values.value(row))
            }
            _ => self.integer().map(|integer| integer as f64),
        }
    }

    pub fn boolean(self) -> Option<bool> {
        let Self(TypedColumn::Boolean(values), row) = self else { return None };
        values.is_valid(row).then(|| values.value(row))
    }

    #[inline]
    pub fn text(self) -> Option<&'a str> {
        let Self(TypedColumn::Text(values), row) = self else { return None };
        values.is_valid(row).then(|| values.value(row))
    }

    #[inline]
    pub fn list(self) -> Option<impl Iterator<Item = Self>> {
        let Self(TypedColumn::List(lists, items), row) = self else { return None };
        let start = lists.value_offsets()[row];
        let end = lists.value_offsets()[row + 1];
        lists.is_valid(row).then(|| (start..end).map(|index| Self(items, index as usize)))
    }

    pub fn json(self) -> Value {
        match self {
            Self(TypedColumn::Boolean(_), _) => self.boolean().into(),
            Self(TypedColumn::Int32(_) | TypedColumn::Int64(_), _) => self.integer().into(),
            Self(TypedColumn::Float32(_) | TypedColumn::Float64(_), _) => self.number().into(),
            Self(TypedColumn::Text(_), _) => self.text().into(),
            Self(TypedColumn::List(..), _) => {
                self.list().map(|items| items.map(Self::json).collect::<Vec<_>>()).into()
            }
        }
    }
}
