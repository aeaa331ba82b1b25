//! Matches a table's columns to a world's names, and reads their cells as those names' values.

use std::collections::HashMap;

use indexmap::IndexSet;
use sim_core::{AttributeKind, Catalog};
use sim_import::wording::{listed, quoted};
use sim_import::{Sheet, SheetColumn, SheetColumnKind, column_name, folded};

use crate::compile::Compiler;
use crate::expr::{Expr, ExprContext, ExprType, PersonAttribute};

/// What a column gives the value of.
pub(super) enum ColumnTarget {
    Parameter {
        is_text: bool,
    },
    Attribute(PersonAttribute),
    /// Anything else that has a name, such as a stat, a game's note or a cue.
    State(Expr),
}

/// A column that has one of the world's names.
pub(super) struct BoundColumn<'a> {
    /// The name as expressions write it.
    pub(super) name: String,
    pub(super) column: &'a SheetColumn,
    pub(super) target: ColumnTarget,
    pub(super) kind: Option<ExprType>,
}

/// Returns the columns that have a name which a question with this `context` can read. A column of the
/// world's file of people counts only if the world uses it, or if one of the `terms` names it: a survey
/// also holds other answers, which would give the choice away.
pub(super) fn bind<'a>(
    compiler: &Compiler<'_>,
    (sheet, people): (&'a Sheet, Option<&Sheet>),
    context: ExprContext,
    terms: &[String],
) -> Vec<BoundColumn<'a>> {
    let mut by_column = HashMap::new();
    for (name, kind) in compiler.names.all() {
        let own = name.strip_prefix("other.").unwrap_or(name);
        let is_spare = people.is_some_and(|people| people.column(own).is_some())
            && !compiler.names.is_used(own)
            && own != sim_core::Attribute::PERSONA
            && !is_named_in(terms, name);
        // A name with no dot wins over one that only looks the same as a header.
        if !is_spare && (!name.contains('.') || !by_column.contains_key(&column_name(name))) {
            by_column.insert(column_name(name), (name, kind));
        }
    }
    let bound = |column: &'a SheetColumn| {
        let (name, kind) = by_column.remove(&column.name)?;
        let target = match &kind {
            None => {
                let number =
                    Expr::parse(name, Some(&ExprType::Number), &compiler.names, context, "".into());
                ColumnTarget::Parameter { is_text: number.is_err() }
            }
            Some(ExprType::Place) => return None,
            Some(_) => {
                let expr = Expr::parse(name, None, &compiler.names, context, "".into()).ok()?;
                expr.as_attribute().map_or(ColumnTarget::State(expr), ColumnTarget::Attribute)
            }
        };
        Some(BoundColumn { name: name.into(), column, target, kind })
    };
    sheet.columns.iter().filter_map(bound).collect()
}

/// Returns whether any of the `terms` has this name in its own text.
pub(super) fn is_named_in(terms: &[String], name: &str) -> bool {
    let is_break = |character: char| !character.is_alphanumeric() && !"_.".contains(character);
    terms.iter().any(|term| term.split(is_break).any(|word| word == name))
}

/// Reads `yes`, `true` or 1, and their opposites.
pub(super) fn cell_as_truth(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "yes" | "true" | "1" => Some(true),
        "no" | "false" | "0" => Some(false),
        _ => None,
    }
}

/// Returns the index of a category's value. Letter case and spacing count only if two values differ in those alone.
pub(super) fn find_value(values: &[String], text: &str) -> Option<usize> {
    let wanted = folded(text);
    let exact = values.iter().position(|value| value == text);
    exact.or_else(|| values.iter().position(|value| folded(value) == wanted))
}

