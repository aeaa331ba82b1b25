//! From the ties of a file to ties between a world's people.

use std::collections::{HashMap, HashSet};

use sim_import::wording::{closest, counted, listed, quoted, unknown};
use sim_import::{ImportedEdge, ImportedGraph, SheetColumnKind, column_name};

use crate::compile::Compiler;
use crate::config::{NetworkConfig, Text};
use crate::population::Population;
use crate::population::input_files::{InputFiles, LoadedFile};
use crate::population::supplied_agents::SuppliedAgents;

/// For each node, its person's place in the population.
type NodePlaces = Vec<Option<u32>>;

/// Those that can be used. Each says whether it is directed.
pub(crate) fn ties(
    compiler: &mut Compiler<'_>,
    files: &InputFiles,
    file: &NetworkConfig,
    population: &Population,
) -> Option<Vec<ImportedEdge>> {
    let (LoadedFile { path, contents: graph }, given) = (files.ties.as_ref()?, &population.given);
    let places = match &files.rows {
        Some(rows) => rows.iter().map(|row| Some(given.rows[(*row)? as usize])).collect(),
        None if compiler.diagnostics.lacks_file() => return None,
        None => {
            let found = matched(compiler, files, graph, file.matched_by.as_ref(), population)?;
            let found = found.map_err(|problem| {
                compiler.diagnostics.error_elsewhere(format!("{path}: {problem}"))
            });
            let (places, how) = found.ok()?;
            if file.matched_by.is_none() {
                compiler.diagnostics.note(format!("{path}: matched to people by {how}"));
            }
            places
        }
    };
    let places: NodePlaces =
        places.into_iter().map(|it| it.filter(|&it| it < population.size)).collect();
    let (mut edges, mut seen) = (Vec::new(), HashSet::new());
    let (mut loops, mut duplicates, mut strays) = (0, 0, 0);
    for edge in &graph.edges {
        let is_directed =
            file.directed.as_ref().map(|it| *it.get_ref()).or(edge.is_directed) == Some(true);
        match (places[edge.from as usize], places[edge.to as usize]) {
            (Some(from), Some(to)) if from == to => loops += 1,
            (Some(from), Some(to)) if !seen.insert((from, to)) => duplicates += 1,
            (Some(from), Some(to)) => {
                seen.extend((!is_directed).then_some((to, from)));
                edges.push(ImportedEdge {
                    from,
                    to,
                    is_directed: Some(is_directed),
                    values: edge.values,
                });
            }
            _ => strays += 1,
        }
    }
    let one_way = edges.iter().filter(|edge| edge.is_directed == Some(true)).count();
    let sort = if one_way == 0 {
        "undirected tie"
    } else if one_way == edges.len() {
        "directed tie"
    } else {
        "tie"
    };
    let has_more = !file.groups.is_empty() || !file.ties.is_empty();
    let more = if has_more { ", to which the world adds its own groups and ties" } else { "" };
    compiler.diagnostics.note(format!("{path}: {}{more}", counted(edges.len(), sort)));
    let mut warn = |count: usize, warning: String| {
        compiler
            .diagnostics
            .remarks
            .warnings
            .extend((count > 0).then(|| format!("{path}: left out {warning}")));
    };
    let hint = if one_way > 0 {
        ""
    } else {
        "; if A to B is another tie than B to A, set `network.directed = true`"
    };
    warn(loops, counted(loops, "self-loop"));
    warn(
        duplicates,
        format!("{}, and kept the first of each{hint}", counted(duplicates, "duplicate")),
    );
    let strangers = graph.keys().zip(&places).filter(|(_, place)| place.is_none());
    let strangers: Vec<String> =
        strangers.map(|((id, label), _)| label.unwrap_or(id.into())).collect();
    let named = strangers.iter().enumerate().map(|(at, name)| {
        let like = (at < 5)
            .then(|| closest(name, given.names.iter().flatten().map(String::as_str)))
            .flatten();
        format!(
            "{}{}",
            quoted(name),
            like.map(|it| format!(" (did you mean {}?)", quoted(it))).unwrap_or_default()
        )
    });
    let people = counted(strangers.len(), "person").replacen(' ', " unknown ", 1);
    warn(
        strangers.len(),
        format!("{people}, with {}: {}", counted(strays, "tie"), listed(named, 5)),
    );
    let is_feeling = |value: &f64| value.is_nan() || value.abs() <= 100.0;
    if let Some(value) = edges.iter().flat_map(|edge| &edge.values[1..]).find(|it| !is_feeling(it))
    {
        compiler.diagnostics.error_elsewhere(format!(
            "{path}: affection and respect are from -100 to 100, and one is {value}"
        ));
    }
    Some(edges)
}

