//! The stored types of snapshots, students and experiments, and their migrations.

pub(crate) mod container;
