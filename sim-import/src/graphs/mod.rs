//! Reads files of ties: edge lists, adjacency matrices, GML and GraphML.

pub(crate) mod edge_list;
pub(crate) mod gml;
pub(crate) mod graph;
pub(crate) mod graphml;
pub(crate) mod read;
