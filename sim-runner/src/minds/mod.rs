//! What a run needs for its minds: their models, settings and stored state, and external minds.

pub(crate) mod external_api;
pub(crate) mod models;
pub(crate) mod setup;
pub(crate) mod stored;
