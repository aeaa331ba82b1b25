//! Reads a file of ties, whatever its format.

use super::graph::ImportedGraph;
use super::{edge_list, gml, graphml};
use crate::context::{FileFormat, MAX_BYTES, ReadContext, ReadResult};
use crate::decoding::read_up_to;
use crate::tables::delimited::DelimitedText;
use crate::tables::json::is_json;
use crate::tables::{parquet, xlsx};
use crate::wording::quoted;

/// Reads an edge list, an adjacency matrix, GML or GraphML.
pub fn read_graph(reading: &mut ReadContext<'_>) -> ReadResult<ImportedGraph> {
    let bytes = read_up_to(reading.path, MAX_BYTES)?;
    let format = FileFormat::of(&bytes)?;
    reading.check_sheet(Some(&format))?;
    let graph = match format {
        FileFormat::Parquet => edge_list::of_draft(parquet::read_draft(bytes)?.0, reading),
        FileFormat::Xlsx => edge_list::of_rows(xlsx::rows(&bytes, reading)?, false, reading),
        FileFormat::Png => Err("it is a picture".into()),
        FileFormat::Text => match reading.text(bytes)? {
            text if text.trim_start().starts_with('<') => graphml::read(&text),
            text if gml::is_gml(&text) => gml::read(&text),
            text if is_json(&text) || text.trim_start().starts_with('*') => {
                Err("it is not an edge list, a matrix, GML or GraphML".into())
            }
            text if text.trim_end().ends_with('}') => edge_list::with_dictionaries(&text),
            text => {
                let delimited = DelimitedText::new(&text, &['#', '%']).or_spaces();
                edge_list::of_rows(delimited.rows(), delimited.separator == Some(b';'), reading)
            }
        },
    }?;
    if !graph.unused.is_empty() {
        let unused = crate::wording::listed(graph.unused.iter().map(|it| quoted(it)), 8);
        reading.note(format!(
            "of a tie, only `weight`, `affection` and `respect` are used, and not {unused}"
        ));
    }
    Ok(graph)
}
