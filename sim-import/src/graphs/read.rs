//! Reads a file of ties, whatever its format.

use super::graph::ImportedGraph;
use super::text_format::GraphFormat;
use super::{
    gexf, gml, graphml, matrix_market, networkx_text, node_link, pajek, table_layout, xml,
};
use crate::context::{ReadContext, ReadResult};
use crate::file_format::{FileFormat, read_unpacked};
use crate::tables::cell::RawCell;
use crate::tables::delimited::DelimitedText;
use crate::tables::layout::SAMPLE_ROWS;
use crate::tables::{parquet, spss, stata, xlsx};
use crate::tie_options::WeightField;
use crate::wording::{listed, quoted, unknown};

const COMMENT_MARKS: [char; 2] = ['#', '%'];

pub fn read_graph(context: &mut ReadContext<'_>) -> ReadResult<ImportedGraph> {
    let bytes = read_unpacked(context.path)?;
    let format = FileFormat::detect(&bytes)?;
    context.check_sheet(format == FileFormat::Xlsx)?;
    let graph = match format {
        FileFormat::Parquet => {
            let (table, _) = parquet::read_table(bytes)?;
            table_layout::read_columns(table, context)
        }
        FileFormat::Spss => table_layout::read_columns(spss::read_table(bytes)?, context),
        FileFormat::Stata => {
            table_layout::read_columns(stata::read_table(&bytes, context.options)?, context)
        }
        FileFormat::Xlsx => table_layout::read_rows(xlsx::rows(&bytes, context)?, false, context),
        FileFormat::Png => Err("it is a picture".into()),
        FileFormat::Text => read_text(&context.decode(bytes)?, context),
    }?;
    if !graph.unused.is_empty() && context.options.ties.weight == WeightField::Usual {
        let unused = listed(graph.unused.iter().map(|name| quoted(name)), 8);
        let has_weights = graph.edges.iter().any(|edge| !edge.values[0].is_nan());
        let hint = if has_weights { "" } else { "; `network.weight` can name one as the weight" };
        context.note(format!("its ties also have {unused}, which nothing reads{hint}"));
    }
    Ok(graph)
}

fn read_text(text: &str, context: &mut ReadContext<'_>) -> ReadResult<ImportedGraph> {
    let Some(format) = GraphFormat::detect(text)? else {
        let spaced = mixes_spaces_and_tabs(text).then(|| text.replace('\t', " "));
        let delimited =
            DelimitedText::new(spaced.as_deref().unwrap_or(text), &COMMENT_MARKS).or_spaces();
        return table_layout::read_rows(
            delimited.rows(),
            delimited.separator == Some(b';'),
            context,
        );
    };
    let options = &context.options.ties;
    let has_table_keys = options.layout.is_some()
        || options.header.is_some()
        || options.source.is_some()
        || !options.targets.is_empty();
    let mut graph = ImportedGraph::weighted_by(options.weight.clone());
    match format {
        GraphFormat::Json if !node_link::is_node_link(text) => {
            return table_layout::read_columns(node_link::read_records(text)?, context);
        }
        _ if has_table_keys => Err("it is no plain table, so `layout`, `header`, `source` and \
                                    `target` in [network] have no effect"
            .into()),
        GraphFormat::Xml => match &*xml::root_name(text)? {
            "graphml" => graphml::read(text, &mut graph),
            "gexf" => gexf::read(text, &mut graph),
            root => {
                Err(format!("it is XML that starts with {}, and not GraphML or GEXF", quoted(root)))
            }
        },
        GraphFormat::Gml => gml::read(text, &mut graph),
        GraphFormat::Json => node_link::read(text, &mut graph),
        GraphFormat::Pajek => pajek::read(text, &mut graph),
        GraphFormat::MatrixMarket => matrix_market::read(text, options.directed, &mut graph),
        GraphFormat::NetworkxText => networkx_text::read(text, &mut graph),
    }?;
    let is_gap_code = context.options.gap_test();
    let values = graph.edges.iter_mut().flat_map(|edge| &mut edge.values);
    for value in values.filter(|value| !value.is_nan() && is_gap_code(&RawCell::number(**value))) {
        *value = f64::NAN;
    }
    match &options.weight {
        WeightField::Named(name) if graph.edges.iter().all(|edge| edge.values[0].is_nan()) => {
            Err(unknown("field of ties", name, graph.unused.iter().map(String::as_str)))
        }
        _ => Ok(graph),
    }
}

/// Returns whether each line has the same count of numbers, with spaces and tabs between them.
fn mixes_spaces_and_tabs(text: &str) -> bool {
    let lines = text.lines().map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(COMMENT_MARKS));
    let lines: Vec<&str> = lines.take(SAMPLE_ROWS).collect();
    let count = |line: &str| {
        line.split_whitespace()
            .try_fold(0, |count, word| word.parse::<f64>().ok().map(|_| count + 1))
    };
    [' ', '\t'].iter().all(|&gap| lines.iter().any(|line| line.contains(gap)))
        && lines
            .iter()
            .all(|line| count(line).is_some_and(|numbers| Some(numbers) == count(lines[0])))
}
