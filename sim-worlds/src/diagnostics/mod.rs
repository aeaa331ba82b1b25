//! Finds mistakes in a file, and reports each one at its place in the text.

mod collector;
mod schema_check;
mod syntax_check;

pub(crate) use self::collector::Diagnostics;
pub use self::collector::LoadError;
pub(crate) use self::schema_check::parse_checked;
