//! A file of ties, in any format.

use std::collections::HashMap;

use indexmap::IndexMap;
use sim_worlds::quoted;

use crate::tables::cell::Cell;
use crate::tables::delimited::Delimited;
use crate::tables::raw_table::{Draft, check_size};
use crate::tables::json::{Record, is_json};
use crate::tables::sheet::{column_name, Column, Sheet};
use crate::decoding::read_up_to;
use crate::context::{Format, MAX_BYTES, Read, Reading};
use super::{edge_list, gml, graphml};
use crate::tables::{parquet, xlsx};



const MAX_EDGES: usize = crate::context::MAX_ROWS;
/// What a file may call a tie's weight, the best first.
const WEIGHTS: [&str; 4] = ["weight", "value", "strength", "count"];

#[derive(Default)]
pub(crate) struct Graph {
    /// By id, each node's other fields, if the file declares it.
    nodes: IndexMap<String, Option<Record>>,
    pub(crate) edges: Vec<Edge>,
    /// Whether it lists its nodes, so that one which only a tie names is unknown.
    pub(super) declares_nodes: bool,
    /// The fields of ties that mean nothing here.
    unused: indexmap::IndexSet<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub(crate) from: u32,
    pub(crate) to: u32,
    /// Its weight, affection and respect. One that is not given is NaN.
    pub(crate) values: [f64; 3],
    /// If the file says.
    pub(crate) is_directed: Option<bool>,
}

impl Edge {
    pub(crate) const VALUES: [&str; 3] = ["weight", "affection", "respect"];

    pub(crate) fn new(from: u32, to: u32) -> Self {
        Self { from, to, values: [f64::NAN; 3], is_directed: None }
    }

    /// The place in `values` of the field with this name.
    pub(super) fn slot(name: &str) -> Option<usize> {
        Self::VALUES
            .iter()
            .position(|known| *known == name)
            .or(WEIGHTS.contains(&name).then_some(0))
    }
}

impl Graph {
    pub(crate) fn read(reading: &mut Reading<'_>) -> Read<Self> {
        let bytes = read_up_to(reading.path, MAX_BYTES)?;
        let format = Format::of(&bytes)?;
        reading.check_sheet(Some(&format))?;
        let graph = match format {
            Format::Parquet => edges::of_draft(parquet::read_draft(bytes)?.0, reading),
            Format::Xlsx => edges::of_rows(xlsx::rows(&bytes, reading)?, false, reading),
            Format::Png => Err("it is a picture".into()),
            Format::Text => match reading.text(bytes)? {
                text if text.trim_start().starts_with('<') => graphml::read(&text),
                text if gml::is_gml(&text) => gml::read(&text),
                text if is_json(&text) || text.trim_start().starts_with('*') => {
                    Err("it is not an edge list, a matrix, GML or GraphML".into())
                }
                text if text.trim_end().ends_with('}') => edges::with_dictionaries(&text),
                text => {
                    let delimited = Delimited::new(&text, &['#', '%']).or_spaces();
                    edges::of_rows(delimited.rows(), delimited.separator == Some(b';'), reading)
                }
            },
        }?;
        if !graph.unused.is_empty() {
            let unused = sim_worlds::listed(graph.unused.iter().map(|it| quoted(it)), 8);
            reading.note(format!(
                "of a tie, only `weight`, `affection` and `respect` are used, and not {unused}"
            ));
        }
        Ok(graph)
    }

    /// The node with this id, which is added if it is new.
    pub(super) fn node(&mut self, id: &str) -> Read<u32> {
        // A column of whole numbers with a gap in it comes from pandas with decimals.
        let id = Cell::text(id);
        let id = &*id.as_text().split_whitespace().collect::<Vec<_>>().join(" ");
        let id = id.strip_suffix(".0").filter(|it| it.parse::<i64>().is_ok()).unwrap_or(id);
        let at = self
            .nodes
            .get_index_of(id)
            .unwrap_or_else(|| self.nodes.insert_full(id.into(), None).0);
        check_size(self.nodes.len(), 1).map(|()| at as u32)
    }

    pub(super) fn declare(&mut self, id: &str, fields: Record) -> Read<()> {
        let at = self.node(id)? as usize;
        self.declares_nodes = true;
        match self.nodes[at].replace(fields) {
            None => Ok(()),
            Some(_) => Err(format!("two nodes have the id {}", quoted(id))),
        }
    }

    pub(super) fn push(&mut self, edge: Edge) -> Read<()> {
        if self.edges.len() == MAX_EDGES {
            return Err(format!("it has over {MAX_EDGES} ties, which is the limit"));
        }
        self.edges.push(edge);
        Ok(())
    }

