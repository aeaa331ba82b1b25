//! Reads Pajek's `.net` format: numbered vertices, and then arcs (directed) or edges.

use super::graph::ImportedGraph;
use crate::context::ReadResult;
use crate::tables::cell::RawCell;
use crate::tables::raw_table::check_size;
use crate::wording::quoted;

#[derive(Clone, Copy)]
enum PajekSection {
    Vertices,
    /// Each line is one tie.
    Pairs {
        is_directed: bool,
    },
    /// Each line is a vertex and all those that it is tied to.
    Lists {
        is_directed: bool,
    },
    /// Each line is a row of a matrix. This many have been read.
    Matrix {
        rows: u32,
    },
}

pub(crate) fn read(text: &str, graph: &mut ImportedGraph) -> ReadResult<()> {
    let mut reader = PajekReader { graph, labels: Vec::new(), section: None, relation: None };
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if !line.is_empty() && !line.starts_with('%') {
            reader.line(line).map_err(|problem| format!("at line {number}, {problem}"))?;
        }
    }
    reader.graph.is_positional = !reader.labels.iter().any(RawCell::is_filled);
    for (id, label) in (1u32..).zip(reader.labels) {
        graph.declare(&id.to_string(), vec![("label".into(), label)])?;
    }
    graph.prefer_labels(1);
    Ok(())
}

struct PajekReader<'a> {
    graph: &'a mut ImportedGraph,
    /// Each vertex's label, which may be empty.
    labels: Vec<RawCell>,
    section: Option<PajekSection>,
    /// The number of the relation that the sections name, such as `:1`.
    relation: Option<String>,
}

impl PajekReader<'_> {
    fn line(&mut self, line: &str) -> ReadResult<()> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let weight = |word: &str| word.parse::<f64>().ok().filter(|weight| weight.is_finite());
        match (self.section, &words[..]) {
            (_, [heading, rest @ ..]) if heading.starts_with('*') => self.begin(heading, rest)?,
            (Some(PajekSection::Vertices), [id, rest @ ..]) => {
                let after_id = line[id.len()..].trim_start();
                let in_quotes = after_id.strip_prefix('"').and_then(|rest| rest.split('"').next());
                let vertex = self.vertex(id)? as usize;
                self.labels[vertex] =
                    RawCell::text(in_quotes.or(rest.first().copied()).unwrap_or(""));
            }
            (Some(PajekSection::Pairs { is_directed }), [from, to, rest @ ..]) => {
                let ends = [self.vertex(from)?, self.vertex(to)?];
                let weight = rest.first().and_then(|word| weight(word)).unwrap_or(f64::NAN);
                self.graph.link(ends, Some(is_directed), weight)?;
            }
            (Some(PajekSection::Lists { is_directed }), [from, others @ ..]) => {
                for to in others {
                    let ends = [self.vertex(from)?, self.vertex(to)?];
                    self.graph.link(ends, Some(is_directed), f64::NAN)?;
                }
            }
            (Some(PajekSection::Matrix { rows }), cells)
                if cells.len() == self.labels.len() && (rows as usize) < cells.len() =>
            {
                for (column, cell) in (0..).zip(cells) {
                    match weight(cell).ok_or_else(|| format!("{} is no number", quoted(cell)))? {
                        0.0 => {}
                        weight => self.graph.link([rows, column], Some(true), weight)?,
                    }
                }
                self.section = Some(PajekSection::Matrix { rows: rows + 1 });
            }
            _ => return Err(format!("{} does not fit its section of a Pajek file", quoted(line))),
        }
        Ok(())
    }

    fn begin(&mut self, heading: &str, rest: &[&str]) -> ReadResult<()> {
        if let Some(&relation) = rest.first().filter(|word| word.starts_with(':'))
            && self.relation.get_or_insert(relation.into()) != relation
        {
            return Err("a second relation starts; save the one that you want on its own".into());
        }
        self.section = Some(match &*heading.to_lowercase() {
            "*network" if self.labels.is_empty() => return Ok(()),
            "*vertices" if self.labels.is_empty() => {
                let count = rest.first().and_then(|count| count.parse().ok());
                let count = count.ok_or("`*Vertices` needs their number")?;
                check_size(count, 1)?;
                self.labels = vec![RawCell::Empty; count];
                (1..=count).try_for_each(|id| self.graph.node(&id.to_string()).map(drop))?;
                PajekSection::Vertices
            }
            "*arcs" => PajekSection::Pairs { is_directed: true },
            "*edges" => PajekSection::Pairs { is_directed: false },
            "*arcslist" => PajekSection::Lists { is_directed: true },
            "*edgeslist" => PajekSection::Lists { is_directed: false },
            "*matrix" => PajekSection::Matrix { rows: 0 },
            _ => return Err(format!("{} is not read; save one network as .net", quoted(heading))),
        });
        Ok(())
    }

    /// Returns the index of the vertex that a file numbers from 1.
    fn vertex(&self, word: &str) -> ReadResult<u32> {
        let count = self.labels.len() as u32;
        let number = word.parse().ok().filter(|number| (1..=count).contains(number));
        number
            .map(|number| number - 1)
            .ok_or_else(|| format!("{} is no vertex from 1 to {count}", quoted(word)))
    }
}
