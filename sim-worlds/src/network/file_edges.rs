//! Turns the rows of a file of ties into one edge for each pair that has a tie. It merges repeated
//! pairs, and leaves out those whose weight is zero.

use std::collections::HashMap;

use sim_import::ImportedEdge;
use sim_import::wording::counted;

use crate::compile::Compiler;
use crate::config::{NetworkConfig, Repeats};

/// `name` gives the name of the person at an index, for messages.
pub(super) fn settle(
    compiler: &mut Compiler<'_>,
    path: &str,
    config: &NetworkConfig,
    edges: Vec<ImportedEdge>,
    name: &dyn Fn(u32) -> String,
) -> Vec<ImportedEdge> {
    let mut warnings = Vec::new();
    let lists_non_ties =
        edges.iter().any(|edge| edge.values[0] == 0.0) && !compiler.is_first_format();
    let repeats = config.repeats.as_ref().map(|repeats| *repeats.get_ref());
    let repeats = repeats.or(compiler.is_first_format().then_some(Repeats::First));
    let merged = merge_repeats(edges, repeats, name, &mut warnings);
    let mut edges = merged
        .map_err(|problem| compiler.diagnostics.error_elsewhere(format!("{path}: {problem}")))
        .unwrap_or_default();

    let count = edges.len();
    let gaps = edges.iter().filter(|edge| edge.values[0].is_nan()).count();
    if !compiler.is_first_format() {
        // Where zeros mark the pairs with no tie, a gap does not show that there is one.
        edges.retain(|edge| edge.values[0] != 0.0 && !(lists_non_ties && edge.values[0].is_nan()));
    }
    if gaps > 0 && lists_non_ties {
        warnings.push(format!(
            "left out {} with no weight, since it also has zeros",
            counted(gaps, "pair")
        ));
    } else if (1..count).contains(&gaps) {
        let gaps = counted(gaps, "tie");
        warnings.push(format!(
            "no weight is given for {gaps}, so the world's own starting values apply there"
        ));
    }
    let one_way = edges.iter().filter(|edge| edge.is_directed == Some(true)).count();
    let noun = match one_way {
        0 => "undirected tie",
        _ if one_way == edges.len() => "directed tie",
        _ => "tie",
    };
    let zeros = count - edges.len() - if lists_non_ties { gaps } else { 0 };
    let zeros = if zeros > 0 {
        format!(", and {} with a zero, which is no tie", counted(zeros, "pair"))
    } else {
        String::new()
    };
    let has_more = !config.groups.is_empty() || !config.ties.is_empty();
    let more = if has_more { "; the world adds its own groups and ties" } else { "" };
    let diagnostics = &mut compiler.diagnostics;
    diagnostics.note(format!("{path}: {}{zeros}{more}", counted(edges.len(), noun)));
    diagnostics
        .remarks
        .warnings
        .extend(warnings.iter().map(|warning| format!("{path}: {warning}")));
    if let Some(value) =
        edges.iter().flat_map(|edge| &edge.values[1..]).find(|value| value.abs() > 100.0)
    {
        diagnostics.error_elsewhere(format!(
            "{path}: affection and respect are from -100 to 100, and one is {value}"
        ));
    }
    edges
}

/// Keeps one edge for each pair. Fails if a pair's rows disagree and `repeats` does not settle it.
fn merge_repeats(
    all: Vec<ImportedEdge>,
    repeats: Option<Repeats>,
    name: &dyn Fn(u32) -> String,
    warnings: &mut Vec<String>,
) -> Result<Vec<ImportedEdge>, String> {
    const DIRECT: &str = "if A to B is another tie than B to A, set `network.directed = true`";
    let mut edges: Vec<ImportedEdge> = Vec::new();
    let mut indices = HashMap::<_, u32>::with_capacity(all.len());
    let mut repeated = 0;
    let mut reversed = 0;
    for mut edge in all {
        let ImportedEdge { from, to, is_directed, .. } = edge;
        if repeats == Some(Repeats::Sum) && edge.values[0].is_nan() {
            edge.values[0] = 1.0;
        }
        let is_directed = is_directed == Some(true);
        let pair = if is_directed { (from, to, true) } else { (from.min(to), from.max(to), false) };
        let index = *indices.entry(pair).or_insert(edges.len() as u32);
        let Some(first) = edges.get_mut(index as usize) else {
            edges.push(edge);
            continue;
        };
        let is_reversed = first.from != from;
        let differs = |&slot: &usize| {
            let [a, b] = [first.values[slot], edge.values[slot]];
            a != b && !(a.is_nan() && b.is_nan())
        };
        let summed = usize::from(repeats == Some(Repeats::Sum));
        if let Some(slot) = (summed..3).find(differs).filter(|_| repeats != Some(Repeats::First)) {
            let values = [first.values[slot], edge.values[slot]];
            let [a, b] =
                values.map(|value| if value.is_nan() { "none".into() } else { value.to_string() });
            return Err(format!(
                "{} and {} come twice, with {a} and {b} as the {}; {}set `network.repeats` to \"sum\" \
                 to add the weights up, or to \"first\"",
                name(from),
                name(to),
                ImportedEdge::VALUES[slot],
                if is_reversed { format!("{DIRECT}, and otherwise ") } else { String::new() },
            ));
        }
        if repeats == Some(Repeats::Sum) {
            first.values[0] += edge.values[0];
        }
        *(if is_reversed { &mut reversed } else { &mut repeated }) += 1;
    }
    // A file may list every tie once from each end.
    if repeats.is_none() && (repeated > 0 || ![0, edges.len()].contains(&reversed)) {
        let hints = [
            (reversed, DIRECT),
            (repeated, "to count repeats as the weight, set `network.repeats = \"sum\"`"),
        ];
        let hints: Vec<_> =
            hints.into_iter().filter(|&(count, _)| count > 0).map(|(_, hint)| hint).collect();
        warnings.push(format!(
            "left out {}; {}",
            counted(repeated + reversed, "duplicate"),
            hints.join("; ")
        ));
    }
    Ok(edges)
}
