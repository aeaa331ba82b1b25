//! Reads a table in any format into one with named, typed columns.
//!
//! `delimited.rs`, `xlsx.rs`, `parquet.rs`, `json.rs`, `geojson.rs`, `spss.rs` and `stata.rs` each
//! read one format, and `read.rs` picks among them.
//! `layout.rs` and `survey_headers.rs` find the header, and `raw_table.rs` holds the cells below it.
//! `column_types.rs` and `headers.rs` then make the `Sheet` of `sheet.rs`.

pub(crate) mod cell;
pub(crate) mod column_types;
pub(crate) mod delimited;
pub(crate) mod geojson;
pub(crate) mod headers;
pub(crate) mod json;
pub(crate) mod layout;
pub(crate) mod parquet;
pub(crate) mod raw_row;
pub(crate) mod raw_table;
pub(crate) mod read;
pub(crate) mod sheet;
pub(crate) mod spss;
pub(crate) mod stata;
pub(crate) mod survey_headers;
pub(crate) mod xlsx;
