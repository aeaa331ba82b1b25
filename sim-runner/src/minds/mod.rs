//! What a run needs for its minds: their models, settings and stored state, and external minds.

#[warn(missing_docs)]
pub(crate) mod external_api;
pub(crate) mod external_driver;
pub(crate) mod models;
pub(crate) mod observed_stats;
pub(crate) mod setup;
pub(crate) mod stored;
