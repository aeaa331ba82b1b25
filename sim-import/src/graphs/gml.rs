//! The Graph Modelling Language: keys, each with a number, a string, or a list of keys in brackets.

use sim_worlds::quoted;

use crate::tables::cell::Cell;
use crate::tables::json::Record;
use super::graph::Graph;
use crate::context::Read;

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Open,
    Close,
    Word(&'a str),
    Quoted(&'a str),
}

struct Tokens<'a> {
    rest: &'a str,
}

pub(super) fn is_gml(text: &str) -> bool {
    let mut tokens = Tokens { rest: text };
    let first: Vec<_> = (0..16).map_while(|_| tokens.next().ok()?).collect();
    first.windows(2).any(|pair| matches!(pair, [Token::Word(word), Token::Open] if word.eq_ignore_ascii_case("graph")))
}

pub(super) fn read(text: &str) -> Read<Graph> {
    let mut tokens = Tokens { rest: text };
    tokens.file().map_err(|problem| {
        let line = text[..text.len() - tokens.rest.len()].matches('\n').count() + 1;
        format!("at line {line}, {problem}")
    })
}

impl<'a> Tokens<'a> {
    fn next(&mut self) -> Read<Option<Token<'a>>> {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
        let rest = self.rest;
        let (token, length) = match rest.chars().next() {
            None => return Ok(None),
            Some('[') => (Token::Open, 1),
            Some(']') => (Token::Close, 1),
            Some('"') => {
                let length = rest[1..].find('"').ok_or("a quote is never closed")?;
                (Token::Quoted(&rest[1..=length]), length + 2)
            }
            Some(_) => {
                let ends = |c: char| c.is_whitespace() || "[]\"".contains(c);
                let length = rest.find(ends).unwrap_or(rest.len());
                (Token::Word(&rest[..length]), length)
            }
        };
        self.rest = &rest[length..];
        Ok(Some(token))
    }

    /// The next key of a list, and the first token of its value.
    fn entry(&mut self, is_top: bool) -> Read<Option<(String, Token<'a>)>> {
        let key = match self.next()? {
            None if is_top => return Ok(None),
            Some(Token::Close) if !is_top => return Ok(None),
            Some(Token::Word(key)) if key.starts_with(char::is_alphabetic) => key.to_lowercase(),
            None => return Err("the file ends before its brackets close".into()),
            Some(_) => return Err("a key was expected".into()),
        };
        match self.next()? {
            None | Some(Token::Close) => Err(format!("{} has no value", quoted(&key))),
            Some(value) => Ok(Some((key, value))),
        }
    }

    /// To the end of a list that has been opened, however deep it goes.
    fn skip_list(&mut self) -> Read<()> {
        let mut depth = 1usize;
        while depth > 0 {
            match self.next()?.ok_or("the file ends before its brackets close")? {
                Token::Open => depth += 1,
                Token::Close => depth -= 1,
                _ => {}
            }
        }
        Ok(())
    }

    fn file(&mut self) -> Read<Graph> {
        let mut graph = None;
        while let Some(entry) = self.entry(true)? {
            match entry {
                (key, Token::Open) if key == "graph" && graph.is_none() => {
                    graph = Some(self.graph()?)
                }
                (key, Token::Open) if key == "graph" => {
                    return Err("a second graph starts; a file may have one".into());
                }
                (_, Token::Open) => self.skip_list()?,
                _ => {}
            }
        }
        graph.ok_or("there is no graph".into())
    }

    fn graph(&mut self) -> Read<Graph> {
        let (mut graph, mut is_directed) = (Graph::default(), false);
        while let Some((key, value)) = self.entry(false)? {
            match (&*key, value) {
                ("directed", value) => is_directed = value != Token::Word("0"),
                ("node", Token::Open) => {
                    let mut fields = self.fields()?;
                    graph.declare(&required(&mut fields, "id")?, fields)?;
                }
                ("edge", Token::Open) => {
                    let mut fields = self.fields()?;
                    let ends = [required(&mut fields, "source")?, required(&mut fields, "target")?];
                    graph.connect([&ends[0], &ends[1]], None, fields)?;
                }
                (_, Token::Open) => self.skip_list()?,
                _ => {}
            }
        }
        graph.edges.iter_mut().for_each(|edge| edge.is_directed = Some(is_directed));
        graph.prefer_labels();
        Ok(graph)
    }

    /// Those that are plain values.
    fn fields(&mut self) -> Read<Record> {
        let mut fields = Record::new();
        while let Some((key, value)) = self.entry(false)? {
            match value {
                Token::Word(text) => fields.push((key, Cell::text(text))),
                Token::Quoted(text) => {
                    let plain = quick_xml::escape::unescape(text);
                    fields.push((key, Cell::text(plain.as_deref().unwrap_or(text))));
                }
                _ => self.skip_list()?,
            }
        }
        Ok(fields)
    }
}

fn required(fields: &mut Record, key: &str) -> Read<String> {
    let at = fields.iter().position(|(name, _)| name == key);
    at.map(|at| fields.remove(at).1.to_string())
        .ok_or_else(|| format!("the list that ends there has no `{key}`"))
}
