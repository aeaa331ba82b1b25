//! STUB

pub(crate) mod generators;
pub(crate) mod groups;
pub(crate) mod initial_ties;
pub(crate) mod node_matching;
pub(crate) mod tie_rules;
