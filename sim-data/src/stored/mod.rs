//! The stored types: what snapshots, students' files and experiments' designs hold on disk.
//!
//! They are apart from the live types, which are free to change. A snapshot or a students' file is
//! a set of named, versioned [`Sections`]. bincode does not describe itself, so a released
//! section's types are never edited: a change raises that section's version, and `migration.rs`
//! reads the old one. The engine's sections belong to its plugins, and the rest are here.

pub mod design;
pub(crate) mod file;
mod migration;
pub mod minds;
pub(crate) mod model_record;
pub mod progress;
pub(crate) mod server_record;

pub use self::file::read_students;
pub use sim_core::{Section, Sections};
