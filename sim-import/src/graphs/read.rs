//! Reads a file of ties, whatever its format.

use super::graph::ImportedGraph;
use super::{edge_list, gml, graphml};
use crate::context::{FileFormat, MAX_BYTES, ReadContext, ReadResult};
use crate::decoding::read_up_to;
use crate::tables::delimited::DelimitedText;
use crate::tables::json::is_json;
use crate::tables::{parquet, xlsx};
use crate::wording::{listed, quoted};

/// Reads an edge list, an adjacency matrix, GML or GraphML.
pub fn read_graph(context: &mut ReadContext<'_>) -> ReadResult<ImportedGraph> {
    let bytes = read_up_to(context.path, MAX_BYTES)?;
    let format = FileFormat::detect(&bytes)?;
    context.check_sheet(Some(&format))?;
    let graph = match format {
        FileFormat::Parquet => {
            let (table, _) = parquet::read_table(bytes)?;
            edge_list::from_table(table, context)
        }
        FileFormat::Xlsx => edge_list::from_rows(xlsx::rows(&bytes, context)?, false, context),
        FileFormat::Png => Err("it is a picture".into()),
        FileFormat::Text => match context.decode(bytes)? {
            text if text.trim_start().starts_with('<') => graphml::read(&text),
            text if gml::is_gml(&text) => gml::read(&text),
            text if is_json(&text) || text.trim_start().starts_with('*') => {
                Err("it is not an edge list, a matrix, GML or GraphML".into())
            }
            text if text.trim_end().ends_with('}') => edge_list::from_networkx_text(&text),
            text => {
                let delimited = DelimitedText::new(&text, &['#', '%']).or_spaces();
                edge_list::from_rows(delimited.rows(), delimited.separator == Some(b';'), context)
            }
        },
    }?;
    if !graph.unused.is_empty() {
        let unused = listed(graph.unused.iter().map(|name| quoted(name)), 8);
        context.note(format!(
            "of a tie, only `weight`, `affection` and `respect` are used, and not {unused}"
        ));
    }
    Ok(graph)
}
