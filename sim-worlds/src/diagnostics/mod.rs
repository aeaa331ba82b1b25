//! STUB

pub(crate) mod collector;
pub(crate) mod schema_check;
