//! A dataset on disk: its examples, the columns of each format, and the writer of its folder.

pub(crate) mod example;
pub(crate) mod formats;
pub(crate) mod writer;
