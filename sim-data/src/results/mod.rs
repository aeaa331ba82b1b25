//! Files that studies write, which are no part of a run.

pub(crate) mod experiment_folder;
pub(crate) mod responses;
pub(crate) mod table;
