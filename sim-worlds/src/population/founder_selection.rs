//! Who the founders are: the given people as they stand, a resample of them, or some of them.

use std::collections::VecDeque;

use rand::RngExt;
use rand::seq::SliceRandom;
use sim_core::{AgentId, RngStream};
use sim_import::wording::{counted, quoted, unknown};
use sim_import::{ImportedEdge, SheetColumnKind, column_name};

use super::input_files::InputFiles;
use super::supplied_agents::SuppliedAgents;
use crate::compile::Compiler;
use crate::config::PopulationConfig;

/// What a column of survey weights is usually called.
const WEIGHTS: [&str; 8] = [
    "survey_weight",
    "sample_weight",
    "sampling_weight",
    "pweight",
    "wtssall",
    "weight",
    "weights",
    "wt",
];

/// The weights of those after the cast, if `size` calls for a resample of them.
pub(crate) fn weights(
    compiler: &mut Compiler<'_>,
    file: &PopulationConfig,
    files: &InputFiles,
    given: &SuppliedAgents,
) -> Option<Vec<f64>> {
    let (path, sheet) = files.people.as_ref().map(|it| (&it.path, &it.contents))?;
    let column = match &file.weight_column {
        Some(key) if key.get_ref().truth() == Some(false) => None,
        Some(key) => {
            let (name, known) =
                (column_name(&key.get_ref().text), sheet.columns.iter().map(|it| &*it.name));
            let column = sheet.column(&name);
            compiler.diagnostics.require(
                column.is_some(),
                key.span(),
                unknown("column", &name, known),
            );
            column
        }
        None => WEIGHTS.iter().find_map(|name| sheet.column(name)),
    };
    let may_resample = file.resample.as_ref().is_none_or(|it| *it.get_ref());
    let Some(size) = file.size.as_ref().filter(|it| {
        may_resample && *it.get_ref() as usize > given.cast && given.len() > given.cast
    }) else {
        let unused = column.map(|it| format!("{path}: `{}` counts as a survey weight only in a resample, which --agents asks for", it.name));
        compiler.diagnostics.remarks.notes.extend(unused);
        return None;
    };
    let count = *size.get_ref() as usize;
    if count == given.len() && (column.is_none() || files.ties.is_some()) {
        return None;
    } else if files.ties.is_some() {
        let message = format!(
            "the ties are between {}, and a resample would have none; leave the size out, or set \
             `population.resample = false` to cut the list short or add people with no ties",
            counted(given.len(), "person")
        );
        compiler.diagnostics.error(size.span(), message);
        return None;
    }
    let weights = column.map_or(vec![1.0; sheet.len()], |column| column.values.clone());
    let how = column.map_or("each row alike".into(), |column| {
        let is_wrong =
            |weight: &f64| column.kind != SheetColumnKind::Number || !(0.0..1e15).contains(weight);
        if let Some(row) =
            weights.iter().position(is_wrong).or(weights.iter().all(|it| *it == 0.0).then_some(0))
        {
            let (place, text) = (
                sheet.place(row, column),
                column.text(row).map_or("nothing".into(), |it| quoted(&it)),
            );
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
    compiler
        .diagnostics
        .note(format!("{path}: resampled to {}, {how}", counted(count - given.cast, "person")));
    Some(given.spread(weights.into_iter()).split_off(given.cast))
}

pub(crate) type FounderCopies = smallvec::SmallVec<[AgentId; 2]>;

pub(crate) struct FounderSelection {
    /// For each founder, the given person that it is, if any.
    pub(crate) people: Vec<Option<u32>>,
}

impl FounderSelection {
    /// Of a world at its own `size`.
    pub(crate) fn whole(
        given: &SuppliedAgents,
        size: usize,
        weights: Option<&[f64]>,
        mut stream: RngStream,
    ) -> Self {
        let Some(weights) = weights else {
            return Self {
                people: (0..size)
                    .map(|place| (place < given.len()).then_some(place as u32))
                    .collect(),
            };
        };
        // Evenly spaced draws give each row its due, to within one.
        let count = size - given.cast;
        let (step, offset) = (weights.iter().sum::<f64>() / count as f64, stream.random::<f64>());
        let last = weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
        let (mut row, mut passed) = (0, 0.0);
        let draw = |number: usize| {
            while row < last && passed + weights[row] <= (number as f64 + offset) * step {
                (passed, row) = (passed + weights[row], row + 1);
            }
            (given.cast + row) as u32
        };
        let mut drawn: Vec<u32> = (0..count).map(draw).collect();
        drawn.shuffle(&mut stream);
        Self { people: (0..given.cast as u32).chain(drawn).map(Some).collect() }
    }

    /// A likeness with `count` founders, for a rehearsal or a trial. A larger one repeats them. A
    /// smaller keeps the cast, and then people who are tied to each other, or else an even spread.
    pub(crate) fn scaled(self, count: usize, cast: usize, ties: Option<&[ImportedEdge]>) -> Self {
        let size = self.people.len();
        let places: Vec<usize> = match ties {
            _ if count >= size || count <= cast => (0..count).map(|place| place % size).collect(),
            Some(ties) => nearest(count, size, cast, ties),
            None => (0..cast)
                .chain((0..count - cast).map(|at| cast + at * (size - cast) / (count - cast)))
                .collect(),
        };
        Self { people: places.into_iter().map(|place| self.people[place]).collect() }
    }

    /// For each founder, how many before it are the same given person.
    pub(crate) fn repeats(&self, given: usize) -> Vec<u32> {
        let mut seen = vec![0; given];
        let repeat = |person: &Option<u32>| {
            person.map_or(0, |person| {
                seen[person as usize] += 1;
                seen[person as usize] - 1
            })
        };
        self.people.iter().map(repeat).collect()
    }

    /// For each place in the whole population, the founders who stand for it.
    pub(crate) fn places(&self) -> Vec<FounderCopies> {
        let mut copies: Vec<FounderCopies> = Vec::new();
        for (agent, person) in self.people.iter().enumerate() {
            let place = person.map_or(agent, |person| person as usize);
            copies.resize(copies.len().max(place + 1), FounderCopies::new());
            copies[place].push(agent.into());
        }
        copies
    }
}

/// The cast, and then those who are reached first along the ties.
fn nearest(count: usize, size: usize, cast: usize, ties: &[ImportedEdge]) -> Vec<usize> {
    let mut neighbours = vec![Vec::new(); size];
    for edge in ties {
        neighbours[edge.from as usize].push(edge.to as usize);
        neighbours[edge.to as usize].push(edge.from as usize);
    }
    let (mut places, mut is_met, mut waiting) =
        (Vec::new(), vec![false; size], VecDeque::from_iter(0..cast));
    let mut unmet = cast..size;
    while places.len() < count
        && let Some(place) = waiting.pop_front().or_else(|| unmet.next())
    {
        if !std::mem::replace(&mut is_met[place], true) {
            places.push(place);
            waiting.extend(&neighbours[place]);
        }
    }
    places
}
