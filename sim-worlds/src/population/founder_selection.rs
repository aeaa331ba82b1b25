//! Selects the founders: the supplied agents as they are, a resample of them, or a subset of them.

use petgraph::adj::List;
use petgraph::visit::{Bfs, VisitMap, Visitable};
use rand::RngExt;
use rand::seq::SliceRandom;
use sim_core::{AgentId, RngStream};
use sim_import::wording::{counted, quoted, unknown};
use sim_import::{ImportedEdge, SheetColumnKind, column_name};

use super::input_files::InputFiles;
use super::supplied_agents::SuppliedAgents;
use crate::compile::Compiler;
use crate::config::PopulationConfig;

/// The usual names of a column of survey weights.
pub const WEIGHT_COLUMNS: [&str; 8] = [
    "survey_weight",
    "sample_weight",
    "sampling_weight",
    "pweight",
    "wtssall",
    "weight",
    "weights",
    "wt",
];

/// Returns the sampling weight of each supplied agent after the cast, if `size` calls for a
/// resample.
pub(crate) fn weights(
    compiler: &mut Compiler<'_>,
    config: &PopulationConfig,
    files: &InputFiles,
    supplied: &SuppliedAgents,
) -> Option<Vec<f64>> {
    let (path, sheet) = files.people.as_ref().map(|people| (&people.path, &people.contents))?;
    let column = match &config.weight_column {
        Some(key) if key.get_ref().truth() == Some(false) => None,
        Some(key) => {
            let name = column_name(&key.get_ref().text);
            let known = sheet.columns.iter().map(|column| &*column.name);
            let column = sheet.column(&name);
            compiler.diagnostics.require(
                column.is_some(),
                key.span(),
                unknown("column", &name, known),
            );
            column
        }
        None => WEIGHT_COLUMNS.iter().find_map(|name| sheet.column(name)),
    };
    let may_resample = config.resample.as_ref().is_none_or(|resample| *resample.get_ref());
    let Some(size) = config.size.as_ref().filter(|size| {
        may_resample && *size.get_ref() as usize > supplied.cast && supplied.len() > supplied.cast
    }) else {
        let unused = column.map(|column| format!("{path}: `{}` counts as a survey weight only in a resample, which --agents asks for", column.name));
        compiler.diagnostics.remarks.notes.extend(unused);
        return None;
    };
    let count = *size.get_ref() as usize;
    if count == supplied.len() && (column.is_none() || files.ties.is_some()) {
        return None;
    } else if files.ties.is_some() {
        let message = format!(
            "the ties are between {}, and a resample would have none; leave the size out, or set \
             `population.resample = false` to cut the list short or add people with no ties",
            counted(supplied.len(), "person")
        );
        compiler.diagnostics.error(size.span(), message);
        return None;
    }
    let weights = column.map_or(vec![1.0; sheet.len()], |column| column.values.clone());
    let how = column.map_or("each row alike".into(), |column| {
        let is_wrong =
            |weight: &f64| column.kind != SheetColumnKind::Number || !(0.0..1e15).contains(weight);
        if let Some(row) = weights
            .iter()
            .position(is_wrong)
            .or(weights.iter().all(|weight| *weight == 0.0).then_some(0))
        {
            let place = sheet.place(row, column);
            let text = column.text(row).map_or("nothing".into(), |text| quoted(&text));
            compiler.diagnostics.error_elsewhere(format!(
                "{path}: {place} has {text}, and survey weights are numbers, none negative and not \
                 all 0; if these are not weights, set `population.weight_column = false`"
            ));
        }
        format!(
            "by `{}`; if that is not a survey weight, set `population.weight_column = false`",
            column.name
        )
    });
    column.into_iter().for_each(|column| compiler.names.mark_used(&column.name));
    compiler
        .diagnostics
        .note(format!("{path}: resampled to {}, {how}", counted(count - supplied.cast, "person")));
    Some(supplied.spread(weights.into_iter()).split_off(supplied.cast))
}

/// The founders who are copies of one member of the population.
pub(crate) type FounderCopies = smallvec::SmallVec<[AgentId; 2]>;

pub(crate) struct FounderSelection {
    /// The index of the supplied agent that each founder is, or `None` for a sampled founder.
    pub(crate) people: Vec<Option<u32>>,
}

