//! Recognises the text formats of graphs by how they start.

use std::collections::HashSet;

use super::gml::is_gml;
use crate::context::ReadResult;
use crate::tables::json::is_json;
use crate::tables::layout::SAMPLE_ROWS;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GraphFormat {
    /// GraphML or GEXF.
    Xml,
    Gml,
    Json,
    Pajek,
    MatrixMarket,
    NetworkxText,
}

impl GraphFormat {
    /// Returns `None` for a plain table. Fails, with its name, for a format that is not read.
    pub(crate) fn detect(text: &str) -> ReadResult<Option<Self>> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).take(SAMPLE_ROWS);
        let mut data =
            lines.clone().filter(|line| !line.starts_with(['#', '%']) && !line.starts_with("//"));
        let first = data.clone().next().unwrap_or_default();
        let start = first[..first.floor_char_boundary(200)].to_lowercase();
        let words: Vec<&str> = start.split([' ', '\t', '{', ',', '=']).collect();
        let opens_block = first.contains('{') || data.clone().nth(1) == Some("{");
        let other = match words[..] {
            ["strict", "graph" | "digraph", ..] | ["digraph", ..] => "Graphviz's DOT",
            ["graph", ..] if opens_block => "Graphviz's DOT",
            ["dl"] | ["dl", "n", ..] => "UCINET's DL",
            ["*node", "data"] | ["*tie", "data"] => "NetDraw's VNA",
            ["leda.graph"] => "LEDA",
            ["(tlp", ..] => "Tulip's TLP",
            _ if start.starts_with("nodedef>") => "GUESS's GDF",
            _ if start.starts_with(">>graph6") || start.starts_with(">>sparse6") => "graph6",
            _ if is_tgf(text) => "TGF",
            _ => {
                let is_banner =
                    |line: &str| line.trim_start_matches('%').starts_with("MatrixMarket");
                return Ok(Some(match () {
                    () if lines.take(1).any(is_banner) => Self::MatrixMarket,
                    () if first.starts_with('<') => Self::Xml,
                    () if ["*network", "*vertices"].contains(&words[0]) => Self::Pajek,
                    () if is_gml(text) => Self::Gml,
                    () if is_json(text) => Self::Json,
                    () if data.any(has_fields) => Self::NetworkxText,
                    () => return Ok(None),
                }));
            }
        };
        Err(format!(
            "it is in the format {other}, which is not read; save it as GraphML or as a list of pairs"
        ))
    }
}

/// Returns whether a line ends with a Python dictionary, as in NetworkX's edge lists.
fn has_fields(line: &str) -> bool {
    line.ends_with("{}") || line.ends_with('}') && line.contains("{'")
}

/// Returns whether a text is a list of nodes, a line with only `#`, and a list of pairs of them.
fn is_tgf(text: &str) -> bool {
    text.split_once("\n#\n").is_some_and(|(nodes, pairs)| {
        let ids: HashSet<_> = nodes.lines().filter_map(|line| line.split(' ').next()).collect();
        let mut ends = pairs.lines().flat_map(|line| line.split_whitespace().take(2));
        ids.len() == nodes.lines().count() && ends.all(|end| ids.contains(end))
    })
}
