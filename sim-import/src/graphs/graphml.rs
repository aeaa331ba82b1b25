//! Reads GraphML. A node with a graph inside it is a group, as yEd draws them, and no person.

use super::graph::ImportedGraph;
use super::xml::{self, DeclaredFields, nearest};
use crate::context::ReadResult;
use crate::tables::cell::RawCell;

pub(crate) fn read(text: &str, graph: &mut ImportedGraph) -> ReadResult<()> {
    let mut declared = DeclaredFields::default();
    xml::walk(text, |mut element, open| {
        match (&*element.name, open) {
            ("hyperedge", _) => {
                return Err("a tie has two ends, so it cannot be a <hyperedge>".into());
            }
            ("default", [.., key]) => {
                key.fields.push((String::new(), RawCell::text(&element.text)))
            }
            ("key", _) => {
                let owner = element.get("for").unwrap_or("all").to_owned();
                declared.declare(element, &owner, "attr.name")?;
            }
            // yEd keeps a label with the drawing.
            ("NodeLabel", open) => {
                let label = ("label".into(), RawCell::text(&element.text));
                nearest(open, &["node"])
                    .into_iter()
                    .for_each(|node| node.fields.push(label.clone()));
            }
            ("data", [.., owner]) if !element.text.trim().is_empty() => {
                declared.set(owner, element.required("key")?, &element.text);
            }
            ("graph", [.., parent]) => parent.is_group = true,
            ("node", _) if !element.is_group => {
                let fields = declared.take(&mut element);
                graph.declare(element.required("id")?, fields)?;
            }
            ("edge", open) => {
                let fields = declared.take(&mut element);
                let own = element.get("directed").map(|value| value == "true" || value == "1");
                let default = open.iter().rev().find_map(|graph| graph.get("edgedefault"));
                let ends = [element.required("source")?, element.required("target")?];
                graph.connect(ends, own.or(default.map(|value| value == "directed")), fields)?;
            }
            _ => {}
        }
        Ok(())
    })
}