impl FounderSelection {
    /// Selects the founders of a world at its own `size`. With `weights`, the agents after the cast
    /// are resampled.
    pub(crate) fn whole(
        supplied: &SuppliedAgents,
        size: usize,
        weights: Option<&[f64]>,
        keeps_row_order: bool,
        stream: &mut RngStream,
    ) -> Self {
        let Some(weights) = weights else {
            return Self {
                people: (0..size)
                    .map(|place| (place < supplied.len()).then_some(place as u32))
                    .collect(),
            };
        };
        // Systematic resampling gives each row its expected number of copies, to within one.
        let count = size - supplied.cast;
        // Even steps through a file whose rows repeat a pattern would miss whole kinds of people.
        let mut rows: Vec<usize> = (0..weights.len()).collect();
        if count < rows.len() && !keeps_row_order {
            rows.shuffle(stream);
        }
        let weights: Vec<f64> = rows.iter().map(|&row| weights[row]).collect();
        let step = weights.iter().sum::<f64>() / count as f64;
        let offset = stream.random::<f64>();
        let last = weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
        let mut row = 0;
        let mut cumulative = 0.0;
        let draw = |number: usize| {
            while row < last && cumulative + weights[row] <= (number as f64 + offset) * step {
                cumulative += weights[row];
                row += 1;
            }
            (supplied.cast + rows[row]) as u32
        };
        let mut drawn: Vec<u32> = (0..count).map(draw).collect();
        drawn.shuffle(stream);
        Self { people: (0..supplied.cast as u32).chain(drawn).map(Some).collect() }
    }

    /// Returns a similar selection with `count` founders, for a pilot run or a trial. A larger one
    /// repeats the founders. A smaller one keeps the cast, and then people who are tied to each
    /// other, or a random one from each stretch of the list if there is no file of ties.
    pub(crate) fn scaled(
        self,
        count: usize,
        cast: usize,
        ties: Option<&[ImportedEdge]>,
        stream: &mut RngStream,
    ) -> Self {
        let size = self.people.len();
        let places: Vec<usize> = match ties {
            _ if count >= size || count <= cast => (0..count).map(|place| place % size).collect(),
            Some(ties) => breadth_first(count, size, cast, ties),
            None => {
                let start = |index: usize| cast + index * (size - cast) / (count - cast);
                let pick = |index| stream.random_range(start(index)..start(index + 1));
                (0..cast).chain((0..count - cast).map(pick)).collect()
            }
        };
        Self { people: places.into_iter().map(|place| self.people[place]).collect() }
    }

    /// Returns, for each founder, how many earlier founders are the same supplied agent.
    pub(crate) fn repeats(&self, supplied_count: usize) -> Vec<u32> {
        let mut seen = vec![0; supplied_count];
        let repeat = |person: &Option<u32>| {
            person.map_or(0, |person| {
                seen[person as usize] += 1;
                seen[person as usize] - 1
            })
        };
        self.people.iter().map(repeat).collect()
    }

    /// Returns, for each index of the whole population, the founders who stand for it.
    pub(crate) fn copies(&self) -> Vec<FounderCopies> {
        let mut copies: Vec<FounderCopies> = Vec::new();
        for (agent, person) in self.people.iter().enumerate() {
            let place = person.map_or(agent, |person| person as usize);
            copies.resize(copies.len().max(place + 1), FounderCopies::new());
            copies[place].push(agent.into());
        }
        copies
    }
}

/// Returns `count` people: the cast, and then the others in breadth-first order along the ties.
fn breadth_first(count: usize, size: usize, cast: usize, ties: &[ImportedEdge]) -> Vec<usize> {
    let mut graph = List::<(), usize>::with_capacity(size);
    (0..size).for_each(|_| _ = graph.add_node());
    for edge in ties {
        graph.add_edge(edge.from as usize, edge.to as usize, ());
        graph.add_edge(edge.to as usize, edge.from as usize, ());
    }
    let mut search = Bfs { stack: (0..cast).collect(), discovered: graph.visit_map() };
    search.discovered.insert_range(..cast);
    let mut unvisited = cast..size;
    let next = || {
        if search.stack.is_empty() {
            search.stack.extend(unvisited.find(|&place| search.discovered.visit(place)));
        }
        search.next(&graph)
    };
    std::iter::from_fn(next).take(count).collect()
}
