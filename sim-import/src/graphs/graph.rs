//! Holds the nodes and edges that were read from a file of ties.

use std::borrow::Cow;
use std::collections::HashMap;

use indexmap::IndexMap;

use crate::column_names::column_name;
use crate::context::{MAX_ROWS, ReadContext, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::json::NamedCells;
use crate::tables::raw_table::{RawTable, check_size};
use crate::tables::sheet::{Sheet, SheetColumn};
use crate::tie_options::WeightField;
use crate::wording::quoted;

const MAX_EDGES: usize = MAX_ROWS;
/// These ids mean "nobody", as the usual gaps do. Other spellings that are gaps among numbers, such
/// as "Na", are names here.
const NOBODY: [&str; 5] = ["none", "None", "-", "?", "."];
/// A file may give a tie's weight any of these names. `weight` takes priority over the others.
pub(crate) const WEIGHTS: [&str; 5] = ["weight", "value", "strength", "count", "sign"];

/// Holds a graph as its file describes it, before its nodes are matched to agents.
#[derive(Default)]
pub struct ImportedGraph {
    /// Maps each node's id to its other fields, or to `None` if the file does not declare the node.
    nodes: IndexMap<String, Option<NamedCells>>,
    pub edges: Vec<ImportedEdge>,
    /// This is true if the file lists its nodes. A node that appears only in a tie is then unknown.
    pub(crate) declares_nodes: bool,
    /// This is true if the nodes have only their order, as in a matrix with no labels.
    pub is_positional: bool,
    /// These fields of ties were ignored.
    pub(crate) unused: indexmap::IndexSet<String>,
    weight_field: WeightField,
}

/// An edge joins two nodes of an [`ImportedGraph`], which it identifies by index.
#[derive(Clone, Copy, Debug)]
pub struct ImportedEdge {
    pub from: u32,
    pub to: u32,
    /// The values are the weight, affection and respect. A missing value is NaN.
    pub values: [f64; 3],
    /// This is `None` if the file does not say whether the tie is directed.
    pub is_directed: Option<bool>,
}

impl ImportedEdge {
    pub const VALUES: [&str; 3] = ["weight", "affection", "respect"];

    pub fn new(from: u32, to: u32) -> Self {
        Self { from, to, values: [f64::NAN; 3], is_directed: None }
    }
}

impl ImportedGraph {
    pub(crate) fn weighted_by(weight_field: WeightField) -> Self {
        Self { weight_field, ..Self::default() }
    }

    /// Returns the index in an edge's `values` of the field with this name.
    pub(crate) fn slot(&self, name: &str) -> Option<usize> {
        let is_weight = match &self.weight_field {
            WeightField::Usual => WEIGHTS.contains(&name),
            WeightField::Named(field) => column_name(field) == name,
            WeightField::Unweighted => false,
        };
        is_weight.then_some(0).or((1..3).find(|&slot| ImportedEdge::VALUES[slot] == name))
    }

    /// Returns the index of the node with this id, and adds the node if it is new.
    pub(crate) fn node(&mut self, id: &str) -> ReadResult<u32> {
        let id = &*node_id(id);
        let index = self.nodes.get_index_of(id).unwrap_or_else(|| {
            let (index, _) = self.nodes.insert_full(id.into(), None);
            index
        });
        check_size(self.nodes.len(), 1).map(|()| index as u32)
    }

    /// Adds a node that the file lists. Fails if the file has already listed this id.
    pub(crate) fn declare(&mut self, id: &str, fields: NamedCells) -> ReadResult<()> {
        let index = self.node(id)? as usize;
        self.declares_nodes = true;
        match self.nodes[index].replace(fields) {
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

    /// Adds a tie between two nodes, with a weight or NaN. A zero stays, since it marks a pair that
    /// has no tie.
    pub(crate) fn link(
        &mut self,
        [from, to]: [u32; 2],
        is_directed: Option<bool>,
        weight: f64,
    ) -> ReadResult<()> {
        let is_dropped = self.weight_field == WeightField::Unweighted && weight != 0.0;
        let weight = if is_dropped { f64::NAN } else { weight };
        self.push(ImportedEdge { from, to, values: [weight, f64::NAN, f64::NAN], is_directed })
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
            match (self.slot(&name), cell.as_numbers()[0]) {
                (Some(_), _) if cell.is_gap() => {}
                (Some(0), _) if name != "weight" && !edge.values[0].is_nan() => {}
                (Some(slot), Some(value)) => edge.values[slot] = value,
                (Some(_), None) => {
                    return Err(format!(
                        "a tie's `{name}` is {}, and not a number",
                        quoted(&cell.to_string())
                    ));
                }
                (None, _) => self.record_unused(name),
            }
        }
        self.push(edge)
    }

    pub(crate) fn record_unused(&mut self, name: String) {
        if !["id", "graphics", "key", "label", ""].contains(&&*name.to_lowercase())
            && self.unused.len() < 100
        {
            self.unused.insert(name);
        }
    }

    /// Replaces the nodes' ids with their labels, if the labels are the real ids.
    ///
    /// In GML and Pajek, NetworkX writes a node's id as its `label`, and `id` only counts the nodes
    /// from `first`. A label is taken as the id if it is a whole number, or if the node has a name
    /// besides.
    pub(crate) fn prefer_labels(&mut self, first: usize) {
        let relabelled = |(index, (id, fields)): (usize, (&String, &Option<NamedCells>))| {
            let mut fields = fields.clone().filter(|_| *id == (first + index).to_string())?;
            let (_, id) = fields.remove(fields.iter().position(|(name, _)| name == "label")?);
            let id = id.to_string();
            (id.parse::<i64>().is_ok() || label(&fields).is_some()).then_some((id, Some(fields)))
        };
        let nodes: Option<IndexMap<_, _>> = self.nodes.iter().enumerate().map(relabelled).collect();
        if let Some(nodes) = nodes.filter(|nodes| nodes.len() == self.nodes.len()) {
            self.nodes = nodes;
        }
    }

    /// Returns each node's id, and its label if it has one.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = (&str, Option<String>)> {
        self.nodes.iter().map(|(id, fields)| (id.as_str(), fields.as_ref().and_then(label)))
    }

    /// Returns the nodes as a table of people, and each node's row (`None` for an unknown node).
    /// The numbered nodes of an edge list are sorted by number.
    pub fn people(&self, context: &mut ReadContext<'_>) -> ReadResult<(Sheet, Vec<Option<u32>>)> {
        let is_known = |index: &usize| self.nodes[*index].is_some() || !self.declares_nodes;
        let mut order: Vec<usize> = (0..self.nodes.len()).filter(is_known).collect();
        let numbers: Option<Vec<i64>> = self.nodes.keys().map(|id| id.parse().ok()).collect();
        if let Some(numbers) = numbers.filter(|_| !self.declares_nodes) {
            order.sort_by_key(|&index| numbers[index]);
        }
        let keys: Vec<_> = self.keys().collect();
        // Tools number the nodes that have no names, as 7 or n7.
        let is_name = |text: &str| text.strip_prefix('n').unwrap_or(text).parse::<f64>().is_err();
        let has_names = order
            .iter()
            .map(|&index| &keys[index])
            .any(|(id, label)| is_name(label.as_deref().unwrap_or(id)));
        let mut table = RawTable::new("node");
        let mut rows = vec![None; keys.len()];
        let mut names = Vec::new();
        for (row, &index) in order.iter().enumerate() {
            let (node_id, ref label) = keys[index];
            let label = label.as_deref();
            let attributes = self.nodes[index]
                .iter()
                .flatten()
                .filter(|(name, _)| !["id", "name", "label"].contains(&&*column_name(name)));
            let id = if has_names {
                label.filter(|label| *label != node_id).map(|_| node_id)
            } else {
                label.or(Some(node_id))
            };
            let id = id.map(|id| ("id".into(), RawCell::text(id)));
            table.push_record(row + 1, id.into_iter().chain(attributes.cloned()).collect())?;
            names.push(Some(
                label.unwrap_or(node_id).split_whitespace().collect::<Vec<_>>().join(" "),
            ));
            rows[index] = Some(row as u32);
        }
        let mut seen = HashMap::new();
        let near_duplicate = |name: &String| {
            let first = seen.entry(name.to_lowercase()).or_insert_with(|| name.clone());
            (first != name).then(|| format!("{} and {}", quoted(first), quoted(name)))
        };
        if let Some(duplicates) =
            names.iter().flatten().filter(|_| has_names).find_map(near_duplicate)
        {
            context.warn(format!("{duplicates} are two people; spell them alike if they are one"));
        }
        let mut sheet = table.into_sheet(context)?;
        sheet
            .columns
            .splice(..0, has_names.then(|| SheetColumn::from_texts("name", names.into_iter())));
        if sheet.is_empty() { Err("it has no nodes".into()) } else { Ok((sheet, rows)) }
    }
}

/// Returns the id of the person in a cell, if it names anyone.
pub(crate) fn person(cell: &RawCell) -> Option<Cow<'_, str>> {
    match cell {
        _ if cell.is_gap() || NOBODY.contains(&cell.as_text()) => None,
        RawCell::Text(text) => Some(node_id(text)),
        other => Some(other.to_string().into()),
    }
}

/// Returns an id in the form that all its spellings share.
pub(crate) fn node_id(id: &str) -> Cow<'_, str> {
    if id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return id.into();
    }
    let id = RawCell::text(id).as_text().split_whitespace().collect::<Vec<_>>().join(" ");
    // pandas writes whole numbers with decimals if their column has a gap, and NumPy always does.
    let whole =
        id.parse::<f64>().ok().filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
    whole
        .filter(|_| id.ends_with(".0") || id.contains("e+"))
        .map_or(id, |whole| whole.to_string())
        .into()
}

/// Returns a node's `name` field, or else its `label` field.
fn label(fields: &NamedCells) -> Option<String> {
    let field = |wanted| {
        fields.iter().find(|(name, cell)| name.eq_ignore_ascii_case(wanted) && cell.is_filled())
    };
    field("name").or(field("label")).map(|(_, cell)| cell.to_string())
}