    /// Adds a tie whose fields have names.
    pub(super) fn connect(
        &mut self,
        ends: [&str; 2],
        is_directed: Option<bool>,
        fields: Record,
    ) -> Read<()> {
        let mut edge = Edge { is_directed, ..Edge::new(self.node(ends[0])?, self.node(ends[1])?) };
        for (name, cell) in fields {
            let name = column_name(&name);
            match (Edge::slot(&name), cell.readings()[0]) {
                (Some(_), _) if cell.is_gap() => {}
                (Some(0), _) if name != "weight" && !edge.values[0].is_nan() => {}
                (Some(slot), Some(value)) => edge.values[slot] = value,
                (Some(_), None) => {
                    return Err(format!(
                        "a tie's `{name}` is {}, and not a number",
                        quoted(&cell.to_string())
                    ));
                }
                (None, _) => self.leave_unused(name),
            }
        }
        self.push(edge)
    }

    pub(super) fn leave_unused(&mut self, name: String) {
        if !["id", "graphics", ""].contains(&&*name) && self.unused.len() < 100 {
            self.unused.insert(name);
        }
    }

    /// NetworkX writes a node in GML as its `label`, with an `id` that only counts the nodes. A label
    /// that is no name takes that id's place.
    pub(super) fn prefer_labels(&mut self) {
        let relabelled = |(at, (id, fields)): (usize, (&String, &Option<Record>))| {
            let mut fields = fields.clone().filter(|_| *id == at.to_string())?;
            let id = fields.remove(fields.iter().position(|it| it.0 == "label")?).1.to_string();
            (id.parse::<i64>().is_ok() || label(&fields).is_some()).then_some((id, Some(fields)))
        };
        let nodes: Option<IndexMap<_, _>> = self.nodes.iter().enumerate().map(relabelled).collect();
        if let Some(nodes) = nodes.filter(|nodes| nodes.len() == self.nodes.len()) {
            self.nodes = nodes;
        }
    }

    /// Each node's id, and its label if it has one.
    pub(crate) fn keys(&self) -> impl ExactSizeIterator<Item = (&str, Option<String>)> {
        self.nodes.iter().map(|(id, fields)| (id.as_str(), fields.as_ref().and_then(label)))
    }

    /// The nodes as people, and the row of each node that is one. Numbered nodes of an edge list are
    /// in the order of their numbers.
    pub(crate) fn people(&self, reading: &mut Reading<'_>) -> Read<(Sheet, Vec<Option<u32>>)> {
        let is_known = |at: &usize| self.nodes[*at].is_some() || !self.declares_nodes;
        let mut order: Vec<usize> = (0..self.nodes.len()).filter(is_known).collect();
        let numbers: Option<Vec<i64>> = self.nodes.keys().map(|id| id.parse().ok()).collect();
        if let Some(numbers) = numbers.filter(|_| !self.declares_nodes) {
            order.sort_by_key(|&at| numbers[at]);
        }
        let keys: Vec<_> = self.keys().collect();
        // Tools number the nodes that have no names, as 7 or n7.
        let is_name = |text: &str| text.strip_prefix('n').unwrap_or(text).parse::<f64>().is_err();
        let has_names =
            order.iter().any(|&at| is_name(keys[at].1.as_deref().unwrap_or(keys[at].0)));
        let (mut draft, mut rows, mut names) =
            (Draft::new("node"), vec![None; keys.len()], Vec::new());
        for (row, &at) in order.iter().enumerate() {
            let (id, label) = (keys[at].0, keys[at].1.as_deref());
            let own = self.nodes[at]
                .iter()
                .flatten()
                .filter(|(name, _)| !["id", "name", "label"].contains(&&*column_name(name)));
            let id = if has_names {
                label.filter(|label| *label != id).map(|_| id)
            } else {
                label.or(Some(id))
            };
            let id = id.map(|id| ("id".into(), Cell::text(id)));
            draft.push_record(row + 1, id.into_iter().chain(own.cloned()).collect())?;
            names.push(Some(
                label.unwrap_or(keys[at].0).split_whitespace().collect::<Vec<_>>().join(" "),
            ));
            rows[at] = Some(row as u32);
        }
        let mut seen = HashMap::new();
        let twin = |name: &String| {
            let first = seen.entry(name.to_lowercase()).or_insert_with(|| name.clone());
            (first != name).then(|| format!("{} and {}", quoted(first), quoted(name)))
        };
        if let Some(twins) = names.iter().flatten().filter(|_| has_names).find_map(twin) {
            reading.warn(format!("{twins} are two people; spell them alike if they are one"));
        }
        let mut sheet = draft.into_sheet(reading)?;
        sheet.columns.splice(..0, has_names.then(|| Column::of_texts("name", names.into_iter())));
        if sheet.len() == 0 { Err("it has no nodes".into()) } else { Ok((sheet, rows)) }
    }
}

fn label(fields: &Record) -> Option<String> {
    let field = |wanted| {
        fields.iter().find(|(name, cell)| name.eq_ignore_ascii_case(wanted) && cell.is_filled())
    };
    field("name").or(field("label")).map(|(_, cell)| cell.to_string())
}
