//! Reads CSV, xlsx, Parquet and JSON into a table with typed columns.
//!
//! `delimited.rs`, `xlsx.rs`, `parquet.rs` and `json.rs` each read one format, which
//! `FileFormat::detect` picks. `layout.rs`, `raw_table.rs` and `cell.rs` then find the header and the
//! columns' types, and the result is the `Sheet` of `sheet.rs`.

pub(crate) mod cell;
pub(crate) mod delimited;
pub(crate) mod json;
pub(crate) mod layout;
pub(crate) mod parquet;
pub(crate) mod raw_table;
pub(crate) mod sheet;
pub(crate) mod xlsx;
