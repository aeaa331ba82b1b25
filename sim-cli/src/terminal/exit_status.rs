//! Lists the statuses that the program exits with.

pub(crate) const SUCCESS: u8 = 0;
pub(crate) const FAILURE: u8 = 1;
pub(crate) const BAD_INPUT: u8 = 2;
/// Shells use this status for a program that Ctrl-C stopped.
pub(crate) const INTERRUPTED: u8 = 130;
