//! Maps a span in a world's merged text to the span in the layer that it came from.

use std::collections::{BTreeMap, HashMap};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::world_text::{LayerOrigin, WorldText};
use crate::config::{Span, is_top_level};

/// The address of a key or a value, as the keys and indices that lead to it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct TomlAddress {
    path: Vec<String>,
    is_key: bool,
}

#[derive(Default)]
pub(crate) struct SourceMap {
    /// The end and the address of each item in the merged text, by its start. It is empty for a
    /// world of one layer.
    merged: BTreeMap<usize, (usize, TomlAddress)>,
    /// The index of the layer that wrote each address, and its span there.
    written: HashMap<TomlAddress, (usize, Span)>,
}

impl SourceMap {
    pub(crate) fn new(world: &WorldText) -> Self {
        let mut origins = Self::default();
        if world.layers.len() == 1 {
            return origins;
        }
        walk(&world.text, &mut |address, span| {
            origins.merged.insert(span.start, (span.end, address));
        });
        for (index, layer) in world.layers.iter().enumerate() {
            walk(&layer.text, &mut |mut address, span| {
                if !layer.within.is_empty() {
                    let Some(rest @ [first, ..]) = address.path.strip_prefix(&layer.within[..])
                    else {
                        return;
                    };
                    let is_parameter = !first.contains('.') && !is_top_level(first);
                    let start =
                        is_parameter.then_some("params").into_iter().chain(first.split('.'));
                    address.path =
                        start.map(String::from).chain(rest[1..].iter().cloned()).collect();
                }
                let is_parent_of_flag = match &layer.origin {
                    LayerOrigin::Flag(key) => address.path.len() < key.len(),
                    LayerOrigin::File(_) => false,
                };
                if !(is_parent_of_flag && origins.written.contains_key(&address)) {
                    origins.written.insert(address, (index, span));
                }
            });
        }
        origins
    }

    /// Returns the index of the layer that a span of the merged text came from, and its span in
    /// that layer.
    pub(crate) fn locate(&self, span: &Span) -> (usize, Span) {
        if self.merged.is_empty() {
            return (0, span.clone());
        }
        let nearest = self.merged.range(..=span.start).next_back();
        let found = nearest.and_then(|(&start, (end, address))| {
            let (layer, layer_span) = self.written.get(address)?.clone();
            let is_part = span.end <= *end && end - start == layer_span.len();
            let shifted = |offset: usize| layer_span.start + offset - start;
            Some((layer, if is_part { shifted(span.start)..shifted(span.end) } else { layer_span }))
        });
        found.unwrap_or((0, 0..0))
    }
}

/// Visits every key and value of a TOML text.
fn walk(text: &str, visit: &mut dyn FnMut(TomlAddress, Span)) {
    fn descend(
        value: &Spanned<DeValue<'_>>,
        path: &mut Vec<String>,
        visit: &mut dyn FnMut(TomlAddress, Span),
    ) {
        let mut enter = |part: String, key: Option<Span>, value: &Spanned<DeValue<'_>>| {
            path.push(part);
            visit(TomlAddress { path: path.clone(), is_key: false }, value.span());
            key.into_iter()
                .for_each(|key| visit(TomlAddress { path: path.clone(), is_key: true }, key));
            descend(value, path, visit);
            path.pop();
        };
        match value.get_ref() {
            DeValue::Table(table) => {
                table
                    .iter()
                    .for_each(|(key, child)| enter(key.to_string(), Some(key.span()), child));
            }
            DeValue::Array(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, child)| enter(index.to_string(), None, child));
            }
            _ => {}
        }
    }
    if let Ok(table) = DeTable::parse(text) {
        descend(&Spanned::new(0..0, DeValue::Table(table.into_inner())), &mut Vec::new(), visit);
    }
}
