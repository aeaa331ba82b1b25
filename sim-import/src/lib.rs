//! Reads users' files of people, ties and places. Whatever its format, a file becomes a [`Sheet`] or an
//! [`ImportedGraph`]. This crate knows nothing about the world that the file is for.

mod column_names;
mod context;
mod decoding;
mod file_format;
mod graphs;
mod personas;
mod places;
mod tables;
mod tie_options;
pub mod wording;

pub use self::column_names::{COORDINATES, column_name, folded};
pub use self::context::{DecimalMark, ReadContext, ReadOptions, ReadResult, Remarks};
pub use self::decoding::{DecodedText, TextEncoding, decode};
pub use self::file_format::read_up_to;
pub use self::graphs::graph::{ImportedEdge, ImportedGraph};
pub use self::graphs::read::read_graph;
pub use self::personas::read::read_people;
pub use self::places::read_sheet;
pub use self::tables::sheet::{Sheet, SheetColumn, SheetColumnKind};
pub use self::tie_options::{TieLayout, TieOptions, WeightField};
