//! Walks the elements of an XML file, for GraphML and GEXF. It expands no entity that a file
//! defines, and fetches nothing that a file links to.

use std::collections::HashMap;

use indexmap::IndexMap;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::context::{MAX_COLUMNS, ReadResult};
use crate::tables::cell::RawCell;
use crate::tables::json::NamedCells;

const MAX_DEPTH: usize = 64;

/// Holds an element whose end tag has not been read yet.
pub(crate) struct XmlElement {
    pub(crate) name: String,
    attributes: HashMap<String, String>,
    pub(crate) text: String,
    /// These fields come from the element's children, such as `data`.
    pub(crate) fields: NamedCells,
    /// Whether the element has a graph inside it.
    pub(crate) is_group: bool,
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
        Ok(Self {
            name,
            attributes,
            text: String::new(),
            fields: NamedCells::new(),
            is_group: false,
        })
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.attributes.get(key).map(String::as_str)
    }

    pub(crate) fn required(&self, key: &str) -> ReadResult<&str> {
        self.get(key).ok_or_else(|| format!("a <{}> has no `{key}`", self.name))
    }
}

fn not_xml(error: impl std::fmt::Display) -> String {
    format!("it is not valid XML: {error}")
}

pub(crate) fn root_name(text: &str) -> ReadResult<String> {
    let mut reader = Reader::from_str(text);
    loop {
        match reader.read_event().map_err(not_xml)? {
            Event::Start(start) | Event::Empty(start) => return Ok(XmlElement::new(&start)?.name),
            Event::Eof => return Err(not_xml("it has no elements")),
            _ => {}
        }
    }
}

/// Calls `on_end` with each element once it is complete, and with the elements around it.
pub(crate) fn walk(
    text: &str,
    mut on_end: impl FnMut(XmlElement, &mut [XmlElement]) -> ReadResult<()>,
) -> ReadResult<()> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut open: Vec<XmlElement> = Vec::new();
    let mut graphs = 0;
    let mut read = || loop {
        let text = match reader.read_event().map_err(not_xml)? {
            Event::Start(_) if open.len() == MAX_DEPTH => {
                return Err(format!("it nests over {MAX_DEPTH} deep, which is the limit"));
            }
            Event::Start(start) => {
                let element = XmlElement::new(&start)?;
                graphs += usize::from(element.name == "graph" && open.len() == 1);
                if graphs > 1 {
                    return Err("a second graph starts; a file may have one".into());
                }
                open.push(element);
                continue;
            }
            Event::End(_) => {
                open.pop().map_or(Ok(()), |element| on_end(element, &mut open))?;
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
            Event::Eof if graphs == 0 => return Err("there is no <graph>".into()),
            Event::Eof => return Ok(()),
            _ => continue,
        };
        open.last_mut().into_iter().for_each(|element| element.text += &text);
    };
    read().map_err(|problem: String| {
        let before = &text.as_bytes()[..text.len().min(reader.buffer_position() as usize)];
        format!("at line {}, {problem}", 1 + before.iter().filter(|&&byte| byte == b'\n').count())
    })
}

/// Returns the innermost of the `open` elements that has one of these names.
pub(crate) fn nearest<'a>(
    open: &'a mut [XmlElement],
    names: &[&str],
) -> Option<&'a mut XmlElement> {
    open.iter_mut().rev().find(|element| names.contains(&&*element.name))
}

/// The fields that a file declares for its nodes and ties.
#[derive(Default)]
pub(crate) struct DeclaredFields {
    /// Maps an owner ("node", "edge" or "all") and an id to the field's name and its default.
    fields: IndexMap<[String; 2], (String, RawCell)>,
}

impl DeclaredFields {
    /// Declares the field that `element` describes. Its default, if it has one, is its last field.
    pub(crate) fn declare(
        &mut self,
        mut element: XmlElement,
        owner: &str,
        name_key: &str,
    ) -> ReadResult<()> {
        if self.fields.len() == MAX_COLUMNS {
            return Err(format!("it has over {MAX_COLUMNS} keys, which is the limit"));
        }
        let default = element.fields.pop().map_or(RawCell::Empty, |(_, cell)| cell);
        let id = element.required("id")?;
        let name = element.get(name_key).unwrap_or(id);
        self.fields.insert([owner.into(), id.into()], (name.into(), default));
        Ok(())
    }

    /// Gives `owner` a value for the field with this id.
    pub(crate) fn set(&self, owner: &mut XmlElement, id: &str, value: &str) {
        let declared = |kind: &str| self.fields.get(&[kind.to_owned(), id.into()]);
        let name = declared(&owner.name).or_else(|| declared("all")).map_or(id, |(name, _)| name);
        owner.fields.push((name.into(), RawCell::text(value)));
    }

    /// Takes an element's fields, and adds the default for each field that it lacks.
    pub(crate) fn take(&self, element: &mut XmlElement) -> NamedCells {
        let mut fields = std::mem::take(&mut element.fields);
        for ([owner, _], (name, default)) in &self.fields {
            if default.is_filled()
                && [&*element.name, "all"].contains(&&**owner)
                && fields.iter().all(|(known, _)| known != name)
            {
                fields.push((name.clone(), default.clone()));
            }
        }
        fields
    }
}
