//! Reads NetworkX's edge list, in which each line ends with the tie's fields, as `{'weight': 3}`.

use super::graph::ImportedGraph;
use crate::context::ReadResult;
use crate::tables::cell::RawCell;
use crate::tables::delimited::DelimitedText;

pub(crate) fn read(text: &str, graph: &mut ImportedGraph) -> ReadResult<()> {
    fn field(pair: &str) -> Option<(String, RawCell)> {
        let (name, value) = pair.trim_start().strip_prefix('\'')?.split_once("':")?;
        // NumPy's numbers are written as `np.float64(3.0)`.
        let value = value.rsplit('(').next()?.trim().trim_end_matches(')').trim_matches('\'');
        Some((name.into(), if value == "None" { RawCell::Empty } else { RawCell::text(value) }))
    }
    let halves = text.lines().map(|line| line.split_once('{').unwrap_or((line, "")));
    let (ends, fields): (Vec<_>, Vec<_>) = halves.unzip();
    let ends = ends.join("\n");
    for row in DelimitedText::new(&ends, &['#', '%']).or_spaces().rows() {
        let row = row?;
        let ends: Vec<String> = row.filled().map(RawCell::to_string).collect();
        let fields = fields[row.number - 1];
        let has_fields = !fields.is_empty();
        let fields = fields.trim_end().trim_end_matches('}').split(',');
        match &ends[..] {
            _ if row.is_comment => Ok(()),
            _ if !has_fields => Err("there is no `{`, as in a multiline adjacency list, which is not read; save it as an edge list".into()),
            [from, to] => graph.connect([from, to], None, fields.filter_map(field).collect()),
            _ => Err("there must be two people before the `{`; write names with spaces with delimiter=\",\"".into()),
        }
        .map_err(|problem| format!("in row {}, {problem}", row.number))?;
    }
    Ok(())
}
