//! STUB

pub(crate) mod edge_list;
pub(crate) mod gml;
pub(crate) mod graph;
pub(crate) mod graphml;

