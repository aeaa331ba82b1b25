//! Reads GraphML. It expands no entity that a file defines, and fetches nothing that a file links
//! to.

use std::collections::HashMap;

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::graph::ImportedGraph;
use crate::context::{MAX_COLUMNS, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::json::NamedCells;
use crate::wording::quoted;

const MAX_DEPTH: usize = 64;

pub(crate) fn read(text: &str) -> ReadResult<ImportedGraph> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut document = GraphmlDocument::default();
    document.read(&mut reader).map_err(|problem| {
        let before = &text.as_bytes()[..text.len().min(reader.buffer_position() as usize)];
        format!("at line {}, {problem}", 1 + before.iter().filter(|&&byte| byte == b'\n').count())
    })?;
    Ok(document.graph)
}

/// Holds an element whose end tag has not been read yet.
struct XmlElement {
    name: String,
    attributes: HashMap<String, String>,
    text: String,
    /// These fields come from the element's children, such as `data`.
    fields: NamedCells,
}

impl XmlElement {
    fn new(start: &BytesStart<'_>) -> ReadResult<Self> {
        let mut attributes = HashMap::new();
        for attribute in start.attributes().take(64) {
            let attribute = attribute.map_err(not_xml)?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(not_xml)?;
            attributes.insert(attribute.key.into_inner().into(), value.into());
        }
        let name = start.local_name().into_inner().into();
        Ok(Self { name, attributes, text: String::new(), fields: NamedCells::new() })
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.attributes.get(key).map(String::as_str)
    }

    fn required(&self, key: &str) -> ReadResult<&str> {
        self.get(key).ok_or_else(|| format!("a <{}> has no `{key}`", self.name))
    }
}

fn not_xml(error: impl std::fmt::Display) -> String {
    format!("it is not valid XML: {error}")
}

/// A key declares a field that nodes or ties may have.
struct GraphmlKey {
    name: String,
    /// The owner is "node", "edge" or "all".
    owner: String,
    default: RawCell,
}

#[derive(Default)]
struct GraphmlDocument {
    graph: ImportedGraph,
    keys: indexmap::IndexMap<String, GraphmlKey>,
    is_directed: Option<bool>,
    has_graph: bool,
}

impl GraphmlDocument {
    fn read(&mut self, reader: &mut Reader<&[u8]>) -> ReadResult<()> {
        let mut open: Vec<XmlElement> = Vec::new();
        loop {
            let text = match reader.read_event().map_err(not_xml)? {
                Event::Start(_) if open.len() == MAX_DEPTH => {
                    return Err(format!("it nests over {MAX_DEPTH} deep, which is the limit"));
                }
                Event::Start(start) => {
                    open.push(XmlElement::new(&start)?);
                    self.on_start(&open)?;
                    continue;
                }
                Event::End(_) => {
                    open.pop().map_or(Ok(()), |element| self.on_end(element, &mut open))?;
                    continue;
                }
                Event::Text(text) => text.xml10_content().into_owned(),
                Event::CData(text) => text.xml10_content().into_owned(),
                Event::GeneralRef(name) => {
                    unescape(&format!("&{};", name.xml10_content())).map_err(not_xml)?.into_owned()
                }
                Event::Eof if !open.is_empty() => {
                    return Err("the file ends before its elements do".into());
                }
                Event::Eof if !self.has_graph => return Err("there is no <graph>".into()),
                Event::Eof => return Ok(()),
                _ => continue,
            };
            open.last_mut().into_iter().for_each(|element| element.text += &text);
        }
    }

    fn on_start(&mut self, open: &[XmlElement]) -> ReadResult<()> {
        match open {
            [root] if root.name != "graphml" => {
                Err(format!("it starts with {}, and is not GraphML", quoted(&root.name)))
            }
            [.., last] if last.name == "hyperedge" => {
                Err("a tie has two ends, so it cannot be a <hyperedge>".into())
            }
            [.., last] if last.name == "graph" && self.has_graph => {
                Err("a second graph starts; a file may have one".into())
            }
            [.., last] if last.name == "graph" => {
                self.has_graph = true;
                self.is_directed = last.get("edgedefault").map(|value| value == "directed");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn on_end(&mut self, mut element: XmlElement, open: &mut [XmlElement]) -> ReadResult<()> {
        // Adds a field to the nearest open element called `owner_name`, or to the parent if that
        // name is empty.
        let mut add_field = |owner_name: &str, name: &str, text: &str| {
            let owner = open
                .iter_mut()
                .rev()
                .find(|parent| owner_name.is_empty() || parent.name == owner_name);
            owner
                .into_iter()
                .for_each(|owner| owner.fields.push((name.into(), RawCell::text(text))));
        };
        match &*element.name {
            "default" => add_field("key", "", &element.text),
            // yEd keeps a label with the drawing.
            "NodeLabel" => add_field("node", "label", &element.text),
            "data" if !element.text.trim().is_empty() => {
                let key = element.required("key")?;
                add_field("", self.keys.get(key).map_or(key, |known| &known.name), &element.text);
            }
            "key" if self.keys.len() == MAX_COLUMNS => {
                return Err(format!("it has over {MAX_COLUMNS} keys, which is the limit"));
            }
            "key" => {
                let default = element.fields.pop().map_or(RawCell::Empty, |(_, cell)| cell);
                let id = element.required("id")?;
                let name = element.get("attr.name").unwrap_or(id);
                let owner = element.get("for").unwrap_or("all");
                self.keys.insert(
                    id.into(),
                    GraphmlKey { name: name.into(), owner: owner.into(), default },
                );
            }
            "node" => {
                let fields = self.fields(&mut element);
                self.graph.declare(element.required("id")?, fields)?;
            }
            "edge" => {
                let fields = self.fields(&mut element);
                let is_directed =
                    element.get("directed").map(|value| value == "true" || value == "1");
                let ends = [element.required("source")?, element.required("target")?];
                self.graph.connect(ends, is_directed.or(self.is_directed), fields)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes an element's fields, and adds the default for each field that it lacks.
    fn fields(&self, element: &mut XmlElement) -> NamedCells {
        let mut fields = std::mem::take(&mut element.fields);
        for key in self.keys.values().filter(|key| key.default.is_filled()) {
            if [&*element.name, "all"].contains(&&*key.owner)
                && fields.iter().all(|(name, _)| *name != key.name)
            {
                fields.push((key.name.clone(), key.default.clone()));
            }
        }
        fields
    }
}
