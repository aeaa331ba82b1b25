//! Matches the nodes of a file of ties to a world's people.

use std::collections::HashMap;

use sim_import::wording::{closest, counted, listed, quoted, unknown};
use sim_import::{ImportedEdge, ImportedGraph, SheetColumnKind, column_name};

use super::file_edges;
use crate::compile::Compiler;
use crate::config::{NetworkConfig, Text};
use crate::population::Population;
use crate::population::input_files::{InputFiles, LoadedFile};
use crate::population::supplied_agents::SuppliedAgents;

/// The index in the population of each node's person, if it has one.
type NodePlaces = Vec<Option<u32>>;

/// Returns the file's edges between people of the world, each marked as directed or not. It leaves
/// out self-loops and edges to unknown people, and warns about them.
pub(crate) fn match_edges(
    compiler: &mut Compiler<'_>,
    files: &InputFiles,
    config: &NetworkConfig,
    population: &Population,
) -> Option<Vec<ImportedEdge>> {
    let LoadedFile { path, contents: graph } = files.ties.as_ref()?;
    let supplied = &population.supplied;
    let places = match &files.rows {
        Some(rows) => rows.iter().map(|row| Some(supplied.rows[(*row)? as usize])).collect(),
        None if compiler.diagnostics.lacks_file() => return None,
        None => {
            let found =
                match_nodes(compiler, files, graph, config.matched_by.as_ref(), population)?;
            let found = found.map_err(|problem| {
                compiler.diagnostics.error_elsewhere(format!("{path}: {problem}"))
            });
            let (places, how) = found.ok()?;
            if config.matched_by.is_none() {
                compiler.diagnostics.note(format!("{path}: matched to people by {how}"));
            }
            places
        }
    };
    let places: NodePlaces =
        places.into_iter().map(|place| place.filter(|&place| place < population.size)).collect();
    let mut edges = Vec::new();
    let mut loops = 0;
    let mut unmatched = 0;
    for edge in &graph.edges {
        let directed = config.directed.as_ref().map(|directed| *directed.get_ref());
        let is_directed = Some(directed.or(edge.is_directed) == Some(true));
        let is_tie = usize::from(edge.values[0] != 0.0);
        match (places[edge.from as usize], places[edge.to as usize]) {
            (Some(from), Some(to)) if from == to => loops += is_tie,
            (Some(from), Some(to)) => {
                edges.push(ImportedEdge { from, to, is_directed, values: edge.values })
            }
            _ => unmatched += is_tie,
        }
    }
    let name = |place: u32| {
        let node = graph.keys().zip(&places).find(|(_, known)| **known == Some(place));
        node.map(|((id, label), _)| quoted(label.as_deref().unwrap_or(id))).unwrap_or_default()
    };
    let edges = file_edges::settle(compiler, path, config, edges, &name);
    let mut warn = |count: usize, warning: String| {
        compiler
            .diagnostics
            .remarks
            .warnings
            .extend((count > 0).then(|| format!("{path}: left out {warning}")));
    };
    warn(loops, counted(loops, "self-loop"));
    let unknown_nodes = graph.keys().zip(&places).filter(|(_, place)| place.is_none());
    let unknown_nodes: Vec<String> =
        unknown_nodes.map(|((id, label), _)| label.unwrap_or(id.into())).collect();
    let named = unknown_nodes.iter().enumerate().map(|(index, name)| {
        let suggestion = (index < 5)
            .then(|| closest(name, supplied.names.iter().flatten().map(String::as_str)))
            .flatten();
        format!(
            "{}{}",
            quoted(name),
            suggestion
                .map(|known| format!(" (did you mean {}?)", quoted(known)))
                .unwrap_or_default()
        )
    });
    let people = counted(unknown_nodes.len(), "person").replacen(' ', " unknown ", 1);
    warn(
        unknown_nodes.len(),
        format!("{people}, with {}: {}", counted(unmatched, "tie"), listed(named, 5)),
    );
    Some(edges)
}

