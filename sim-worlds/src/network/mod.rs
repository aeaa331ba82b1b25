//! `[network]`: the ties that a world starts with, and the rules by which ties change.

pub(crate) mod file_edges;
pub(crate) mod generators;
pub(crate) mod groups;
pub(crate) mod initial_ties;
pub(crate) mod measures;
pub(crate) mod node_matching;
pub(crate) mod tie_rules;
