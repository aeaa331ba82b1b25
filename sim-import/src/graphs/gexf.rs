//! Reads GEXF, Gephi's format. A dynamic graph is read as all the ties that it ever has.

use super::graph::ImportedGraph;
use super::xml::{self, DeclaredFields, XmlElement, nearest};
use crate::context::ReadResult;
use crate::tables::cell::RawCell;

pub(crate) fn read(text: &str, graph: &mut ImportedGraph) -> ReadResult<()> {
    let mut declared = DeclaredFields::default();
    xml::walk(text, |mut element, open| {
        match (&*element.name, open) {
            ("default", [.., key]) => {
                key.fields.push((String::new(), RawCell::text(&element.text)))
            }
            ("attribute", [.., list]) => {
                declared.declare(element, list.get("class").unwrap_or("node"), "title")?;
            }
            ("attvalue", open) => {
                // Before version 1.1, `for` was called `id`.
                let id = element.get("id").map_or_else(|| element.required("for"), Ok)?;
                if let Some(owner) = nearest(open, &["node", "edge"]) {
                    declared.set(owner, id, element.required("value")?);
                }
            }
            ("nodes", [.., parent]) => parent.is_group = true,
            ("node", _) if !element.is_group => {
                copy_attributes(&mut element, &["label"]);
                let fields = declared.take(&mut element);
                graph.declare(element.required("id")?, fields)?;
            }
            ("edge", open) => {
                copy_attributes(&mut element, &["weight", "start", "end", "timestamp"]);
                let fields = declared.take(&mut element);
                let default = open.iter().find_map(|graph| graph.get("defaultedgetype"));
                let is_directed = element.get("type").or(default) == Some("directed");
                let ends = [element.required("source")?, element.required("target")?];
                graph.connect(ends, Some(is_directed), fields)?;
            }
            _ => {}
        }
        Ok(())
    })
}

/// Makes fields of those of an element's XML attributes that have these names.
fn copy_attributes(element: &mut XmlElement, names: &[&str]) {
    for &name in names {
        let value = element.get(name).map(RawCell::text);
        element.fields.extend(value.map(|value| (name.into(), value)));
    }
}
