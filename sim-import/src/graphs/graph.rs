//! The nodes and edges that a file of ties is read into.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::column_names::column_name;
use crate::context::{ReadContext, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::json::NamedCells;
use crate::tables::raw_table::{RawTable, check_size};
use crate::tables::sheet::{Sheet, SheetColumn};
use crate::wording::quoted;

const MAX_EDGES: usize = crate::context::MAX_ROWS;
/// What a file may call a tie's weight, the best first.
const WEIGHTS: [&str; 4] = ["weight", "value", "strength", "count"];

#[derive(Default)]
pub struct ImportedGraph {
    /// By id, each node's other fields, if the file declares it.
    nodes: IndexMap<String, Option<NamedCells>>,
    pub edges: Vec<ImportedEdge>,
    /// Whether it lists its nodes, so that one which only a tie names is unknown.
    pub(crate) declares_nodes: bool,
    /// The fields of ties that mean nothing here.
    pub(crate) unused: indexmap::IndexSet<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct ImportedEdge {
    pub from: u32,
    pub to: u32,
    /// Its weight, affection and respect. One that is not given is NaN.
    pub values: [f64; 3],
    /// If the file says.
    pub is_directed: Option<bool>,
}

impl ImportedEdge {
    pub const VALUES: [&str; 3] = ["weight", "affection", "respect"];

    pub fn new(from: u32, to: u32) -> Self {
        Self { from, to, values: [f64::NAN; 3], is_directed: None }
    }

    /// The place in `values` of the field with this name.
    pub(crate) fn slot(name: &str) -> Option<usize> {
        Self::VALUES
            .iter()
            .position(|known| *known == name)
            .or(WEIGHTS.contains(&name).then_some(0))
    }
}

impl ImportedGraph {
    /// The node with this id, which is added if it is new.
    pub(crate) fn node(&mut self, id: &str) -> ReadResult<u32> {
        // A column of whole numbers with a gap in it comes from pandas with decimals.
        let id = RawCell::text(id);
        let id = &*id.as_text().split_whitespace().collect::<Vec<_>>().join(" ");
        let id = id.strip_suffix(".0").filter(|it| it.parse::<i64>().is_ok()).unwrap_or(id);
        let at = self
            .nodes
            .get_index_of(id)
            .unwrap_or_else(|| self.nodes.insert_full(id.into(), None).0);
        check_size(self.nodes.len(), 1).map(|()| at as u32)
    }

    pub(crate) fn declare(&mut self, id: &str, fields: NamedCells) -> ReadResult<()> {
        let at = self.node(id)? as usize;
        self.declares_nodes = true;
        match self.nodes[at].replace(fields) {
            None => Ok(()),
            Some(_) => Err(format!("two nodes have the id {}", quoted(id))),
        }
    }

    pub(crate) fn push(&mut self, edge: ImportedEdge) -> ReadResult<()> {
        if self.edges.len() == MAX_EDGES {
            return Err(format!("it has over {MAX_EDGES} ties, which is the limit"));
        }
        self.edges.push(edge);
        Ok(())
    }

    /// Adds a tie whose fields have names.
    pub(crate) fn connect(
        &mut self,
        ends: [&str; 2],
        is_directed: Option<bool>,
        fields: NamedCells,
    ) -> ReadResult<()> {
        let mut edge = ImportedEdge {
            is_directed,
            ..ImportedEdge::new(self.node(ends[0])?, self.node(ends[1])?)
        };
        for (name, cell) in fields {
            let name = column_name(&name);
            match (ImportedEdge::slot(&name), cell.readings()[0]) {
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

    pub(crate) fn leave_unused(&mut self, name: String) {
        if !["id", "graphics", ""].contains(&&*name) && self.unused.len() < 100 {
            self.unused.insert(name);
        }
    }

    /// NetworkX writes a node in GML as its `label`, with an `id` that only counts the nodes. A label
    /// that is no name takes that id's place.
    pub(crate) fn prefer_labels(&mut self) {
        let relabelled = |(at, (id, fields)): (usize, (&String, &Option<NamedCells>))| {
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
    pub fn keys(&self) -> impl ExactSizeIterator<Item = (&str, Option<String>)> {
        self.nodes.iter().map(|(id, fields)| (id.as_str(), fields.as_ref().and_then(label)))
    }

    /// The nodes as people, and the row of each node that is one. Numbered nodes of an edge list are
    /// in the order of their numbers.
    pub fn people(&self, reading: &mut ReadContext<'_>) -> ReadResult<(Sheet, Vec<Option<u32>>)> {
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
            (RawTable::new("node"), vec![None; keys.len()], Vec::new());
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
            let id = id.map(|id| ("id".into(), RawCell::text(id)));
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
        sheet
            .columns
            .splice(..0, has_names.then(|| SheetColumn::of_texts("name", names.into_iter())));
        if sheet.is_empty() { Err("it has no nodes".into()) } else { Ok((sheet, rows)) }
    }
}

fn label(fields: &NamedCells) -> Option<String> {
    let field = |wanted| {
        fields.iter().find(|(name, cell)| name.eq_ignore_ascii_case(wanted) && cell.is_filled())
    };
    field("name").or(field("label")).map(|(_, cell)| cell.to_string())
}
