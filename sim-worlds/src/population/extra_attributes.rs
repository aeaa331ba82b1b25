//! Makes an attribute of each column that a file or the cast has and the world does not declare.
//! Its gaps stay gaps, unless `population.fill` fills them.

use std::collections::HashSet;

use sim_core::{Attribute, AttributeKind};
use sim_import::wording::{listed, quoted, unknown};
use sim_import::{SheetColumn, SheetColumnKind};

use super::attributes::{AttributeDistribution, AttributeSpec, MAX_ATTRIBUTE};
use super::cast::{kind_of, parse_value, widen_column};
use crate::compile::Compiler;
use crate::config::{Code, PopulationConfig};

/// The start of the warning that a world of the first format fills gaps.
pub(crate) const FIRST_FORMAT_WARNING: &str = "this was begun by populace 0.1";

/// Describes the attribute of each of `columns`. `has_others` says whether the world has agents
/// who are in neither the file nor the cast.
pub(crate) fn specs(
    compiler: &mut Compiler<'_>,
    config: &PopulationConfig,
    columns: &mut [SheetColumn],
    has_others: bool,
) -> Vec<AttributeSpec> {
    for (name, _) in compiler.entries(&config.fill) {
        let known = columns.iter().map(|column| &*column.name);
        compiler.names.mark_used(name.get_ref());
        if config.attributes.contains_key(name) {
            compiler
                .diagnostics
                .error(name.span(), "its gaps are sampled as `population.attributes` says");
        } else if known.clone().all(|known| known != name.get_ref()) {
            compiler.diagnostics.error(name.span(), unknown("attribute", name.get_ref(), known));
        }
    }
    let mut filled = Vec::new();
    let spec = |column: &mut SheetColumn| {
        let has_gaps = has_others || column.given().count() < column.values.len();
        let distribution = match config.fill.get(&*column.name) {
            Some(fill) => AttributeDistribution::Empirical(fill_values(compiler, column, fill)),
            None if has_gaps && !compiler.is_first_format() => AttributeDistribution::Gaps,
            // Only a pilot run or a trial that is larger than the world draws from these, unless
            // the run is in the first format.
            None if is_personal(column) => AttributeDistribution::Empirical(vec![blank(column)]),
            None => {
                filled.extend(has_gaps.then(|| quoted(&column.name)));
                AttributeDistribution::Empirical(column.given().collect())
            }
        };
        AttributeSpec {
            name: column.name.clone(),
            kind: attribute_kind(column, &distribution),
            distribution,
        }
    };
    let specs = columns.iter_mut().map(spec).collect();
    if !filled.is_empty() {
        compiler.diagnostics.remarks.warnings.push(format!(
            "{FIRST_FORMAT_WARNING}, so gaps in {} still take other people's values; a new \
             run leaves them null",
            listed(filled, 8)
        ));
    }
    specs
}

/// Returns the values that a column's gaps are drawn from, as its entry in `population.fill` asks.
fn fill_values(compiler: &mut Compiler<'_>, column: &mut SheetColumn, fill: &Code) -> Vec<f64> {
    let values = if fill.get_ref().text == "draw" {
        let values: Vec<f64> = column.given().collect();
        Some(values).filter(|values| !values.is_empty()).ok_or("nobody has a value to draw".into())
    } else {
        if column.given().next().is_none() {
            column.kind = kind_of(&[(0, fill)]);
        }
        let kind = widen_column(&mut column.kind, &[(0, fill)]);
        parse_value(&column.name, fill, &kind).map(|value| vec![value])
    };
    values.map_err(|problem| compiler.diagnostics.error(fill.span(), problem)).unwrap_or_default()
}

/// Returns whether each of a column's values belongs to one person, as an id or a persona does.
fn is_personal(column: &SheetColumn) -> bool {
    let mut seen = HashSet::new();
    column.name == Attribute::PERSONA
        || column.is_identifier() && column.given().all(|value| seen.insert(value.to_bits()))
}

/// Returns the value of a personal column that stands for nobody.
fn blank(column: &SheetColumn) -> f64 {
    match &column.kind {
        SheetColumnKind::Truth => 0.0,
        SheetColumnKind::Text(texts) => texts.len() as f64,
        SheetColumnKind::Number => -1.0,
    }
}

pub(crate) fn attribute_kind(
    column: &SheetColumn,
    distribution: &AttributeDistribution,
) -> AttributeKind {
    match &column.kind {
        SheetColumnKind::Truth => AttributeKind::Truth,
        // Saved students count the blank among a category's values.
        SheetColumnKind::Text(texts) if is_personal(column) => {
            AttributeKind::Category(texts.iter().cloned().chain([String::new()]).collect())
        }
        SheetColumnKind::Text(texts) => AttributeKind::Category(texts.clone()),
        SheetColumnKind::Number => {
            let count = column.given().count().max(1) as f64;
            let centre = column.given().sum::<f64>() / count;
            let squares = column.given().map(|value| (value - centre) * (value - centre));
            let fills = match distribution {
                AttributeDistribution::Empirical(values) => &values[..],
                _ => &[],
            };
            AttributeKind::Number {
                integer: column
                    .given()
                    .chain(fills.iter().copied())
                    .all(|value| value.fract() == 0.0),
                centre,
                spread: (squares.sum::<f64>() / count).sqrt(),
                min: -MAX_ATTRIBUTE,
                max: MAX_ATTRIBUTE,
            }
        }
    }
}
