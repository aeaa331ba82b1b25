//! STUB

pub(crate) mod compiler;
pub(crate) mod lints;
pub(crate) mod params;
