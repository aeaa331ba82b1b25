//! `[population.cast]`: people who are written out. What is written stands over a file's values.

use indexmap::IndexMap;
use sim_core::AttributeKind;
use sim_import::wording::{closest, find};
use sim_import::{SheetColumn, SheetColumnKind};

use super::attributes::{AttributeSpec, LARGEST};
use super::supplied_agents::SuppliedAgents;
use crate::compile::Compiler;
use crate::config::{Code, Named, Text, WorldConfig};

/// Adds the cast's values to `given`, or to `own` for keys that the world does not declare.
pub(crate) fn bind(
    compiler: &mut Compiler<'_>,
    world: &WorldConfig,
    traits: &[AttributeSpec],
    given: &mut SuppliedAgents,
    own: &mut Vec<SheetColumn>,
) {
    let (cast, count) = (&world.population.cast, given.len());
    let mut keys: IndexMap<&Text, Vec<(usize, &Code)>> = IndexMap::new();
    for (place, role) in cast.values().enumerate() {
        role.iter().for_each(|(key, value)| keys.entry(key).or_default().push((place, value)));
    }
    let all: Vec<&str> = keys.keys().map(|key| &**key.get_ref()).collect();
    for (key, values) in keys.iter().take(crate::compile::MAX_ENTRIES) {
        let name = key.get_ref();
        let (column, kind) = if let Some(index) = traits.iter().position(|it| it.name == *name) {
            (column_of(&mut given.attributes, index, count), traits[index].kind.clone())
        } else if let Some((index, _, stat)) = world.stats.get_full(*key) {
            (column_of(&mut given.stats, index, count), number(stat.min, stat.max))
        } else {
            let at = own.iter().position(|column| column.name == *name).unwrap_or_else(|| {
                let known = traits
                    .iter()
                    .map(|it| &*it.name)
                    .chain(world.stats.keys().map(|it| &**it.get_ref()));
                let others =
                    all.iter().copied().filter(|other| other != name && values.len() < cast.len());
                check_new(compiler, key, cast, closest(name, known.chain(others)));
                own.push(SheetColumn {
                    name: name.clone(),
                    kind: kind_of(values),
                    values: vec![f64::NAN; count],
                });
                own.len() - 1
            });
            let kind = widened(&mut own[at].kind, values);
            (&mut own[at].values, kind)
        };
        for &(place, code) in values {
            match value(name, code, &kind) {
                Ok(value) => column[place] = value,
                Err(problem) => compiler.diagnostics.error(code.span(), problem),
            }
        }
    }
}

fn column_of(columns: &mut Vec<(usize, Vec<f64>)>, index: usize, count: usize) -> &mut Vec<f64> {
    let at = columns.iter().position(|it| it.0 == index).unwrap_or_else(|| {
        columns.push((index, vec![f64::NAN; count]));
        columns.len() - 1
    });
    &mut columns[at].1
}

/// Of a key that only the cast has.
fn check_new(
    compiler: &mut Compiler<'_>,
    key: &Text,
    cast: &Named<Named<Code>>,
    like: Option<&str>,
) {
    compiler.check_name(key);
    compiler.claim(key);
    let hint = like.map(|like| format!("; did you mean `{like}`?")).unwrap_or_default();
    let lacking: Vec<_> = cast.iter().filter(|(_, role)| !role.contains_key(key)).collect();
    match lacking.first() {
        Some((name, _)) if key.get_ref() != "persona" && !compiler.diagnostics.lacks_file() => {
            let hint = if lacking.len() * 2 < cast.len() { "" } else { &hint };
            let message = format!(
                "`{key}` is not in [population.attributes], so the whole cast needs one, and {name} has none{hint}"
            );
            compiler.diagnostics.error(key.span(), message);
        }
        _ if like.is_some_and(|like| {
            strsim::damerau_levenshtein(like, key.get_ref()) * 3 <= like.len()
        }) =>
        {
            compiler
                .diagnostics
                .warn(key.span(), format!("`{key}` is an attribute of the cast's own{hint}"));
        }
        _ => {}
    }
}

fn kind_of(values: &[(usize, &Code)]) -> SheetColumnKind {
    let sources = || values.iter().map(|(_, code)| code.get_ref());
    if sources().all(|it| it.truth().is_some()) {
        SheetColumnKind::Truth
    } else if sources().any(|it| it.number().is_some()) {
        SheetColumnKind::Number
    } else {
        SheetColumnKind::Text([].into())
    }
}

fn number(min: Option<f64>, max: Option<f64>) -> AttributeKind {
    let (min, max) = (min.unwrap_or(-LARGEST), max.unwrap_or(LARGEST));
    AttributeKind::Number { integer: false, centre: 0.0, spread: 1.0, min, max }
}

/// Gives a column of texts any new ones, and says what its values may be.
fn widened(kind: &mut SheetColumnKind, values: &[(usize, &Code)]) -> AttributeKind {
    match kind {
        SheetColumnKind::Number => number(None, None),
        SheetColumnKind::Truth => AttributeKind::Truth,
        SheetColumnKind::Text(texts) => {
            let new = values.iter().map(|(_, code)| code.get_ref().text.clone());
            let all: indexmap::IndexSet<String> = texts.iter().cloned().chain(new).collect();
            *texts = all.into_iter().collect();
            AttributeKind::Category(texts.clone())
        }
    }
}

fn value(key: &str, code: &Code, kind: &AttributeKind) -> Result<f64, String> {
    let source = code.get_ref();
    match *kind {
        AttributeKind::Category(ref values) => {
            find("value", &source.text, values.iter().map(String::as_str)).map(|at| at as f64)
        }
        AttributeKind::Truth => {
            source.truth().map(f64::from).ok_or(format!("`{key}` is true or false"))
        }
        AttributeKind::Number { integer, min, max, .. } => {
            let whole = if integer { "whole " } else { "" };
            let range = if min > -LARGEST || max < LARGEST {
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
