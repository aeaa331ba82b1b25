//! Reads the Graph Modelling Language (GML), in which each key has a number, a string, or a list of
//! keys in brackets.

use super::graph::ImportedGraph;
use crate::context::ReadResult;
use crate::tables::cell::RawCell;
use crate::tables::json::NamedCells;
use crate::wording::quoted;

#[derive(Clone, Copy, PartialEq)]
enum GmlToken<'a> {
    Open,
    Close,
    Word(&'a str),
    Quoted(&'a str),
}

struct GmlLexer<'a> {
    rest: &'a str,
}

pub(crate) fn is_gml(text: &str) -> bool {
    let mut tokens = GmlLexer { rest: text };
    let first: Vec<_> = (0..16).map_while(|_| tokens.next().ok()?).collect();
    first.windows(2).any(|pair| matches!(pair, [GmlToken::Word(word), GmlToken::Open] if word.eq_ignore_ascii_case("graph")))
}

pub(crate) fn read(text: &str, graph: &mut ImportedGraph) -> ReadResult<()> {
    let mut tokens = GmlLexer { rest: text };
    tokens.file(graph).map_err(|problem| {
        let line = text[..text.len() - tokens.rest.len()].matches('\n').count() + 1;
        format!("at line {line}, {problem}")
    })
}

impl<'a> GmlLexer<'a> {
    fn next(&mut self) -> ReadResult<Option<GmlToken<'a>>> {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
        let rest = self.rest;
        let (token, length) = match rest.chars().next() {
            None => return Ok(None),
            Some('[') => (GmlToken::Open, 1),
            Some(']') => (GmlToken::Close, 1),
            Some('"') => {
                let length = rest[1..].find('"').ok_or("a quote is never closed")?;
                (GmlToken::Quoted(&rest[1..=length]), length + 2)
            }
            Some(_) => {
                let ends = |c: char| c.is_whitespace() || "[]\"".contains(c);
                let length = rest.find(ends).unwrap_or(rest.len());
                (GmlToken::Word(&rest[..length]), length)
            }
        };
        self.rest = &rest[length..];
        Ok(Some(token))
    }

    /// Reads the next key of a list, and the first token of its value.
    fn entry(&mut self, is_top_level: bool) -> ReadResult<Option<(String, GmlToken<'a>)>> {
        let key = match self.next()? {
            None if is_top_level => return Ok(None),
            Some(GmlToken::Close) if !is_top_level => return Ok(None),
            Some(GmlToken::Word(key)) if key.starts_with(char::is_alphabetic) => key.to_lowercase(),
            None => return Err("the file ends before its brackets close".into()),
            Some(_) => return Err("a key was expected".into()),
        };
        match self.next()? {
            None | Some(GmlToken::Close) => Err(format!("{} has no value", quoted(&key))),
            Some(value) => Ok(Some((key, value))),
        }
    }

    /// Skips to the end of the current list, including any lists inside it.
    fn skip_list(&mut self) -> ReadResult<()> {
        let mut depth = 1usize;
        while depth > 0 {
            match self.next()?.ok_or("the file ends before its brackets close")? {
                GmlToken::Open => depth += 1,
                GmlToken::Close => depth -= 1,
                _ => {}
            }
        }
        Ok(())
    }

    fn file(&mut self, graph: &mut ImportedGraph) -> ReadResult<()> {
        let mut has_graph = false;
        while let Some(entry) = self.entry(true)? {
            match entry {
                (key, GmlToken::Open) if key == "graph" && !has_graph => {
                    has_graph = true;
                    self.graph(graph)?;
                }
                (key, GmlToken::Open) if key == "graph" => {
                    return Err("a second graph starts; a file may have one".into());
                }
                (_, GmlToken::Open) => self.skip_list()?,
                _ => {}
            }
        }
        has_graph.then_some(()).ok_or("there is no graph".into())
    }

    fn graph(&mut self, graph: &mut ImportedGraph) -> ReadResult<()> {
        let mut is_directed = false;
        while let Some((key, value)) = self.entry(false)? {
            match (&*key, value) {
                ("directed", value) => is_directed = value != GmlToken::Word("0"),
                ("node", GmlToken::Open) => {
                    let mut fields = self.fields()?;
                    graph.declare(&take_required(&mut fields, "id")?, fields)?;
                }
                ("edge", GmlToken::Open) => {
                    let mut fields = self.fields()?;
                    let ends = [
                        take_required(&mut fields, "source")?,
                        take_required(&mut fields, "target")?,
                    ];
                    let own = take_required(&mut fields, "directed").ok();
                    graph.connect([&ends[0], &ends[1]], own.map(|flag| flag != "0"), fields)?;
                }
                (_, GmlToken::Open) => self.skip_list()?,
                _ => {}
            }
        }
        graph.edges.iter_mut().for_each(|edge| _ = edge.is_directed.get_or_insert(is_directed));
        graph.prefer_labels(0);
        Ok(())
    }

    /// Reads the plain values of the current list, and skips any lists inside it.
    fn fields(&mut self) -> ReadResult<NamedCells> {
        let mut fields = NamedCells::new();
        while let Some((key, value)) = self.entry(false)? {
            match value {
                GmlToken::Word(text) => fields.push((key, RawCell::text(text))),
                GmlToken::Quoted(text) => {
                    let plain = quick_xml::escape::unescape(text);
                    fields.push((key, RawCell::text(plain.as_deref().unwrap_or(text))));
                }
                _ => self.skip_list()?,
            }
        }
        Ok(fields)
    }
}

/// Removes and returns a field that must be present.
fn take_required(fields: &mut NamedCells, key: &str) -> ReadResult<String> {
    let index = fields.iter().position(|(name, _)| name == key);
    let index = index.ok_or_else(|| format!("the list that ends there has no `{key}`"))?;
    let (_, cell) = fields.remove(index);
    Ok(cell.to_string())
}
