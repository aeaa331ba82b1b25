//! Reads files of ties. A guess is made only where a file has one reading.
//!
//! `read.rs` picks the reader. A format that says what it is (`text_format.rs`) has a file of its
//! own here. A plain table goes to `table_layout.rs`, which decides between a matrix, an adjacency
//! list and a list of ties. `columns_by_header.rs` or `columns_by_position.rs` then decides which
//! of a list's columns is which.

pub(crate) mod adjacency_list;
pub(crate) mod columns_by_header;
pub(crate) mod columns_by_position;
pub(crate) mod edge_list;
pub(crate) mod gexf;
pub(crate) mod gml;
pub(crate) mod graph;
pub(crate) mod graphml;
pub(crate) mod matrix;
pub(crate) mod matrix_market;
pub(crate) mod networkx_text;
pub(crate) mod node_link;
pub(crate) mod pajek;
pub(crate) mod read;
pub(crate) mod table_layout;
pub(crate) mod text_format;
pub(crate) mod tie_columns;
pub(crate) mod tie_table;
pub(crate) mod xml;
