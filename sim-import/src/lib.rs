//! STUB

mod context;
mod decoding;
mod graphs;
mod personas;
mod tables;


pub use self::context::{Dialect, Reading};
pub use self::decoding::{decode, read_up_to};
pub use self::graphs::graph::{Edge, Graph};
pub use self::personas::read::read_people;
pub use self::tables::sheet::{Column, Kind, Sheet, column_name};