/// Letter case and spacing do not tell people apart.
fn folded(key: &str) -> String {
    key.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// The places, and the column that gave them. It is the one that finds the most nodes.
fn matched(
    compiler: &mut Compiler<'_>,
    files: &InputFiles,
    graph: &ImportedGraph,
    by: Option<&Text>,
    population: &Population,
) -> Option<Result<(NodePlaces, String), String>> {
    let (given, sheet) = (&population.given, files.sheet().unwrap_or_default());
    let wanted = by.map(|by| column_name(by.get_ref()));
    if wanted.as_deref() == Some("agent") {
        return Some(Ok((graph.keys().map(|(id, _)| id.parse().ok()).collect(), String::new())));
    }
    let is_wanted =
        |name: &str, is_usual| wanted.as_ref().map_or(is_usual, |wanted| wanted == name);
    let mut found = Vec::new();
    if is_wanted("name", true) {
        found.extend(by_keys(graph, "name", (0..).zip(given.names.iter().cloned())));
    }
    let columns = sheet.columns.iter().filter(|it| it.name != "name");
    for column in columns.filter(|it| is_wanted(&it.name, it.is_identifier() || it.name == "agent"))
    {
        found.extend(by_keys(graph, &column.name, given.rows.iter().copied().zip(column.texts())));
    }
    if let Some(by) = by.filter(|_| found.is_empty()) {
        let known = sheet.columns.iter().map(|it| &*it.name).chain(["agent"]);
        compiler.diagnostics.error(by.span(), unknown("column of people", by.get_ref(), known));
        return None;
    }
    let has_ids = sheet.columns.iter().any(|it| it.is_identifier()) || by.is_some();
    Some(best(found).unwrap_or_else(|| {
        // Any column may be an identifier under a name of its own.
        let others =
            sheet.columns.iter().filter(|it| by.is_none() && it.kind != SheetColumnKind::Truth);
        let each = others
            .flat_map(|it| by_keys(graph, &it.name, given.rows.iter().copied().zip(it.texts())));
        let whole = each.filter(|it| it.shared.is_none() && it.count() == it.places.len());
        match (best(whole.collect()), by_row(graph, given, has_ids)) {
            // Ages or scores may hold every node's number by chance.
            (Some(Ok((places, column))), in_order)
                if !column.ends_with("id`")
                    && graph.keys().all(|(id, _)| id.parse::<f64>().is_ok())
                    && !in_order.as_ref().is_ok_and(|it| it.0 == places) =>
            {
                Err(format!(
                    "its nodes are all in {column}; if that identifies the people, name it with \
                     `network.match`, or set that to \"agent\" for their order, from 0"
                ))
            }
            (by_column, in_order) => by_column.unwrap_or(in_order),
        }
    }))
}

struct NodeMatching {
    column: String,
    places: NodePlaces,
    /// A key that a node has, and that two people have.
    shared: Option<String>,
}

impl NodeMatching {
    fn count(&self) -> usize {
        self.places.iter().flatten().count()
    }
}

/// By the nodes' labels, and by their ids.
fn by_keys(
    graph: &ImportedGraph,
    column: &str,
    keys: impl Iterator<Item = (u32, Option<String>)>,
) -> [NodeMatching; 2] {
    let mut known: HashMap<String, (u32, bool)> = HashMap::new();
    for (place, key) in keys.filter_map(|(place, key)| Some((place, key?))) {
        known.entry(folded(&key)).and_modify(|it| it.1 = true).or_insert((place, false));
    }
    [true, false].map(|by_label| {
        let mut shared = None;
        let place = |(id, label): (&str, Option<String>)| {
            let key = label.filter(|_| by_label).unwrap_or(id.into());
            let &(place, is_shared) = known.get(&folded(&key))?;
            shared = shared.take().or(is_shared.then_some(key));
            Some(place)
        };
        NodeMatching { places: graph.keys().map(place).collect(), column: quoted(column), shared }
    })
}

fn best(mut found: Vec<NodeMatching>) -> Option<Result<(NodePlaces, String), String>> {
    found.sort_by_cached_key(|it| (std::cmp::Reverse(it.count()), it.shared.is_some()));
    let mut found = found.into_iter();
    let best = found.next().filter(|it| it.count() > 0)?;
    // Names that fit are surer than numbers that do.
    let is_rival = |it: &NodeMatching| {
        it.count() == best.count()
            && it.shared.is_none()
            && it.places != best.places
            && it.column != best.column
    };
    Some(match (&best.shared, found.find(is_rival).filter(|_| best.column != "`name`")) {
        (Some(key), _) => Err(format!(
            "several people have the {} {}; give each an `id`, and use those in the ties",
            best.column,
            quoted(key)
        )),
        (_, Some(rival)) => Err(format!(
            "its nodes fit both {} and {}; say which with `network.match`",
            best.column, rival.column
        )),
        _ => Ok((best.places, best.column)),
    })
}

fn by_row(
    graph: &ImportedGraph,
    given: &SuppliedAgents,
    has_ids: bool,
) -> Result<(NodePlaces, String), String> {
    let numbers: Option<Vec<usize>> = graph.keys().map(|(id, _)| id.parse().ok()).collect();
    let Some(numbers) = numbers.filter(|_| !has_ids) else {
        let some =
            listed(graph.keys().map(|(id, label)| quoted(label.as_deref().unwrap_or(id))), 3);
        return Err(format!(
            "none of its nodes ({some}) is the name or the id of one of the people; name their \
             column with `network.match`, or set that to \"agent\" for their order, from 0"
        ));
    };
    let first = usize::from(!numbers.contains(&0));
    if first == 1 && !numbers.contains(&given.rows.len()) {
        return Err("its nodes are numbers, the people have no `id`, and nothing shows whether they \
                    count from 0 or from 1; give them an `id`, or set `network.match = \"agent\"` to \
                    count from 0"
            .into());
    }
    let places = numbers.iter().map(|number| given.rows.get(number - first).copied()).collect();
    Ok((places, format!("their order, counting from {first}")))
}
