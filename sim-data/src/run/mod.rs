//! A run's folder: its manifest, and the code that writes and opens its files.

pub(crate) mod folder;
pub(crate) mod fork_files;
pub(crate) mod manifest;
pub(crate) mod parts;
pub(crate) mod snapshot_thinning;
pub(crate) mod stored_run;
