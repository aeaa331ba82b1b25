//! Writes the files of studies and other commands, which are not part of any run.

pub(crate) mod experiment_folder;
pub(crate) mod new_files;
pub(crate) mod responses;
pub(crate) mod table;
pub(crate) mod voiced;
