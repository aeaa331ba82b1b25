//! Safe use of the disk: checksums, atomic writes and locks.

pub(crate) mod checksum;
pub(crate) mod files;
pub(crate) mod held_folder;
pub(crate) mod lock;