/// Normalizes a key, since letter case and spacing do not tell people apart.
fn normalized(key: &str) -> String {
    key.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Matches nodes to people by the column `by`, or else by the column that finds the most nodes.
/// Returns the matches, and a description of how they were made.
fn match_nodes(
    compiler: &mut Compiler<'_>,
    files: &InputFiles,
    graph: &ImportedGraph,
    by: Option<&Text>,
    population: &Population,
) -> Option<Result<(NodePlaces, String), String>> {
    let supplied = &population.supplied;
    let sheet = files.sheet().unwrap_or_default();
    let wanted = by.map(|by| column_name(by.get_ref()));
    if wanted.as_deref() == Some("agent") {
        return Some(Ok((graph.keys().map(|(id, _)| id.parse().ok()).collect(), String::new())));
    }
    let is_wanted =
        |name: &str, is_usual| wanted.as_ref().map_or(is_usual, |wanted| wanted == name);
    let identifiers = sheet.columns.iter().filter(|column| {
        column.name != "name"
            && is_wanted(&column.name, column.is_identifier() || column.name == "agent")
    });
    // A column that only numbers the people, with its first number and each row's rank.
    let numbering = identifiers.clone().find_map(|column| Some((column, ranks(column.texts())?)));
    if graph.is_positional && (by.is_none() || numbering.is_some()) {
        let ranks = numbering.map(|(column, (_, ranks))| (&*column.name, ranks));
        return Some(match_by_position(graph, supplied, ranks, by.is_some()));
    }
    if let Some((column, (first, people))) = numbering.filter(|_| by.is_none())
        && let Some((first_node, nodes)) =
            ranks(graph.keys().map(|(id, label)| label.or(Some(id.into()))))
        && nodes.len() == people.len()
        && first_node != first
    {
        return Some(Err(format!(
            "its nodes count from {first_node}, and the people's {} from {first}; number them alike, \
             or name that column in `network.match` if the same number is the same person",
            quoted(&column.name)
        )));
    }
    let mut found = Vec::new();
    if is_wanted("name", true) {
        found.extend(match_by_column(graph, "name", (0..).zip(supplied.names.iter().cloned())));
    }
    for column in identifiers {
        found.extend(match_by_column(
            graph,
            &column.name,
            supplied.rows.iter().copied().zip(column.texts()),
        ));
    }
    if let Some(by) = by.filter(|_| found.is_empty()) {
        let known = sheet.columns.iter().map(|column| &*column.name).chain(["agent"]);
        compiler.diagnostics.error(by.span(), unknown("column of people", by.get_ref(), known));
        return None;
    }
    let has_ids = sheet.columns.iter().any(|column| column.is_identifier()) || by.is_some();
    Some(best_matching(found).unwrap_or_else(|| {
        // Any column may be an identifier under a name of its own.
        let others = sheet
            .columns
            .iter()
            .filter(|column| by.is_none() && column.kind != SheetColumnKind::Truth);
        let matchings = others.flat_map(|column| {
            match_by_column(graph, &column.name, supplied.rows.iter().copied().zip(column.texts()))
        });
        let complete = matchings.filter(|matching| {
            matching.ambiguous_key.is_none() && matching.count() == matching.places.len()
        });
        match (best_matching(complete.collect()), match_by_row(graph, supplied, has_ids)) {
            // Ages or scores may hold every node's number by chance.
            (Some(Ok((places, column))), in_order)
                if !column.ends_with("id`")
                    && graph.keys().all(|(id, _)| id.parse::<f64>().is_ok())
                    && !in_order.as_ref().is_ok_and(|(by_order, _)| *by_order == places) =>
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

/// If `ids` are the numbers from 0 or from 1 in any order, returns the first and each one's rank.
fn ranks(ids: impl Iterator<Item = Option<String>>) -> Option<(usize, Vec<usize>)> {
    let numbers: Vec<usize> = ids.map(|id| id?.parse().ok()).collect::<Option<_>>()?;
    let mut sorted = numbers.clone();
    sorted.sort_unstable();
    let first = *sorted.first().filter(|&&first| first < 2)?;
    let counts = sorted.into_iter().eq(first..first + numbers.len());
    counts.then(|| (first, numbers.into_iter().map(|number| number - first).collect()))
}

/// Matches nodes that have only their order to the rows of people. `numbering` is a column that
/// numbers the people, which decides if the world `names_it`.
fn match_by_position(
    graph: &ImportedGraph,
    supplied: &SuppliedAgents,
    numbering: Option<(&str, Vec<usize>)>,
    names_it: bool,
) -> Result<(NodePlaces, String), String> {
    let count = graph.keys().len();
    let mut places: NodePlaces = supplied.rows.iter().copied().map(Some).collect();
    match numbering {
        Some((_, ranks)) if names_it => {
            ranks.into_iter().zip(&supplied.rows).for_each(|(rank, &row)| places[rank] = Some(row));
            places.resize(count, None);
        }
        _ if count != places.len() => {
            return Err(format!(
                "it has {} with no labels, for {}; give it labels, or set `network.match = \
                 \"agent\"` to take the first people",
                counted(count, "node"),
                counted(places.len(), "person")
            ));
        }
        Some((column, ranks)) if !ranks.is_sorted() => {
            return Err(format!(
                "it has no labels, and could be in the order of the people's rows or of their {}; \
                 set `network.match` to \"agent\" for the first, or to that column",
                quoted(column)
            ));
        }
        _ => {}
    }
    Ok((places, "their order".into()))
}

/// The result of matching the nodes by one column.
struct NodeMatching {
    column: String,
    places: NodePlaces,
    /// A node's key that two people both have, if there is one.
    ambiguous_key: Option<String>,
}

impl NodeMatching {
    fn count(&self) -> usize {
        self.places.iter().flatten().count()
    }
}

/// Matches the nodes to one column in two ways: by their labels, and by their ids.
fn match_by_column(
    graph: &ImportedGraph,
    column: &str,
    keys: impl Iterator<Item = (u32, Option<String>)>,
) -> [NodeMatching; 2] {
    let mut known: HashMap<String, (u32, bool)> = HashMap::new();
    for (place, key) in keys.filter_map(|(place, key)| Some((place, key?))) {
        known
            .entry(normalized(&key))
            .and_modify(|(_, is_ambiguous)| *is_ambiguous = true)
            .or_insert((place, false));
    }
    [true, false].map(|by_label| {
        let mut ambiguous_key = None;
        let place = |(id, label): (&str, Option<String>)| {
            let key = label.filter(|_| by_label).unwrap_or(id.into());
            let &(place, is_ambiguous) = known.get(&normalized(&key))?;
            ambiguous_key = ambiguous_key.take().or(is_ambiguous.then_some(key));
            Some(place)
        };
        NodeMatching {
            places: graph.keys().map(place).collect(),
            column: quoted(column),
            ambiguous_key,
        }
    })
}

/// Picks the matching that finds the most nodes, and fails if it is ambiguous.
fn best_matching(mut found: Vec<NodeMatching>) -> Option<Result<(NodePlaces, String), String>> {
    found.sort_by_cached_key(|matching| {
        (std::cmp::Reverse(matching.count()), matching.ambiguous_key.is_some())
    });
    let mut found = found.into_iter();
    let best = found.next().filter(|matching| matching.count() > 0)?;
    // A match by name is more reliable than one by number, so it has no rival.
    let is_rival = |matching: &NodeMatching| {
        matching.count() == best.count()
            && matching.ambiguous_key.is_none()
            && matching.places != best.places
            && matching.column != best.column
    };
    Some(match (&best.ambiguous_key, found.find(is_rival).filter(|_| best.column != "`name`")) {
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

/// Matches numbered nodes to the rows of the people file, in order.
fn match_by_row(
    graph: &ImportedGraph,
    supplied: &SuppliedAgents,
    has_ids: bool,
) -> Result<(NodePlaces, String), String> {
    let numbers: Option<Vec<usize>> = graph.keys().map(|(id, _)| id.parse().ok()).collect();
    let Some(numbers) = numbers.filter(|_| !has_ids) else {
        let examples =
            listed(graph.keys().map(|(id, label)| quoted(label.as_deref().unwrap_or(id))), 3);
        return Err(format!(
            "none of its nodes ({examples}) is the name or the id of one of the people; name their \
             column with `network.match`, or set that to \"agent\" for their order, from 0"
        ));
    };
    let first = usize::from(!numbers.contains(&0));
    if first == 1 && !numbers.contains(&supplied.rows.len()) {
        return Err("its nodes are numbers, the people have no `id`, and nothing shows whether they \
                    count from 0 or from 1; give them an `id`, or set `network.match = \"agent\"` to \
                    count from 0"
            .into());
    }
    let places = numbers.iter().map(|number| supplied.rows.get(number - first).copied()).collect();
    Ok((places, format!("their order, counting from {first}")))
}
