//! Reads GEXF, Gephi's format. A dynamic graph is read as all the ties that it ever has, each at
//! its strongest.

use super::graph::ImportedGraph;
use super::xml::{self, DeclaredFields, XmlElement, nearest};
use crate::context::ReadResult;
use crate::tables::cell::RawCell;

pub(crate) fn read(text: &str, graph: &mut ImportedGraph) -> ReadResult<()> {
    let mut declared = DeclaredFields::default();
    let mut has_weights = false;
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
                let mut fields = declared.take(&mut element);
                let is_weight = |(name, _): &mut (String, _)| name.eq_ignore_ascii_case("weight");
                let size =
                    |(_, cell): &(_, RawCell)| cell.as_plain_number().map_or(f64::MAX, f64::abs);
                let strongest =
                    fields.extract_if(.., is_weight).max_by(|a, b| size(a).total_cmp(&size(b)));
                has_weights |= strongest.is_some();
                fields.extend(strongest);
                let default = open.iter().find_map(|graph| graph.get("defaultedgetype"));
                let is_directed = element.get("type").or(default) == Some("directed");
                let ends = [element.required("source")?, element.required("target")?];
                graph.connect(ends, Some(is_directed), fields)?;
            }
            _ => {}
        }
        Ok(())
    })?;
    // The default weight is 1, and Gephi leaves it out.
    if has_weights && graph.slot("weight") == Some(0) {
        let unweighted = graph.edges.iter_mut().filter(|edge| edge.values[0].is_nan());
        unweighted.for_each(|edge| edge.values[0] = 1.0);
    }
    Ok(())
}

/// Makes fields of those of an element's XML attributes that have these names.
fn copy_attributes(element: &mut XmlElement, names: &[&str]) {
    for &name in names {
        let value = element.get(name).map(RawCell::text);
        element.fields.extend(value.map(|value| (name.into(), value)));
    }
}
