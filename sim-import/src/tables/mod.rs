//! Reads CSV, xlsx, Parquet and JSON into a table with typed columns.

pub(crate) mod cell;
pub(crate) mod delimited;
pub(crate) mod json;
pub(crate) mod layout;
pub(crate) mod parquet;
pub(crate) mod raw_table;
pub(crate) mod sheet;
pub(crate) mod xlsx;
