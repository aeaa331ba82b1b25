//! `[population.cast]`: adds the people who are written out in the world. Their values override
//! those of a people file.

use indexmap::{IndexMap, IndexSet};
use sim_core::AttributeKind;
use sim_import::wording::{closest, find};
use sim_import::{SheetColumn, SheetColumnKind};

use super::attributes::{AttributeSpec, MAX_ATTRIBUTE};
use super::supplied_agents::SuppliedAgents;
use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::{Code, Named, Text, WorldConfig};

/// Adds the cast's values to `supplied`. A key that the world does not declare goes to
/// `extra_columns` instead.
pub(crate) fn bind(
    compiler: &mut Compiler<'_>,
    world: &WorldConfig,
    specs: &[AttributeSpec],
    supplied: &mut SuppliedAgents,
    extra_columns: &mut Vec<SheetColumn>,
) {
    let cast = &world.population.cast;
    let count = supplied.len();
    let mut keys: IndexMap<&Text, Vec<(usize, &Code)>> = IndexMap::new();
    for (place, member) in cast.values().enumerate() {
        member.iter().for_each(|(key, value)| keys.entry(key).or_default().push((place, value)));
    }
    let all: Vec<&str> = keys.keys().map(|key| &**key.get_ref()).collect();
    for (key, values) in keys.iter().take(MAX_ENTRIES) {
        let name = key.get_ref();
        let (column, kind) = if let Some(index) = specs.iter().position(|spec| spec.name == *name) {
            (column_of(&mut supplied.attributes, index, count), specs[index].kind.clone())
        } else if let Some((index, _, stat)) = world.stats.get_full(*key) {
            (column_of(&mut supplied.stats, index, count), number(stat.min, stat.max))
        } else {
            let position =
                extra_columns.iter().position(|column| column.name == *name).unwrap_or_else(|| {
                    let known = specs
                        .iter()
                        .map(|spec| &*spec.name)
                        .chain(world.stats.keys().map(|stat| &**stat.get_ref()));
                    let others = all
                        .iter()
                        .copied()
                        .filter(|other| other != name && values.len() < cast.len());
                    check_new_key(compiler, key, cast, closest(name, known.chain(others)));
                    extra_columns.push(SheetColumn::new(
                        name,
                        kind_of(values),
                        vec![f64::NAN; count],
                    ));
                    extra_columns.len() - 1
                });
            let kind = widen_column(&mut extra_columns[position].kind, values);
            (&mut extra_columns[position].values, kind)
        };
        for &(place, code) in values {
            match parse_value(name, code, &kind) {
                Ok(value) => column[place] = value,
                Err(problem) => compiler.diagnostics.error(code.span(), problem),
            }
        }
    }
}

/// Returns the column for the attribute or stat at `index`, and adds an empty one if there is none.
fn column_of(columns: &mut Vec<(usize, Vec<f64>)>, index: usize, count: usize) -> &mut Vec<f64> {
    let position = columns.iter().position(|&(known, _)| known == index).unwrap_or_else(|| {
        columns.push((index, vec![f64::NAN; count]));
        columns.len() - 1
    });
    let (_, values) = &mut columns[position];
    values
}

/// Checks a key that only the cast has. `similar` is a known name that it may be a misspelling of.
fn check_new_key(
    compiler: &mut Compiler<'_>,
    key: &Text,
    cast: &Named<Named<Code>>,
    similar: Option<&str>,
) {
    compiler.check_name(key);
    compiler.require_free_name(key);
    let hint = similar.map(|similar| format!("; did you mean `{similar}`?")).unwrap_or_default();
    let lacking: Vec<_> = cast.iter().filter(|(_, member)| !member.contains_key(key)).collect();
    match lacking.first() {
        Some((name, _)) if key.get_ref() != "persona" && !compiler.diagnostics.lacks_file() => {
            let hint = if lacking.len() * 2 < cast.len() { "" } else { &hint };
            let message = format!(
                "`{key}` is not in [population.attributes], so the whole cast needs one, and {name} has none{hint}"
            );
            compiler.diagnostics.error(key.span(), message);
        }
        _ if similar.is_some_and(|similar| {
            strsim::damerau_levenshtein(similar, key.get_ref()) * 3 <= similar.len()
        }) =>
        {
            compiler
                .diagnostics
                .warn(key.span(), format!("`{key}` is an attribute of the cast's own{hint}"));
        }
        _ => {}
    }
}

/// Infers a column's type from its values.
pub(super) fn kind_of(values: &[(usize, &Code)]) -> SheetColumnKind {
    let sources = || values.iter().map(|(_, code)| code.get_ref());
    if sources().all(|source| source.truth().is_some()) {
        SheetColumnKind::Truth
    } else if sources().any(|source| source.number().is_some()) {
        SheetColumnKind::Number
    } else {
        SheetColumnKind::Text([].into())
    }
}

fn number(min: Option<f64>, max: Option<f64>) -> AttributeKind {
    let min = min.unwrap_or(-MAX_ATTRIBUTE);
    let max = max.unwrap_or(MAX_ATTRIBUTE);
    AttributeKind::Number { integer: false, centre: 0.0, spread: 1.0, min, max }
}

/// Adds any new texts to a column of text, and returns the kind of attribute that the column holds.
pub(super) fn widen_column(kind: &mut SheetColumnKind, values: &[(usize, &Code)]) -> AttributeKind {
    match kind {
        SheetColumnKind::Number => number(None, None),
        SheetColumnKind::Truth => AttributeKind::Truth,
        SheetColumnKind::Text(texts) => {
            let new = values.iter().map(|(_, code)| code.get_ref().text.clone());
            let all: IndexSet<String> = texts.iter().cloned().chain(new).collect();
            *texts = all.into_iter().collect();
            AttributeKind::Category(texts.clone())
        }
    }
}

/// Converts a written value to a number, and checks that it fits `kind`.
pub(super) fn parse_value(key: &str, code: &Code, kind: &AttributeKind) -> Result<f64, String> {
    let source = code.get_ref();
    match *kind {
        AttributeKind::Category(ref values) => {
            find("value", &source.text, values.iter().map(String::as_str))
                .map(|position| position as f64)
        }
        AttributeKind::Truth => {
            source.truth().map(f64::from).ok_or(format!("`{key}` is true or false"))
        }
        AttributeKind::Number { integer, min, max, .. } => {
            let whole = if integer { "whole " } else { "" };
            let range = if min > -MAX_ATTRIBUTE || max < MAX_ATTRIBUTE {
                format!(" from {min} to {max}")
            } else {
                String::new()
            };
            let hint = if source.is_quoted { ", without quotes" } else { "" };
            let number = source.number().filter(|&number| kind.nearest(number) == number);
            number.ok_or(format!("`{key}` is a {whole}number{range}{hint}"))
        }
    }
}
