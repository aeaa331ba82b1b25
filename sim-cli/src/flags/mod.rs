//! Defines the flags that several commands share, and the parsers of flags' values.
//!
//! clap shows the doc comments on flags as their `--help` text.

pub(crate) mod experiment;
pub(crate) mod inquiry;
pub(crate) mod out_folder;
pub(crate) mod parsers;
pub(crate) mod people_files;
pub(crate) mod settings;
pub(crate) mod world;