impl BoundColumn<'_> {
    /// Returns the column's value in each of the `rows`, as the world holds it. Only an attribute may
    /// have a gap, which is NaN. A category's new values are added to the `catalog`, for prompts to show.
    pub(super) fn values(
        &self,
        compiler: &Compiler<'_>,
        sheet: &Sheet,
        rows: &[usize],
        catalog: &mut Catalog,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<f64>, String> {
        let Self { name, column, .. } = self;
        let attribute = match self.target {
            ColumnTarget::Attribute((_, id)) => Some(id.index()),
            _ => None,
        };
        let known = match &self.kind {
            Some(ExprType::OneOf(values)) => &values[..],
            _ => &[],
        };
        let [low, high] = self.bounds(compiler);
        let mut new_values = IndexSet::new();
        let mut read = |row: usize| {
            let Some(text) = column.text(row) else {
                let none = known.iter().position(|value| value == "none");
                let gap = attribute.map(|_| f64::NAN).or(none.map(|index| index as f64));
                return gap.ok_or_else(|| {
                    format!("is empty, and the world's `{name}` always has a value")
                });
            };
            let refuse = |wanted: &str| {
                format!("is {}, and the world's `{name}` is {wanted}", quoted(&text))
            };
            match (&self.kind, find_value(known, &text)) {
                (_, Some(index)) => Ok(index as f64),
                (Some(ExprType::OneOf(_)), _) if attribute.is_some() => {
                    Ok((known.len() + new_values.insert_full(text).0) as f64)
                }
                (Some(ExprType::OneOf(_)), _) => {
                    let values = listed(known.iter().map(|value| quoted(value)), 8);
                    Err(refuse(&format!("one of {values}; --recode changes a value")))
                }
                (Some(ExprType::Truth), _) => {
                    cell_as_truth(&text).map(f64::from).ok_or_else(|| refuse("true or false"))
                }
                _ => {
                    let is_text = matches!(column.kind, SheetColumnKind::Text(_));
                    let number = if is_text { text.parse().ok() } else { column.value(row) };
                    let hint = "; --missing lists the codes for a gap";
                    match number.filter(|number: &f64| number.is_finite()) {
                        Some(number) if (low..=high).contains(&number) => Ok(number),
                        Some(_) => Err(refuse(&format!("never near that{hint}"))),
                        None => Err(refuse(&format!("a number{hint}"))),
                    }
                }
            }
        };
        let mut by_cell = HashMap::new();
        let mut values = Vec::with_capacity(rows.len());
        for &row in rows {
            let value = by_cell.entry(column.values[row].to_bits()).or_insert_with(|| read(row));
            values.push(
                value
                    .clone()
                    .map_err(|problem| format!("{} {problem}", sheet.place(row, column)))?,
            );
        }
        if let Some(attribute) = attribute.filter(|_| !new_values.is_empty()) {
            let shown = listed(new_values.iter().map(|value| quoted(value)), 4);
            warnings.push(format!(
                "no agent's `{name}` is {shown}, so the fit has no term for that; --recode changes a value"
            ));
            let all = known.iter().cloned().chain(new_values).collect();
            catalog.attributes[attribute].kind = AttributeKind::Category(all);
        }
        Ok(values)
    }

    /// Returns the lowest and the highest number that is taken for real: a stat's bounds, or an
    /// attribute's range and as much again on each side. A number beyond them is most likely a code for
    /// a gap.
    fn bounds(&self, compiler: &Compiler<'_>) -> [f64; 2] {
        let own = self.name.strip_prefix("other.").unwrap_or(&self.name);
        if let ColumnTarget::Attribute((_, id)) = self.target
            && let [low, high] = compiler.attribute_ranges[id.index()]
            && low < high
        {
            let floor = if low >= 0.0 { 0.0 } else { f64::NEG_INFINITY };
            return [(low - (high - low)).max(floor), high + (high - low)];
        }
        let stat = compiler.catalog.stats.iter().find(|stat| stat.name == own);
        stat.map_or([f64::NEG_INFINITY, f64::INFINITY], |stat| [stat.min, stat.max])
    }
}
